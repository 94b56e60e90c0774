"""TFLite Micro reads only the last two axes of a FULLY_CONNECTED's weights."""

from __future__ import annotations

from dataclasses import replace

from luci_py.compiler.passes import graph_pass
from luci_py.graph import ABSENT, Graph, Quantization, Tensor
from luci_py.plan.settings import Settings


def _as_matrix(weights: Tensor) -> Tensor | None:
    leading, shape = weights.shape[:-2], weights.shape[-2:]
    if set(leading) != {1} or weights.data is None or weights.is_variable:
        return None
    if (grid := weights.quantization) is not None:
        grid = Quantization(grid.scales, grid.zero_points, max(grid.axis - len(leading), 0))
    data = weights.data.reshape(shape)
    return replace(weights, shape=shape, shape_signature=None, data=data, quantization=grid)


@graph_pass("before_shapes")
def drop_leading_axes(graph: Graph, _: Settings) -> None:
    """Give constant weights such as [1, channels, depth] the two axes that all else expects."""
    for subgraph in graph.subgraphs:
        places: dict[int, int] = {}
        for op in subgraph.operators:
            if op.kind != "FULLY_CONNECTED" or len(op.inputs) < 2 or op.inputs[1] == ABSENT:
                continue
            if (index := op.inputs[1]) not in places:
                matrix = _as_matrix(subgraph.tensors[index])
                places[index] = index if matrix is None else subgraph.add_tensor(matrix)
            op.inputs[1] = places[index]
