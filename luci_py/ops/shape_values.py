"""Operators whose result is a shape, and so is known when compiling."""

from __future__ import annotations

from itertools import zip_longest

import numpy as np

from luci_py.graph import Shape
from luci_py.ops.node import Lowering, Node
from luci_py.ops.registry import ANY_TYPE, operator


def _shape_as_value(node: Node) -> list[Shape]:
    output = node.output()
    node.require_type(output, "int32", "int64")
    output.data = np.array(node.input().shape, output.dtype)
    return [output.data.shape]


def _broadcast_as_value(node: Node) -> list[Shape]:
    output = node.output()
    node.require_type(output, "int32", "int64")
    first, second = (node.integers(position, "shape") for position in (0, 1))
    pairs = list(zip_longest(first[::-1], second[::-1], fillvalue=1))[::-1]
    node.require(
        all(a == b or 1 in (a, b) for a, b in pairs),
        f"shapes {first} and {second} do not broadcast",
    )
    output.data = np.array([b if a == 1 else a for a, b in pairs]).astype(output.dtype)
    return [output.data.shape]


@operator(
    "BROADCAST_ARGS", shapes=_broadcast_as_value, types="int32 int64", notes="constant shapes"
)
@operator("SHAPE", shapes=_shape_as_value, types=ANY_TYPE)
def _lower_shape(node: Lowering) -> None:
    """The output is a constant by now."""
