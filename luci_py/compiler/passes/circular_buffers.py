"""Makes the output of CIRCULAR_BUFFER an ordinary tensor.

Files mark it as a variable because TFLite Micro keeps the history there. Here the operator has
state of its own.
"""

from __future__ import annotations

from luci_py.compiler.passes import graph_pass
from luci_py.graph import Graph
from luci_py.plan.settings import Settings


@graph_pass("before_shapes")
def release_circular_outputs(graph: Graph, settings: Settings) -> None:
    """Clear the mark."""
    for subgraph in graph.subgraphs:
        for op in subgraph.operators:
            if op.is_custom and op.kind == "CIRCULAR_BUFFER":
                for index in op.outputs:
                    subgraph.tensors[index].is_variable, subgraph.tensors[index].data = False, None
