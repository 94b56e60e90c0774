"""Every function of an 8-bit tensor is a table of 256 bytes, made when compiling."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from luci_py.graph import Array, Tensor
from luci_py.ops.node import Lowering
from luci_py.ops.pointwise import touch_items
from luci_py.ops.q31 import round_away
from luci_py.ops.registry import footprint
from luci_py.ops.scaling import quantization_of
from luci_py.plan.footprint import Footprint
from luci_py.plan.native import Struct
from luci_py.plan.steps import constant

_BYTES = np.arange(256, dtype=np.uint8)


def every_step(tensor: Tensor) -> Array:
    """Each value of an 8-bit tensor less its zero point, in a table's order."""
    return _BYTES.view(tensor.dtype).astype(np.int64) - quantization_of(tensor)[1]


def emit_table(node: Lowering, raw: Array) -> None:
    """Map the input to `raw`, saturated to the output's type."""
    output, bounds = node.output(), np.iinfo(node.output().dtype)
    table = np.clip(raw, bounds.min, bounds.max).astype(output.dtype).view(np.uint8)
    source = node.ref(node.input())
    if (table == _BYTES).all():
        node.alias(output, source)
    elif (table == _BYTES ^ 0x80).all():
        node.emit("flip_sign_u8", input=source, output=node.ref(output), count=output.size)
    else:
        ends = {"input": source, "output": node.ref(output), "count": output.size}
        node.emit("lookup_u8", table=constant(table), **ends)


def emit_real_table(node: Lowering, function: Callable[[Array], Array]) -> None:
    """Tabulate a function of doubles, scaling in float32 as TFLite does. A NaN becomes zero."""
    scale, zero_point = quantization_of(node.output())
    with np.errstate(all="ignore"):
        real = np.float32(node.input().scale) * every_step(node.input()).astype(np.float32)
        steps = function(real.astype(float)).astype(np.float32) * (
            np.float32(1) / np.float32(scale)
        )
        emit_table(node, np.nan_to_num(round_away(steps)) + zero_point)


@footprint("flip_sign_u8")
def _flip_sign_footprint(f: Footprint, p: Struct) -> None:
    touch_items(f, p, p.count, 1, 1)


@footprint("lookup_u8")
def _lookup_footprint(f: Footprint, p: Struct) -> None:
    f.read(p.table, 256)
    touch_items(f, p, p.count, 1, 1)
