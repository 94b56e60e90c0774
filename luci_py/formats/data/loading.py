"""Samples and labels for a model's inputs, from files, folders and arrays."""

from __future__ import annotations

import contextlib
import io
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from luci_py.errors import InputError
from luci_py.formats.data import columns, files, fitting, sound
from luci_py.formats.data.labels import check_saved_order, numbered, order_note
from luci_py.formats.data.options import NO_OPTIONS, DataOptions
from luci_py.formats.data.parts import DataPart, SoundFiles, concatenated, side_by_side
from luci_py.formats.data.raw import read_raw
from luci_py.formats.data.windows import Windows, cut
from luci_py.formats.suffixes import RAW_SUFFIXES, SAMPLE_SUFFIXES, SOUND_SUFFIXES
from luci_py.graph import Array, Graph, Tensor, squeezed
from luci_py.limits import DEFAULT_LIMITS, Limits

_LABEL_KEY = re.compile(r"(y|labels?|targets?|class)(_?(test|true|train|val))?", re.IGNORECASE)
_SAVED_FEATURES = {"x", "y", "path", "classes"}
"""The arrays that `luci run` saves for a front end and a folder of classes."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Samples for each input of a model."""

    inputs: list[Array]
    """Each is shaped [samples, *tensor.shape], and holds either float32 real values or raw ones of
    the tensor's own type. It may be the caller's array or a view of windows: do not write."""
    labels: Array | None = None
    """One entry per sample along axis 0."""
    class_names: tuple[str, ...] | None = None
    """By class index, where the classes have names."""
    notes: tuple[str, ...] = ()
    """Sentences for the user on what was left out or assumed."""
    overlap: int = 0
    """With how many of the samples after it a sample may share rows of a recording."""
    sound: SoundFiles | None = None
    """Set if the samples come from sound files."""

    def __len__(self) -> int:
        return len(self.inputs[0]) if self.inputs else 0


def signature_names(graph: Graph, indices: Sequence[int], side: str) -> list[list[str]]:
    """What signatures call each of those main tensors, among their "inputs" or "outputs"."""
    names: dict[int, list[str]] = {}
    for signature in graph.signatures:
        for name, index in getattr(signature, side).items() if signature.subgraph == 0 else ():
            names.setdefault(index, []).append(name)
    return [names.get(index, []) for index in indices]


def load_data(
    sources: Any,
    inputs: Sequence[Tensor],
    names: Sequence[Sequence[str] | str] | None = None,
    *,
    values: str = "auto",
    options: DataOptions = NO_OPTIONS,
    limits: Limits = DEFAULT_LIMITS,
    metadata: Mapping[str, bytes] | None = None,
    steps: int = 1,
    shortest: int | None = None,
) -> Dataset:
    """Load samples for the tensors `inputs`.

    `sources` is a file, a folder, an array, a mapping of arrays such as an .npz holds, or a
    sequence with a path or an array for each input. `names` gives further names for each input.
    `values` says whether numbers for a quantized input are "raw" or "real". `metadata` is the
    model's, for its sample rate. If `steps` is above 1, each tensor's first axis counts invokes.
    `shortest` is as for `read_sound`.
    """
    if values not in ("auto", "raw", "real"):
        raise InputError(f"values is 'auto', 'raw' or 'real', not {values!r}")
    if not inputs:
        raise InputError("the model has no inputs, so it takes no data")
    slots = []
    for index, tensor in enumerate(inputs):
        fitting.check_takes_numbers(tensor)
        extra = names[index] if names else ()
        keys = [tensor.name, *([extra] if isinstance(extra, str) else extra), f"in{index}"]
        slots.append(_Slot(tensor, [*filter(None, keys), *(["x"] if len(inputs) == 1 else [])]))
    if isinstance(sources, list | tuple) and len(sources) == 1 and _is_path(sources[0]):
        sources = sources[0]
    with _naming(sources):
        if isinstance(sources, Dataset):
            return _reloaded(sources, slots, values, limits)
        part = _Loader(values, options, limits, metadata, steps, shortest).load(sources, slots)
        arrays = [_typed(w, t, values) for w, t in zip(part.inputs, inputs, strict=True)]
        labels, classes, notes = part.labels, options.classes, part.all_notes()
        if labels is not None:
            labels, classes = numbered(labels, classes)
    if classes and not options.classes:
        notes.append(order_note(classes))
    return Dataset(arrays, labels, classes, tuple(notes), part.overlap, part.sound)


def _typed(windows: Windows, tensor: Tensor, values: str) -> Array:
    """Converting the rows before they are cut keeps overlapping windows from being copied."""
    rows = fitting.typed(windows.rows, tensor, values, "row" if windows.length > 1 else "sample")
    return replace(windows, rows=np.ascontiguousarray(rows)).samples()


def _reloaded(data: Dataset, slots: list[_Slot], values: str, limits: Limits) -> Dataset:
    """Samples that were loaded for one model, for its twin."""
    part = _Loader(values, NO_OPTIONS, limits).load(tuple(data.inputs), slots)
    pairs = zip(part.inputs, slots, strict=True)
    return replace(data, inputs=[fitting.typed(w.samples(), s.tensor, values) for w, s in pairs])


