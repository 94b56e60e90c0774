"""Rewrites of the graph. Each module here registers its own, and none changes a result."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Callable
from typing import Literal, TypeAlias

from luci_py.graph import Graph
from luci_py.plan.settings import Settings

Stage: TypeAlias = Literal["before_shapes", "after_shapes", "optimize"]
Pass: TypeAlias = Callable[[Graph, Settings], None]

_PASSES: list[tuple[Stage, int, Pass]] = []


def graph_pass(stage: Stage, order: int = 50) -> Callable[[Pass], Pass]:
    """Register a function that edits the compiler's copy of the graph in place.

    It keeps every tensor's index. Only the "optimize" stage can be turned off, and only after
    "before_shapes" have operators been checked at all.
    """

    def register(rewrite: Pass) -> Pass:
        _PASSES.append((stage, order, rewrite))
        return rewrite

    return register


@functools.cache
def _import_passes() -> None:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")


def run_passes(stage: Stage, graph: Graph, settings: Settings) -> None:
    """Run a stage's passes, lowest `order` first."""
    _import_passes()
    for pass_stage, _, rewrite in sorted(_PASSES, key=lambda p: (p[1], p[2].__module__)):
        if pass_stage == stage:
            rewrite(graph, settings)
