"""What the operators on the matrix core share: from their tensors to a `Matrix`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from luci_py.graph import Tensor
from luci_py.ops.node import Lowering, Operands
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

_WEIGHT_TYPES = {"float32": ("float32",), "int8": ("int8",), "int16": ("int8",)}
_BIAS_TYPES = {"float32": ("float32",), "int8": ("int32",), "int16": ("int32", "int64")}


class Layer(NamedTuple):
    """The tensors of one product; `depth` terms make each of its `channels`."""

    source: Tensor
    weights: Tensor
    bias: Tensor | None
    output: Tensor
    channels: int
    depth: int


def layer_of(node: Operands, source_at: int = 0, bias_at: int = 2) -> Layer:
    """Of an operator whose input 1 is weights that have passed its shape rule."""
    weights, bias = node.input(1), node.optional(bias_at)
    node.require(weights.size > 0, f"its weights {weights.name!r} are empty")
    axis = channel_axis(node.kind)
    channels = weights.shape[axis]
    if bias is not None:
        node.require(bias.size == channels, f"its bias has {bias.size} values, not {channels}")
    if weights.quantization is not None and weights.quantization.scales.size > 1:
        count = weights.quantization.scales.size
        node.require(
            count == channels,
            f"its weights {weights.name!r} have {count} scales for {channels} channels",
        )
    source, depth = node.input(source_at), weights.size // channels
    return Layer(source, weights, bias, node.output(), channels, depth)


def channel_axis(kind: str) -> int:
    """The axis of an operator's weights that counts its output channels."""
    return 3 if kind == "DEPTHWISE_CONV_2D" else 0


def matrix_of(node: Lowering, layer: Layer) -> Matrix:
    """The layer's numbers, with its weights and bias."""
    bias = node.value(layer.bias) if layer.bias else None
    return numbers_of(node, layer)._replace(weights=node.value(layer.weights), bias=bias)


def numbers_of(node: Operands, layer: Layer) -> Matrix:
    """Checks types and scales, and gives all of the layer's `Matrix` but its weights and bias."""
    source, weights, bias, output, channels, depth = layer
    activation = node.option("fused_activation_function", "NONE")
    matrix = Matrix(source.dtype, depth, channels, np.empty(0))
    node.require_type(output, source.dtype)
    node.require_type(weights, *_WEIGHT_TYPES[source.dtype])
    if bias is not None:
        node.require_type(bias, *_BIAS_TYPES[source.dtype])
    if source.dtype == "float32":
        low, high = real_bounds(activation)
        return matrix._replace(real_min=low, real_max=high)

    sum_bits = 8 * bias.itemsize if bias else 32
    if source.dtype == "int16" and not bias and node.option("quantized_bias_type", "") != "int32":
        sum_bits = 64
    input_scale, input_zero_point = quantization_of(source)
    output_scale, output_zero_point = quantization_of(output)
    scales = scales_of(weights)
    # TFLite Micro's kernels differ in which of the zero points that should be 0 they heed.
    is_dense = node.kind in ("FULLY_CONNECTED", "BATCH_MATMUL")
    if source.dtype == "int16" and not is_dense:
        input_zero_point = output_zero_point = 0
    heeds_weights_zero = is_dense and scales.size == 1 and weights.dtype == "int8"
    output_min, output_max = quantized_bounds(activation, output)
    return matrix._replace(
        multipliers=split_multipliers(input_scale * scales / output_scale, MAX_EXPONENT[sum_bits]),
        input_zero_point=input_zero_point,
        weights_zero_point=quantization_of(weights)[1] if heeds_weights_zero else 0,
        sum_bits=sum_bits,
        output_bits=8 * output.itemsize,
        output_zero_point=output_zero_point,
        output_min=output_min,
        output_max=output_max,
    )


def check_matrix(f: Footprint, m: Struct, item_bytes: int) -> int:
    """Require what every layout of a `PalMatrix` needs; returns the size of an output item."""
    f.require(m.depth > 0 and m.channels > 0 and m.sum_bits in (32, 64))
    f.require(m.output_bits in ((32,) if item_bytes == 4 else (8, 16, 32)))
    output_bytes: int = m.output_bits // 8
    return output_bytes
