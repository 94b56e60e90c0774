"""Copies and fills, which every operator that only moves data is lowered to."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from luci_py.graph import Shape
from luci_py.limits import MAX_RANK
from luci_py.ops.node import Lowering
from luci_py.ops.registry import footprint
from luci_py.plan.footprint import Footprint
from luci_py.plan.native import Struct
from luci_py.plan.steps import Params, Ref


def dense_strides(shape: Shape, itemsize: int) -> list[int]:
    """The byte strides of a row-major tensor."""
    return [math.prod(shape[axis + 1 :]) * itemsize for axis in range(len(shape))]


def emit_copy(
    node: Lowering,
    source: Ref,
    destination: Ref,
    shape: Sequence[int],
    source_strides: Sequence[int],
    destination_strides: Sequence[int],
    itemsize: int,
) -> None:
    """Copy a grid of items, in runs as long as the byte strides allow."""
    if 0 in shape:
        return
    run = itemsize
    axes: list[tuple[int, int, int]] = []
    outermost_first = zip(shape, source_strides, destination_strides, strict=True)
    for count, from_stride, to_stride in reversed([a for a in outermost_first if a[0] > 1]):
        if not axes and from_stride == to_stride == run:
            run *= count
        elif axes and (from_stride, to_stride) == tuple(s * axes[-1][0] for s in axes[-1][1:]):
            axes[-1] = (axes[-1][0] * count, *axes[-1][1:])
        else:
            axes.append((count, from_stride, to_stride))
    if len(axes) > MAX_RANK:
        node.unsupported(f"it moves data along more than {MAX_RANK} axes")
    if axes:
        grid = {"run_bytes": run, "rank": len(axes), "axes": axes}
        node.emit("strided_copy", input=source, output=destination, **grid)
    else:
        node.emit("copy", input=source, output=destination, bytes=run)


def fill_params(destination: Ref, count: int, value: Any, dtype: str) -> Params:
    """The parameters of a `fill` step that sets `count` items to `value`."""
    item = np.array(value, dtype).tobytes()
    if len(set(item)) == 1:
        count, item = count * len(item), item[:1]
    return {"output": destination, "count": count, "item_bytes": len(item), "item": list(item)}


@footprint("copy")
def _copy_footprint(f: Footprint, p: Struct) -> None:
    f.read(p.input, p.bytes)
    f.write(p.output, p.bytes, over=[p.input])


@footprint("strided_copy")
def _strided_copy_footprint(f: Footprint, p: Struct) -> None:
    f.require(1 <= p.rank <= MAX_RANK and p.run_bytes > 0)
    axes = list(p.axes[0 : p.rank])
    f.require(all(axis.count > 0 for axis in axes))
    for touch, ref, reaches in (
        (f.read, p.input, [(axis.count - 1) * axis.input_stride for axis in axes]),
        (f.write, p.output, [(axis.count - 1) * axis.output_stride for axis in axes]),
    ):
        first = sum(reach for reach in reaches if reach < 0)
        touch(ref, sum(map(abs, reaches)) + p.run_bytes, first=first)
    f.work = math.prod(axis.count for axis in axes) * (p.run_bytes + 4)


@footprint("fill")
def _fill_footprint(f: Footprint, p: Struct) -> None:
    f.require(p.item_bytes == 1 or (p.item_bytes in (2, 4, 8) and p.count > 0))
    f.write(p.output, p.count * p.item_bytes)
