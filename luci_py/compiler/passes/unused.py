"""Drops the operators whose results nothing needs."""

from __future__ import annotations

from luci_py.compiler.passes import graph_pass
from luci_py.compiler.support import entry_for
from luci_py.graph import Graph
from luci_py.plan.settings import Settings


@graph_pass("optimize", order=10)
def drop_unused_operators(graph: Graph, settings: Settings) -> None:
    """An operator with state or a side effect always stays."""
    for subgraph in graph.subgraphs:
        needed, kept = set(subgraph.outputs), []
        for op in reversed(subgraph.operators):
            entry = entry_for(op, settings)
            if entry is None or not entry.is_pure or not needed.isdisjoint(op.outputs):
                needed.update(op.inputs)
                kept.append(op)
        subgraph.operators = kept[::-1]
