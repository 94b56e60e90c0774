"""Labels as numbers or as words, and the names of the classes."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from luci_py.errors import InputError
from luci_py.formats.data.cells import LARGEST_EXACT, number_in
from luci_py.formats.data.files import Budget
from luci_py.graph import Array, Tensor, squeezed

_MISSING = re.compile(r"|nan|n/a|#n/a|#[a-z/0]+[!?]")
_GIVE_CLASSES = "name all of the classes in the model's order with --classes"


def label_array(words: Sequence[str], budget: Budget) -> Array:
    """An array gives each word the room of the longest, which counts against the limit."""
    budget.borrow(4 * len(words) * max(map(len, words)))
    return np.array(words)


def whole_if_possible(labels: Array) -> Array:
    """A column's labels as int64 if they are whole numbers."""
    are_whole = (np.abs(labels) < LARGEST_EXACT).all() and (labels == np.round(labels)).all()
    return labels.astype(np.int64) if are_whole else labels.copy()


def unify_spelling(words: Array, classes: Sequence[str] | None) -> Array:
    """Write words that differ only in letter case as `classes` does, or else as most of them do."""
    distinct, codes, counts = np.unique(words, return_inverse=True, return_counts=True)
    found = [word.strip() for word in distinct.tolist()]
    usual = {found[n].casefold(): found[n] for n in np.argsort(counts, kind="stable")}
    usual |= {name.casefold(): name for name in classes or ()}
    spelt = [word if word in (classes or ()) else usual[word.casefold()] for word in found]
    return np.asarray(np.array(spelt)[codes].reshape(words.shape))


def numbered(
    labels: Array, classes: tuple[str, ...] | None
) -> tuple[Array, tuple[str, ...] | None]:
    """The labels with each name as its class's number, and the names in that order."""
    are_words = labels.dtype.kind == "U"
    if not are_words and (classes is None or labels.size > len(labels)):
        return labels, classes
    distinct, codes = np.unique(
        unify_spelling(labels, classes) if are_words else whole_if_possible(labels),
        return_inverse=True,
    )
    found = [str(label) for label in distinct.tolist()]
    if classes is None:
        numbers = [number_in(word) for word in found]
        if missing := [word for word in found if _MISSING.fullmatch(word.lower())]:
            raise InputError(
                f"the label {missing[0]!r} marks a missing value; remove those rows, or if it is "
                f"a class, {_GIVE_CLASSES}"
            )
        if None not in numbers:
            return whole_if_possible(np.array(numbers))[codes].reshape(labels.shape), None
        if any(number is not None for number in numbers):
            raise InputError(
                f"the labels mix numbers and words: {_some(found)}; if that is meant, "
                f"{_GIVE_CLASSES}"
            )
        classes = tuple(found)
    position = {name: n for n, name in enumerate(classes)}
    if not (unknown := [word for word in found if word not in position]):
        return np.array([position[word] for word in found])[codes].reshape(labels.shape), classes
    are_indices = distinct.dtype.kind == "i" and distinct[0] >= 0 and distinct[-1] < len(classes)
    if are_indices and None in map(number_in, classes):
        return labels, classes
    raise InputError(f"the labels {_some(unknown)} are not among the classes {_some(classes)}")


def check_saved_order(saved: Array, classes: Sequence[str]) -> None:
    """Refuse `classes` if they give another number to a name that features were `saved` with."""
    names = [str(name) for name in saved.ravel().tolist()]
    numbers = {name.casefold(): n for n, name in enumerate(classes)}
    is_moved = any(numbers.get(name.casefold(), n) != n for n, name in enumerate(names))
    if is_moved and len(set(names)) == len(names):
        raise InputError(
            f"its labels number the classes in the order {_some(names)}, but --classes has "
            f"{_some(classes)}; save the features again with that --classes"
        )


def _class_count(output: Tensor) -> int:
    """How many classes an output would score. A single score tells two apart."""
    return (2, *squeezed(output.shape))[-1]


def class_mismatch(names: Sequence[str] | None, outputs: Sequence[Tensor]) -> str | None:
    """Why the names cannot be those of the model's classes, if they cannot."""
    counts = {_class_count(output) for output in outputs}
    counts |= {2 for output in outputs if len(output.shape) == 3 and output.shape[-1] == 1}
    gives_number = any(t.dtype in ("int32", "int64") and not t.scale for t in outputs)
    if names is None or len(names) in counts or gives_number:
        return None
    is_detector = len(names) == 1 and any(output.size == 1 for output in outputs)
    single = f", such as other,{names[0][:40]} for a single score" if is_detector else ""
    return (
        f"the model scores {' or '.join(map(str, sorted(counts)))} classes, but the names are "
        f"{len(names)}: {_some(names)}; {_GIVE_CLASSES}{single}"
    )


def order_note(names: Sequence[str]) -> str:
    """Tells the user the order that was assumed."""
    return (
        f"The classes are numbered in sorted order: {_some(names)}. If the model has another "
        "order, give it with --classes."
    )


def _some(names: Sequence[str]) -> str:
    return ", ".join([*(repr(name[:40]) for name in names[:12]), *["..."] * (len(names) > 12)])
