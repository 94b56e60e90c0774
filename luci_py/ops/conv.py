"""CONV_2D and DEPTHWISE_CONV_2D."""

from __future__ import annotations

from luci_py.graph import Array, Shape
from luci_py.ops.node import Lowering, Node
from luci_py.ops.registry import footprint, operator
from luci_py.ops.scaling import SUFFIX
from luci_py.ops.weights import check_matrix, layer_of, matrix_of
from luci_py.ops.windows import filter_window
from luci_py.plan.footprint import Footprint
from luci_py.plan.matrix import Matrix
from luci_py.plan.native import Struct
from luci_py.plan.steps import Ref
from luci_py.plan.window import Window, checked_window


def _conv_shapes(node: Node) -> list[Shape]:
    window = filter_window(node)
    channels, _, _, group_depth = node.input(1).shape
    groups, rest = divmod(window.channels, group_depth or window.channels + 1)
    node.require(
        groups > 0 and rest == 0 and channels % groups == 0,
        f"its filter of shape {node.input(1).shape} does not fit {window.channels} input channels",
    )
    return [(window.batches, window.y.output, window.x.output, channels)]


def _group(matrix: Matrix, group: int, groups: int) -> Matrix:
    """The part of a grouped convolution's matrix that makes one group's output channels."""
    channels = matrix.channels // groups

    def part(value: Array | Ref, bytes_per_channel: int) -> Array | Ref:
        if isinstance(value, Ref):
            return value + group * channels * bytes_per_channel
        return value.reshape(matrix.channels, -1)[group * channels : (group + 1) * channels]

    weights = part(matrix.weights, matrix.depth * (4 if matrix.dtype == "float32" else 1))
    bias = None if matrix.bias is None else part(matrix.bias, matrix.sum_bits // 8)
    multipliers = matrix.multipliers
    if multipliers is not None and len(multipliers) > 1:
        multipliers = multipliers[group * channels : (group + 1) * channels]
    if bias is not None and not isinstance(bias, Ref):
        bias = bias.reshape(-1)
    return matrix._replace(channels=channels, weights=weights, bias=bias, multipliers=multipliers)


def emit_conv(node: Lowering, matrix: Matrix, window: Window, source: Ref, output: Ref) -> None:
    """One step for each group; there are several if the filter is thinner than the input."""
    group_depth = matrix.depth // (window.y.taps * window.x.taps)
    groups = window.channels // group_depth
    group_window = window._replace(channels=group_depth)
    input_bytes = int(SUFFIX[matrix.dtype][1:]) // 8
    for group in range(groups):
        part = _group(matrix, group, groups)
        node.emit(
            f"conv_{SUFFIX[matrix.dtype]}",
            input=source + group * group_depth * input_bytes,
            output=output + group * part.channels * matrix.output_bits // 8,
            input_pixel_stride=window.channels,
            output_pixel_stride=matrix.channels,
            window=group_window,
            **node.target.conv(part, group_window, window.channels),
        )


@operator("CONV_2D", shapes=_conv_shapes, types="float32 int8 int16")
def _lower_conv(node: Lowering) -> None:
    matrix = matrix_of(node, layer_of(node))
    emit_conv(node, matrix, filter_window(node), node.ref(node.input(0)), node.ref(node.output()))


def _depthwise_shapes(node: Node) -> list[Shape]:
    window = filter_window(node)
    one, _, _, channels = node.input(1).shape
    node.require(
        one == 1 and window.channels > 0 and channels % window.channels == 0,
        f"its filter of shape {node.input(1).shape} does not fit {window.channels} input channels",
    )
    return [(window.batches, window.y.output, window.x.output, channels)]


def emit_depthwise(
    node: Lowering, matrix: Matrix, window: Window, source: Ref, output: Ref
) -> None:
    """`matrix` holds the filter, as [taps, channels]."""
    if not isinstance(matrix.weights, Ref):
        matrix = matrix._replace(weights=matrix.weights.reshape(matrix.depth, matrix.channels))
    kernel = f"depthwise_{SUFFIX[matrix.dtype]}"
    packed = node.target.depthwise(matrix, window)
    node.emit(kernel, input=source, output=output, window=window, filter=packed)


@operator("DEPTHWISE_CONV_2D", shapes=_depthwise_shapes, types="float32 int8 int16")
def _lower_depthwise(node: Lowering) -> None:
    matrix = matrix_of(node, layer_of(node))
    emit_depthwise(
        node, matrix, filter_window(node), node.ref(node.input(0)), node.ref(node.output())
    )


def _images(
    f: Footprint, p: Struct, m: Struct, w: Window, strides: tuple[int, int], lead: int | None
) -> None:
    """The input and the output, whose pixels are `strides` items apart."""
    f.require(strides[0] >= w.channels and strides[1] >= m.channels)
    input_pixels = w.batches * w.y.input * w.x.input
    f.read(p.input, (input_pixels - 1) * strides[0] + w.channels, f.item_bytes)
    # One group of several leaves gaps, and the next group needs the input.
    over = [p.input] if lead is not None and strides == (w.channels, m.channels) else []
    count = (w.output_pixels - 1) * strides[1] + m.channels
    f.write(p.output, count, m.output_bits // 8, over=over, lead=lead)
    f.work = w.output_pixels * m.depth * m.channels


@footprint("conv_s8", "conv_s16", "conv_f32")
def _conv_footprint(f: Footprint, p: Struct) -> None:
    window = checked_window(f, p.window)
    check_matrix(f, p.matrix, f.item_bytes)
    f.require(p.matrix.depth == window.y.taps * window.x.taps * window.channels)
    lead = f.target.conv_footprint(f, p, window)
    _images(f, p, p.matrix, window, (p.input_pixel_stride, p.output_pixel_stride), lead)


@footprint("depthwise_s8", "depthwise_s16", "depthwise_f32")
def _depthwise_footprint(f: Footprint, p: Struct) -> None:
    window, m = checked_window(f, p.window), p.filter
    check_matrix(f, m, f.item_bytes)
    f.require(m.depth == window.y.taps * window.x.taps and m.channels % window.channels == 0)
    lead = f.target.depthwise_footprint(f, p, window)
    _images(f, p, m, window, (window.channels, m.channels), lead)
