"""From what the user asked for to the program that an export is written from."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias, TypeVar

from luci_py.compiler import Settings
from luci_py.errors import InputError
from luci_py.export.program import DeviceProgram
from luci_py.formats import ModelSource
from luci_py.graph import Graph
from luci_py.limits import byte_count
from luci_py.runtime.interpreter import Interpreter
from luci_py.targets import device_names, target_named
from luci_py.transforms.feedback import resolve_feedback
from luci_py.transforms.invoked import invoked
from luci_py.transforms.rows import OverBudgetError
from luci_py.transforms.streaming import Timeline

TARGETS = ("portable", *device_names())

_Key = TypeVar("_Key")
_Made = TypeVar("_Made")

Model: TypeAlias = "ModelSource | Interpreter"
Feedback: TypeAlias = Mapping[Any, Any]
"""By output, the input that it becomes at the next invoke. Each is a position or a name."""

# The kernels' own prefix, and headers that NAME.h would hide from them.
_TAKEN_NAMES = (
    *("pal", "arm_acle", "arm_mve", "features", "float", "limits", "math"),
    *("stddef", "stdint", "stdio", "stdlib", "string", "strings"),
)


class ExportJob(NamedTuple):
    """All that the files of one export are written from."""

    name: str
    program: DeviceProgram
    timeline: Timeline | None
    """How a streaming export divides a sequence among invokes; None for any other."""
    has_trace: bool
    graph: Graph
    settings: Settings
    """`graph` and `settings` describe the model as the desktop runs it, feedback included."""
    file_tensors: int
    """How many of the main subgraph's tensors are in the model's file."""

    @property
    def target(self) -> str:
        """One of `TARGETS`, even if the plan has an earlier layout of it."""
        return self.program.plan.target.partition("@")[0]

    @property
    def prefix(self) -> str:
        """The prefix of the export's macros."""
        return self.name.upper()

    @property
    def calls(self) -> int:
        """How many invokes one sample takes."""
        return self.time_steps or 1

    @property
    def time_steps(self) -> int | None:
        """In a streaming export, the invokes that one sequence takes."""
        return self.timeline.steps if self.timeline else None

    @property
    def arena_bytes(self) -> int:
        """The size that C is told. It is never 0, which no array may have and which stands for a
        bad image."""
        return max(self.program.plan.arena_bytes, 1)


def check_target(target: str) -> None:
    """Refuse a name that is not one of `TARGETS`."""
    if target not in TARGETS:
        raise InputError(f"cannot export for {target!r}; choose from {', '.join(TARGETS)}")


def prepare(
    model: Model,
    target: str,
    *,
    name: str = "model",
    streaming: bool = False,
    trace: bool = False,
    layout_version: int | None = None,
    feedback: Feedback | None = None,
    reset_each_invoke: bool = False,
    ram: int | str | None = None,
) -> ExportJob:
    """Check the request, and compile. This is the one way to an export or an image.

    `layout_version` asks for one of the target's earlier layouts. If the arena cannot be brought
    within `ram`, an `OverBudgetError` has the least size that works.
    """
    check_target(target)
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,62}", name):
        raise InputError(
            f"the name {name!r} cannot start a C identifier; "
            "use a letter and then up to 62 letters, digits or underscores"
        )
    if name.lower() in _TAKEN_NAMES:
        raise InputError(f"the name {name!r} is taken by a header that the export uses")
    if streaming and trace:
        raise InputError("a trace is of whole invokes; export it without streaming")
    if not isinstance(model, Interpreter):
        model = Interpreter(model, streaming=False)
    loaded = model._model
    if loaded.streaming and not streaming:
        raise InputError("the interpreter streams, so give streaming=True here too")
    budget = None if ram is None else byte_count(ram, "ram")
    if layout_version is not None:
        target = target_named(target).layouts()[layout_version].name
    if feedback is not None and not isinstance(feedback, Mapping):
        raise InputError(f"feedback maps outputs to inputs, as in {{1: 1}}, but got {feedback!r}")
    pairs = resolve_feedback(loaded.declared, feedback) if feedback else None
    graph, settings, timeline, whole = invoked(loaded.declared, loaded.settings, pairs, streaming)
    # A trace shows every operator of the file, so none may be fused away.
    settings = settings._replace(target=target, optimize=not trace)
    reset_period = (timeline.steps if timeline else 1) if reset_each_invoke else None
    program = DeviceProgram(graph, settings, reset_period, ram=None if trace else budget)
    if budget and program.plan.arena_bytes > budget:
        raise InputError(
            f"a trace prints whole tensors, which need an arena of {program.plan.arena_bytes:,} "
            "bytes; export it without --ram, or without --trace"
        )
    file_tensors = len(loaded.declared.main.tensors)
    return ExportJob(name, program, timeline, trace, *whole, file_tensors)


def prepare_each(keys: Iterable[_Key], make: Callable[[_Key], _Made]) -> dict[_Key, _Made]:
    """Call `make` for each key. If some are over their RAM, raise the error of the one that needs
    most, so that its figure works for all."""
    made, errors = {}, []
    for key in keys:
        try:
            made[key] = make(key)
        except OverBudgetError as error:
            errors.append(error)
    if errors:
        raise max(errors, key=lambda error: error.least_bytes)
    return made