@dataclass
class _Slot:
    """An input, and the keys that its array may have."""

    tensor: Tensor
    keys: list[str]


class _Loader:
    """Reads each kind of source into a `DataPart`."""

    def __init__(
        self,
        values: str,
        options: DataOptions,
        limits: Limits,
        metadata: Mapping[str, bytes] | None = None,
        steps: int = 1,
        shortest: int | None = None,
    ) -> None:
        self.values = values
        self.options = options
        self.budget = files.Budget(limits)
        self.metadata = metadata or {}
        self.steps = steps
        self.shortest = shortest

    def load(self, source: Any, slots: list[_Slot]) -> DataPart:
        if _is_path(source):
            path = Path(source)
            return self.folder(path, slots) if path.is_dir() else self.file(path, slots)
        if isinstance(source, Mapping):
            return self.mapping(source, slots)
        if isinstance(source, list | tuple):
            if len(slots) == 1 and source and all(map(_is_path, source)):
                return concatenated([self.named(path, slots) for path in source], self.budget)
            holds_arrays = isinstance(source, tuple) and source and not np.isscalar(source[0])
            if len(slots) > 1 or holds_arrays:
                return self.one_per_input(source, slots)
        return self.array(source, _only(slots), self.options)

    def named(self, source: Any, slots: list[_Slot]) -> DataPart:
        with _naming(source):
            return self.load(source, slots)

    def one_per_input(self, sources: Sequence[Any], slots: list[_Slot]) -> DataPart:
        if len(sources) != len(slots):
            raise InputError(
                f"expected one file or array for each of {_listed(slots)}, but got {len(sources)}; "
                "labels go under the key 'y' of an .npz file or a mapping"
            )
        pairs = zip(sources, slots, strict=True)
        return side_by_side(
            [self.named(one, [_Slot(s.tensor, [*s.keys, "x"])]) for one, s in pairs]
        )

    def folder(self, folder: Path, slots: list[_Slot]) -> DataPart:
        found, unread = files.sample_files(folder, sound.SAMPLE_RATE in self.metadata)
        parts = []
        for path, name in found:
            with _naming(path.relative_to(folder)):
                part = self.file(path, slots)
            if name is not None:
                part = replace(part, labels=np.full(len(part), name), mixed_windows=0)
            parts.append(part)
        whole = concatenated(parts, self.budget)
        if not unread:
            return whole
        note = (
            f"{len(unread):,} of the entries in {folder} were not read: "
            f"{', '.join(map(str, unread[:3]))}{', ...' * (len(unread) > 3)}. Data files end in "
            f"{', '.join(SAMPLE_SUFFIXES)}, and lie at most one folder down. Sound and other "
            "data are not read together."
        )
        return replace(whole, notes=(*whole.notes, note))

    def file(self, path: Path, slots: list[_Slot]) -> DataPart:
        with path.open("rb") as opened:
            file = opened if opened.seekable() else io.BytesIO(self.budget.read(opened))
            size = file.seek(0, os.SEEK_END)
            file.seek(0)
            magic = file.read(6)
            file.seek(0)
            suffix = path.suffix.lower()
            if not magic:
                raise InputError("the file is empty")
            if magic == b"\x93NUMPY":
                return self.load(files.read_npy(file, size, self.budget), slots)
            if magic.startswith((b"PK\x03\x04", b"PK\x05\x06")):
                return self.mapping(files.Archive(file, self.budget), slots)
            if suffix in (".npy", ".npz"):
                raise InputError(f"it is not a NumPy file: it starts with {file.read(24)!r}")
            is_unnamed_sound = suffix not in SAMPLE_SUFFIXES and magic.startswith(sound.SOUND_MAGIC)
            if suffix in SOUND_SUFFIXES or is_unnamed_sound:
                return self.sound_file(file, path, _only(slots))
            read = self.raw if suffix in RAW_SUFFIXES else self.text
            return read(self.budget.read(file), _only(slots))

    def sound_file(self, file: IO[bytes], path: Path, tensor: Tensor) -> DataPart:
        if self.options.columns or self.options.label_column:
            raise InputError("a sound file has no columns; leave out --columns and --label-column")
        return sound.read_sound(
            file,
            str(path),
            tensor,
            values=self.values,
            steps=self.steps,
            metadata=self.metadata,
            hop=self.options.hop,
            budget=self.budget,
            shortest=self.shortest,
        )

    def raw(self, data: bytes, tensor: Tensor) -> DataPart:
        if self.options.columns or self.options.label_column:
            raise InputError("a raw file has no columns; leave out --columns and --label-column")
        rows = read_raw(data, tensor, self.values, is_recording=bool(self.options.hop))
        return self.recording(columns.Picked(rows, None), tensor)

    def text(self, data: bytes, tensor: Tensor) -> DataPart:
        picked = columns.pick_from_text(data, self.budget, tensor, self.options)
        values = picked.values
        is_bare = not (self.options.hop or self.options.columns or picked.notes)
        if (
            is_bare
            and picked.labels is None
            and values.shape[1] == 1
            and not values.size % tensor.size
        ):
            # A lone column lists the values of one sample after another, whatever their shape.
            picked = columns.Picked(values.reshape(-1, tensor.size), None)
        return self.recording(picked, tensor)

    def array(self, source: Any, tensor: Tensor, options: DataOptions) -> DataPart:
        array = fitting.as_array(source)
        if array.dtype.kind not in "biuf":
            raise InputError(
                f"{fitting.describe(tensor)} needs numbers, but got the type {array.dtype}"
            )
        if not array.size:
            raise InputError(f"there are no samples: the shape is {list(array.shape)}")
        has_columns = bool(options.columns or options.label_column)
        if not (options.hop or has_columns) and fitting.holds_samples(array, tensor):
            return DataPart([Windows(array.reshape(-1, *tensor.shape), tensor.shape)])
        shape, row = squeezed(tensor.shape), squeezed(array.shape[1:])
        is_run = shape[len(shape) - len(row) :] == row and (bool(row) or len(shape) < 2)
        if not (array.ndim and (is_run or has_columns or (options.hop and array.ndim == 2))):
            raise fitting.wrong_shape(array, tensor)
        picked = columns.pick_from_array(array, options)
        rows = picked.values.reshape(len(array), -1)
        return self.recording(picked._replace(values=rows), tensor)

    def recording(self, picked: columns.Picked, tensor: Tensor) -> DataPart:
        windows = cut(picked.values, tensor, self.options)
        part = DataPart(
            [windows], notes=picked.notes, leftover_rows=windows.leftover, overlap=windows.overlap
        )
        return part.labelled(picked.labels, self.options.classes, self.budget)

    def mapping(self, arrays: Mapping[str, Any], slots: list[_Slot]) -> DataPart:
        # Asking an archive whether it has a key would unpack that array.
        present, options = list(arrays), self.options
        label_keys = [key for key in present if _LABEL_KEY.fullmatch(str(key))]
        label_keys.sort(key=lambda key: (key != "y", key != "labels"))
        if options.label_column in present:
            label_keys = [options.label_column]
            options = DataOptions(options.hop, options.columns, None, options.classes)
        elif options.label_column is not None and not options.label_column.isdecimal():
            raise InputError(f"there is no array {options.label_column!r} among {present[:20]}")
        if options.classes and label_keys == ["y"] and set(present) == _SAVED_FEATURES:
            check_saved_order(fitting.as_array(arrays["classes"]), options.classes)
        chosen = _input_keys(present, label_keys, slots)
        pairs = zip(chosen, slots, strict=True)
        part = side_by_side([self.array(arrays[key], s.tensor, options) for key, s in pairs])
        if part.labels is not None:
            return part
        if label_keys := [key for key in label_keys if key not in chosen]:
            return part.labelled(arrays[label_keys[0]], options.classes, self.budget)
        unread = [k for k in present if k not in chosen and not re.search(r"out\d+$", str(k))]
        note = f"The arrays {unread[:6]} were not read. If one holds labels, give --label-column."
        return replace(part, notes=(note,)) if unread else part


