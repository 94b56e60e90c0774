"""CAST."""

from __future__ import annotations

import numpy as np

from luci_py.graph import Shape
from luci_py.ops.compare import emit_against_zero
from luci_py.ops.node import Lowering, Node
from luci_py.ops.registry import ANY_TYPE, footprint, operator
from luci_py.plan.footprint import Footprint
from luci_py.plan.native import Struct

_AS_DEQUANTIZE = {"bool": "u8", "uint8": "u8", "int8": "s8", "int16": "s16"}


def _cast_shapes(node: Node) -> list[Shape]:
    node.require_type(node.output(), *ANY_TYPE.split())
    return [node.input().shape]


@operator(
    "CAST",
    shapes=_cast_shapes,
    types=ANY_TYPE,
    notes="To any of these types; scales play no part. Integers wrap around. A float is "
    "truncated and saturated to int32 first (int64 for uint32 and int64), and a NaN gives 0.",
)
def _lower_cast(node: Lowering) -> None:
    source, output = node.input(), node.output()
    is_float = source.dtype == "float32", output.dtype == "float32"
    if output.dtype == "bool" != source.dtype:
        emit_against_zero(node, "NOT_EQUAL")
        return
    if is_float[0] == is_float[1] and source.itemsize == output.itemsize:
        node.alias(output, node.ref(source))
        return
    ends = {"input": node.ref(source), "output": node.ref(output), "count": output.size}
    if is_float[1] and source.dtype in _AS_DEQUANTIZE:
        node.emit(f"dequantize_{_AS_DEQUANTIZE[source.dtype]}", scale=1.0, **ends)
        return
    node.emit(
        "cast_from_float" if is_float[0] else "cast_to_float" if is_float[1] else "cast_integer",
        input_bytes=source.itemsize,
        output_bytes=output.itemsize,
        is_unsigned=np.dtype(output.dtype if is_float[0] else source.dtype).kind != "i",
        **ends,
    )


@footprint("cast_integer", "cast_to_float", "cast_from_float")
def _cast_footprint(f: Footprint, p: Struct) -> None:
    f.require({p.input_bytes, p.output_bytes} <= {1, 2, 4, 8} and p.is_unsigned in (0, 1))
    f.read(p.input, p.count, 4 if f.kernel == "cast_from_float" else p.input_bytes)
    f.write(p.output, p.count, 4 if f.kernel == "cast_to_float" else p.output_bytes)
