"""Functions of one tensor that need no arithmetic of their own for quantized types."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from luci_py.graph import Array
from luci_py.ops.node import Lowering
from luci_py.ops.pointwise import same_type_and_shape, touch_items
from luci_py.ops.registry import footprint, operator
from luci_py.ops.tables import emit_real_table
from luci_py.plan.footprint import Footprint
from luci_py.plan.native import Struct

# Transcendental functions go through double, so that tables are the same on every machine.
_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "ELU": lambda x: np.where(x < 0, np.exp(x.astype(float)).astype(np.float32) - 1, x),
    "EXP": lambda x: np.exp(x.astype(float)),
}


def emit_float_unary(node: Lowering, name: str, **params: float) -> None:
    """Call `pal_<name>_f32` on the operator's input."""
    source, output = node.ref(node.input()), node.output()
    node.emit(f"{name}_f32", input=source, output=node.ref(output), count=output.size, **params)


@operator(*_FUNCTIONS, shapes=same_type_and_shape, types="float32 int8")
@operator("CEIL", "FLOOR", "ROUND", shapes=same_type_and_shape, types="float32")
@operator("COS", "SIN", "LOG", "SQRT", "SQUARE", shapes=same_type_and_shape, types="float32")
def _lower_function(node: Lowering) -> None:
    if node.input().dtype == "float32":
        emit_float_unary(node, node.kind.lower())
    else:
        emit_real_table(node, _FUNCTIONS[node.kind])


@operator("GELU", shapes=same_type_and_shape, types="float32")
def _lower_gelu(node: Lowering) -> None:
    emit_float_unary(node, "gelu_tanh" if node.option("approximate", False) else "gelu")


_FLOAT_KERNELS = (
    "logistic tanh clip leaky_relu hard_swish elu gelu gelu_tanh abs neg square sqrt rsqrt exp "
    "log sin cos floor ceil round"
)


@footprint(*(f"{name}_f32" for name in _FLOAT_KERNELS.split()))
def _float_footprint(f: Footprint, p: Struct) -> None:
    touch_items(f, p, p.count, 4, 4)