def _input_keys(present: list[str], label_keys: list[str], slots: list[_Slot]) -> list[str]:
    """The key of each input's array."""
    claims = Counter(key for slot in slots for key in set(slot.keys))
    others = [key for key in present if key not in label_keys] or [
        key for key in present if key not in ("y", "labels")
    ]
    chosen = []
    for slot in slots:
        keys = [key for key in slot.keys if key in present and claims[key] == 1]
        if not keys and len(slots) == len(others) == 1:
            keys = others
        if len(set(keys)) != 1:
            advice = "; name them, as in np.savez(path, x=inputs, y=labels)" * ("arr_0" in present)
            raise InputError(
                f"{fitting.describe(slot.tensor)} expects exactly one array named "
                f"{' or '.join(map(repr, dict.fromkeys(slot.keys)))}, "
                f"but there are {present[:20]}{advice}"
            )
        chosen.append(keys[0])
    return chosen


def _only(slots: list[_Slot]) -> Tensor:
    if len(slots) > 1:
        raise InputError(
            f"expected data for {_listed(slots)}, but got one array; give one file or array for "
            "each, or an .npz file with the arrays in0, in1, ..."
        )
    return slots[0].tensor


def _listed(slots: list[_Slot]) -> str:
    names = [slot.tensor.name[:80] for slot in slots[:20]]
    return f"the {len(slots)} input{'s' * (len(slots) > 1)} {names}"


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


@contextlib.contextmanager
def _naming(source: Any) -> Iterator[None]:
    """Put the file's name before any message about it."""
    prefix = ""
    if _is_path(source):
        if not (name := os.fsdecode(source)) or "\0" in name:
            raise InputError(f"{source!r} is not a path")
        prefix = f"{name}: "
    try:
        yield
    except InputError as error:
        raise InputError(f"{prefix}{error}") from None
    except OSError as error:
        raise InputError(f"{prefix}cannot read it: {error.strerror or error}") from None
