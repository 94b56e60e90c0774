"""What the operators on the matrix core share: from their tensors to a `Matrix`."""

from __future__ import annotations

from luci_py.graph import Array, Tensor
from luci_py.ops.node import Lowering
from luci_py.ops.scaling import (
    quantization_of,
    quantized_bounds,
    real_bounds,
    scales_of,
    split_multipliers,
)
from luci_py.plan.footprint import Footprint
from luci_py.plan.matrix import Matrix
from luci_py.plan.native import Struct

MAX_EXPONENT = {32: 30, 64: 14}
"""Of a multiplier, by the width of the sums that it scales."""


def matrix_of(node: Lowering, channels: int, depth: int, bias: Tensor | None) -> Matrix:
    """The product that takes input 0 to the output with the weights in input 1."""
    source, weights, output = node.input(0), node.input(1), node.output()
    node.require(depth > 0, f"its weights {weights.name!r} are empty")
    if bias is not None:
        node.require(bias.size == channels, f"its bias has {bias.size} values, not {channels}")
    activation = node.option("fused_activation_function", "NONE")
    matrix = Matrix(
        source.dtype, depth, channels, node.value(weights), node.value(bias) if bias else None
    )
    node.require_type(output, source.dtype)
    if source.dtype == "float32":
        for tensor in (weights, bias or weights):
            node.require_type(tensor, "float32")
        low, high = real_bounds(activation)
        return matrix._replace(real_min=low, real_max=high)

    node.require_type(weights, "int8")
    sum_bits = _sum_bits(node, source, bias)
    input_scale, input_zero_point = quantization_of(source)
    output_scale, output_zero_point = quantization_of(output)
    reals = input_scale * _weight_scales(node, weights, channels) / output_scale
    output_min, output_max = quantized_bounds(activation, output)
    return matrix._replace(
        multipliers=split_multipliers(reals, MAX_EXPONENT[sum_bits]),
        input_zero_point=input_zero_point,
        sum_bits=sum_bits,
        output_bits=8 * output.itemsize,
        output_zero_point=output_zero_point,
        output_min=output_min,
        output_max=output_max,
    )


def _sum_bits(node: Lowering, source: Tensor, bias: Tensor | None) -> int:
    allowed = ("int32",) if source.dtype == "int8" else ("int32", "int64")
    if bias is None:
        return 32 if source.dtype == "int8" else 64
    node.require_type(bias, *allowed)
    return 8 * bias.itemsize


def _weight_scales(node: Lowering, weights: Tensor, channels: int) -> Array:
    scales = scales_of(weights)
    node.require(
        scales.size in (1, channels),
        f"its weights {weights.name!r} have {scales.size} scales for {channels} channels",
    )
    return scales


def check_matrix(f: Footprint, m: Struct, item_bytes: int) -> int:
    """Require what every layout of a `PalMatrix` needs; returns the size of an output item."""
    f.require(m.depth > 0 and m.channels > 0 and m.sum_bits in (32, 64))
    f.require(m.output_bits in ((32,) if item_bytes == 4 else (8, 16, 32)))
    output_bytes: int = m.output_bits // 8
    return output_bytes
