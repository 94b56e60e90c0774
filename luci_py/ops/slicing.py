"""SLICE and STRIDED_SLICE."""

from __future__ import annotations

from luci_py.graph import Shape
from luci_py.ops.node import Lowering, Node, Operands
from luci_py.ops.registry import ANY_TYPE, operator
from luci_py.ops.views import produce, require_one_type, view_of


def _slice_box(node: Operands) -> list[range]:
    shape, begins, sizes = node.input().shape, node.integers(1, "begin"), node.integers(2, "size")
    node.require(len(begins) == len(sizes) == len(shape), f"its bounds do not fit shape {shape}")
    box = [
        range(begin, length if size == -1 else begin + size)
        for begin, size, length in zip(begins, sizes, shape, strict=True)
    ]
    node.require(
        all(0 <= kept.start <= kept.stop <= n for kept, n in zip(box, shape, strict=True)),
        f"the slice of size {sizes} at {begins} is outside shape {shape}",
    )
    return box


def _slice_shape(node: Node) -> list[Shape]:
    require_one_type(node, node.input())
    return [tuple(map(len, _slice_box(node)))]


@operator("SLICE", shapes=_slice_shape, types=ANY_TYPE, notes="constant size")
def _lower_slice(node: Lowering) -> None:
    produce(node, node.output(), view_of(node, node.input()).box(_slice_box(node)))


def _strided_box(node: Operands) -> tuple[list[range], Shape]:
    """The positions kept along each axis of the input, and the output's shape."""
    shape = node.input().shape
    begins, ends, steps = (node.integers(n, r) for n, r in enumerate(("begin", "end", "stride"), 1))
    node.require(len(begins) == len(ends) == len(steps) < 32, "its bounds differ in length")

    def flag(mask: str, entry: int) -> bool:
        return bool(node.option(f"{mask}_mask", 0) >> entry & 1)

    entries = range(len(begins))
    named = sum(not flag("ellipsis", n) and not flag("new_axis", n) for n in entries)
    node.require(named <= len(shape), f"it slices {named} axes of shape {shape}")
    node.require(sum(flag("ellipsis", n) for n in entries) <= 1, "it has two ellipses")
    box: list[range] = []
    result: list[int] = []
    for entry, begin, end, step in zip(entries, begins, ends, steps, strict=True):
        if flag("ellipsis", entry):
            skipped = shape[len(box) : len(box) + len(shape) - named]
            box += map(range, skipped)
            result += skipped
            continue
        if flag("new_axis", entry):
            result.append(1)
            continue
        node.require(step != 0, "a stride is zero")
        whole = range(shape[len(box)])
        start = whole[None if flag("begin", entry) else begin :: step].start
        if flag("shrink_axis", entry):
            node.require(start in whole, f"index {begin} is outside an axis of {len(whole)}")
            box.append(range(start, start + 1))
            continue
        end += start if node.option("offset", False) else 0
        box.append(range(start, whole[: None if flag("end", entry) else end : step].stop, step))
        result.append(len(box[-1]))
    return box, (*result, *shape[len(box) :])


def _strided_slice_shape(node: Node) -> list[Shape]:
    require_one_type(node, node.input())
    return [_strided_box(node)[1]]


@operator("STRIDED_SLICE", shapes=_strided_slice_shape, types=ANY_TYPE, notes="constant bounds")
def _lower_strided_slice(node: Lowering) -> None:
    produce(node, node.output(), view_of(node, node.input()).box(_strided_box(node)[0]))
