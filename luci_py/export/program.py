"""A model compiled for a device: its checked plan, cut into operators."""

from __future__ import annotations

import re
from typing import NamedTuple

from luci_py.compiler import Settings, check_plan, compile_graph
from luci_py.errors import InputError, UnsupportedError
from luci_py.graph import Graph
from luci_py.plan.plan import Plan
from luci_py.plan.steps import Source
from luci_py.runtime.session import Session

TARGETS = ("portable", "cortex-m0plus", "cortex-m4", "cortex-m55", "rv32imc")

# The kernels' own prefix, and headers that NAME.h would hide from them.
_TAKEN_NAMES = ("pal", "float", "limits", "math", "stddef", "stdint", "stdio", "stdlib", "string")


class Stage(NamedTuple):
    """The steps of one operator of the main subgraph, or of several fused. No jump leaves them."""

    source: Source
    steps: range

    @property
    def title(self) -> str:
        """Such as "operator 3 (CONV_2D)"."""
        return f"operator {'+'.join(map(str, self.source.operators))} ({self.source.kind})"


class Program:
    """What the files of an export are written from."""

    def __init__(self, graph: Graph, name: str, settings: Settings) -> None:
        if settings.target not in TARGETS:
            raise InputError(
                f"cannot export for {settings.target!r}; choose from {', '.join(TARGETS)}"
            )
        _check_name(name)
        self.name = name
        self.prefix = name.upper()
        self.settings = settings._replace(keep_inputs=False)
        # Only the main subgraph can be invoked on a device.
        self.graph = graph.copy()
        self.graph.signatures = []
        self.plan = compile_graph(self.graph, self.settings)
        self.work = check_plan(self.plan, settings.limits)
        self.stages = _stages(self.plan)
        for step, call in enumerate(self.plan.steps):
            if call.kernel == "host_call":
                raise UnsupportedError(
                    f"{self.plan.locate(step)}: it is computed in Python, so it cannot be "
                    "exported; write the operator in C"
                )

    def desktop(self) -> Session:
        """The same model as the desktop runs it."""
        settings = self.settings._replace(target="portable", keep_inputs=True)
        return Session(compile_graph(self.graph, settings), settings.limits)


def _check_name(name: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,62}", name):
        raise InputError(
            f"the name {name!r} cannot start a C identifier; "
            "use a letter and then up to 62 letters, digits or underscores"
        )
    if name.lower() in _TAKEN_NAMES:
        raise InputError(f"the name {name!r} is taken by a header that the export uses")


def _stages(plan: Plan) -> list[Stage]:
    steps = plan.main.steps
    inside_jump: set[int] = set()
    for position in steps:
        if (call := plan.steps[position]).kernel == "jump" or call.jump:
            inside_jump.update(range(min(position, call.jump) + 1, max(position + 1, call.jump)))
    stages: list[Stage] = []
    start, source = steps.start, None
    for position in steps:
        # A step of another subgraph belongs to the control operator around or after it.
        if source is None and plan.steps[position].source.subgraph == 0:
            source = plan.steps[position].source
        end = position + 1
        if end == steps.stop or (source and end not in inside_jump):
            source = source or plan.steps[position].source
            if stages and stages[-1].source == source:
                start = stages.pop().steps.start
            stages.append(Stage(source, range(start, end)))
            start, source = end, None
    return stages
