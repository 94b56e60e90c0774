"""With float16 weights, the converter has a DEQUANTIZE write each LSTM state's initial zeros."""

from __future__ import annotations

from luci_py.compiler.passes import graph_pass
from luci_py.graph import ABSENT, Graph, Operator, Subgraph
from luci_py.plan.settings import Settings


def _zeroes_state(op: Operator, subgraph: Subgraph) -> bool:
    operands = [*op.inputs, *op.outputs]
    if op.kind != "DEQUANTIZE" or len(op.inputs) != 1 or len(operands) != 2 or ABSENT in operands:
        return False
    source, state = (subgraph.tensors[index] for index in operands)
    is_zeros = source.dtype == "float16" and source.data is not None and not source.data.any()
    return is_zeros and state.is_variable


@graph_pass("before_shapes")
def drop_initial_zeros(graph: Graph, _: Settings) -> None:
    """LiteRT dequantizes a constant only once, so the state just starts at zero, as all do."""
    for subgraph in graph.subgraphs:
        subgraph.operators = [op for op in subgraph.operators if not _zeroes_state(op, subgraph)]
