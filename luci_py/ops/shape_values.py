"""Operators whose result is a shape, and so is known when compiling."""

from __future__ import annotations

import numpy as np

from luci_py.graph import Shape
from luci_py.ops.node import Lowering, Node
from luci_py.ops.registry import ANY_TYPE, operator


def _shape_as_value(node: Node) -> list[Shape]:
    output = node.output()
    node.require_type(output, "int32", "int64")
    output.data = np.array(node.input().shape, output.dtype)
    return [output.data.shape]


@operator("SHAPE", shapes=_shape_as_value, types=ANY_TYPE)
def _lower_shape(node: Lowering) -> None:
    """The output is a constant by now."""
