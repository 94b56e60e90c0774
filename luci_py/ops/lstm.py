"""The plain LSTM, and what the general one shares with it. See docs/lstm.md."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from luci_py.graph import Array, Shape, Tensor
from luci_py.ops import lstm_operands as operand
from luci_py.ops.node import Lowering, Operands
from luci_py.ops.registry import footprint
from luci_py.ops.scaling import (
    SUFFIX,
    float32,
    quantization_of,
    split_multiplier,
    split_multipliers,
)
from luci_py.ops.weights import check_matrix
from luci_py.plan.footprint import MAX_EXPONENT, Footprint
from luci_py.plan.matrix import Matrix
from luci_py.plan.native import Struct, lib
from luci_py.plan.steps import ABSENT_REF, Params, Ref, scratch

BIAS_TYPES = {"float32": "float32", "int8": "int32", "int16": "int64"}
"""By the type of the activations."""

# ONE spells 2^-15 with too few digits.
_ACTIVATION_SCALE_OF_ONE = float32(0.00003051757)


class LstmSizeInfo(NamedTuple):
    """The shape of an LSTM's loop, in the order of the C struct's fields."""

    time_major: bool
    batch_size: int
    time_steps: int
    input_dimension: int
    state_dimension: int


def size_info(node: Operands) -> LstmSizeInfo:
    """The loop of this operator; an LSTM operator has one step."""
    source = node.input(operand.INPUT)
    if node.kind == "LSTM":
        time_major, steps, (batches, inputs) = True, 1, node.require_rank(source, 2)
    else:
        first, second, inputs = node.require_rank(source, 3)
        time_major = bool(node.option("time_major", False))
        batches, steps = (second, first) if time_major else (first, second)
    units = node.require_rank(node.input(operand.RECURRENT_WEIGHTS[3]), 2)[1]
    size = LstmSizeInfo(time_major, batches, steps, inputs, units)
    node.require(min(size[1:]) > 0, f"it is empty: {size}")
    return size


def stacked(node: Operands, positions: Sequence[int], shape: Shape, dtype: str) -> Array:
    """Constant inputs, each of that shape and type, as one."""
    for position in positions:
        tensor = node.input(position)
        node.require_type(tensor, dtype)
        node.require(tensor.shape == shape, f"{tensor.name!r} is {tensor.shape}, not {shape}")
    return np.concatenate([node.constant(position, "weights") for position in positions])


def gate_matrix(
    source: Tensor, weights: Array, bias: Array | None, reals: Array, weights_zero_point: int = 0
) -> Matrix:
    """An integer product that gives int16, with a multiplier for each equal part of its rows."""
    sum_bits = 32 * source.itemsize
    return Matrix(
        source.dtype,
        weights.shape[1],
        len(weights),
        weights,
        bias,
        multipliers=split_multipliers(reals, MAX_EXPONENT[sum_bits]),
        input_zero_point=quantization_of(source)[1],
        weights_zero_point=weights_zero_point,
        sum_bits=sum_bits,
        output_bits=16,
        output_min=-32768,
        output_max=32767,
    )


def _half(node: Lowering, source: Tensor, positions: Sequence[int], has_bias: bool) -> Matrix:
    """The product that makes one half of all four gates from `source`."""
    units, depth = size_info(node).state_dimension, source.shape[-1]
    is_float = source.dtype == "float32"
    weights = stacked(node, positions, (units, depth), "float32" if is_float else "int8")
    bias = stacked(node, operand.BIASES, (units,), BIAS_TYPES[source.dtype]) if has_bias else None
    if is_float:
        return Matrix(source.dtype, depth, 4 * units, weights, bias)
    scales, zero_points = zip(*(quantization_of(node.input(p)) for p in positions), strict=True)
    if len(set(zero_points)) > 1:
        node.unsupported("its gates' weights have different zero points; quantize them to 0")
    products = quantization_of(source)[0] * np.array(scales)
    if node.settings.arithmetic == "one":
        products = np.array([float32(product) for product in products])
    return gate_matrix(source, weights, bias, products / operand.GATE_SCALE, zero_points[0])


def integer_update(node: Lowering, arithmetic: str) -> Params:
    """The `PalLstmCell`."""
    cell_scale, _ = quantization_of(node.input(operand.CELL_STATE))
    hidden_scale, hidden_zero_point = quantization_of(node.input(operand.HIDDEN_STATE))
    clip = node.option("cell_clip", 0.0)
    limit = int(min(clip / cell_scale, 32767)) if clip > 0 else None
    if limit == 0 and arithmetic in ("cmsis-nn", "litert"):
        limit = None
    scale = _ACTIVATION_SCALE_OF_ONE if arithmetic == "one" else operand.ACTIVATION_SCALE
    return {
        "forget": split_multiplier(scale),
        "input": split_multiplier(scale**2 / cell_scale),
        "output": split_multiplier(scale**2 / hidden_scale),
        "cell_shift": round(math.log2(cell_scale)) + 12,
        "cell_min": -32768 if limit is None else -limit,
        "cell_max": 32767 if limit is None else limit,
        "hidden_zero_point": hidden_zero_point,
    }


def grid_fields(node: Operands, names: Sequence[str]) -> list[tuple[float, ...]]:
    """A `PalGrid` for each name. The option `grids` maps names to a (step, low, high)."""
    grids = node.option("grids", {})
    return [(1, *grids[name]) if name in grids else (0,) for name in names]


def float_update(node: Lowering) -> Params:
    """The `PalLstmFloatCell`."""
    clip = node.option("cell_clip", 0.0)
    *gates, cell, hidden = grid_fields(node, (*operand.GATES, "cell_state", "hidden_state"))
    limit = clip if clip > 0 else math.inf
    return {"cell_limit": limit, "gates": gates, "cell": cell, "hidden": hidden}


def layer_fields(node: Lowering) -> Params:
    """What a `PalLstmLayer` and a `PalLstmGeneralLayer` both have."""
    keeps_sequence = not node.option("last_step_only", False)
    return {
        "input": node.ref(node.input(operand.INPUT)),
        "output": node.ref(node.output()) if keeps_sequence else None,
        "hidden": node.ref(node.input(operand.HIDDEN_STATE)),
        "cell": node.ref(node.input(operand.CELL_STATE)),
        "input_half": scratch(),
        "recurrent_half": scratch(),
        "keeps_sequence": keeps_sequence,
        "size": size_info(node),
    }


def trace_of(node: Lowering) -> Ref | None:
    """The trace, if one is wanted."""
    hidden, cell = node.input(operand.HIDDEN_STATE), node.input(operand.CELL_STATE)
    leading = (1, *node.input(operand.INPUT).shape)[-3:-1]
    shape = (*leading, lib.PAL_LSTM_TRACE_VECTORS, max(hidden.shape[1], cell.shape[1]))
    return node.program.trace(node.source, Tensor("trace", cell.dtype, shape))


def lower_plain(node: Lowering) -> None:
    """Emit the fast kernel: float, or the arithmetic of TFLite Micro or of ONE."""
    source, size = node.input(operand.INPUT), size_info(node)
    halves = node.target.recurrent(
        _half(node, source, operand.INPUT_WEIGHTS, has_bias=True),
        _half(node, node.input(operand.HIDDEN_STATE), operand.RECURRENT_WEIGHTS, has_bias=False),
        size.batch_size if size.time_major else 1,
        size.time_steps,
    )
    is_float = source.dtype == "float32"
    node.emit(
        f"lstm_{SUFFIX[source.dtype]}",
        layer={**layer_fields(node), "trace": trace_of(node), **halves},
        update=float_update(node) if is_float else integer_update(node, node.settings.arithmetic),
    )


def layer_footprint(f: Footprint, layer: Struct, item: int, half: int, cell: int) -> None:
    """Of a `PalLstmLayer` whose activations, gate halves and cell have items of those sizes."""
    size = layer.size
    batches, steps, units = size.batch_size, size.time_steps, size.state_dimension
    f.require(min(batches, steps, units) > 0 and 0 < layer.chunk <= steps)
    rows = batches if size.time_major else 1
    for m, depth, count, destination in (
        (layer.from_input, size.input_dimension, rows * layer.chunk, layer.input_half),
        (layer.from_hidden, units, rows, layer.recurrent_half),
    ):
        f.require(check_matrix(f, m, item) == half and (m.depth, m.channels) == (depth, 4 * units))
        f.target.matrix_footprint(f, m, count, item)
        f.write(destination, count * 4 * units, half)
    f.read(layer.input, batches * steps * size.input_dimension, item)
    f.update(layer.hidden, batches * units, item)
    f.update(layer.cell, batches * units, cell)
    if layer.keeps_sequence:
        # A step's inputs are consumed before its outputs are written.
        lead = batches * steps * max(units - size.input_dimension, 0) * item
        f.write(layer.output, batches * steps * units, item, over=[layer.input], lead=lead)
    if layer.trace != ABSENT_REF:
        f.write(layer.trace, batches * steps * units * lib.PAL_LSTM_TRACE_VECTORS, cell)
    f.work = batches * steps * 4 * units * (size.input_dimension + units + 16)


def check_update(f: Footprint, update: Struct) -> None:
    """Require what a `PalLstmCell` must hold."""
    for multiplier in (update.forget, update.input, update.output):
        f.multiplier(multiplier)
    f.require(-15 <= update.cell_shift <= 14, "the cell's scale is outside 2^-27 to 2^2")
    f.require(-32768 <= update.cell_min <= update.cell_max <= 32767)


@footprint("lstm_s8", "lstm_s16")
def _integer_footprint(f: Footprint, p: Struct) -> None:
    layer_footprint(f, p.layer, f.item_bytes, 2, 2)
    check_update(f, p.update)


@footprint("lstm_f32")
def _float_footprint(f: Footprint, p: Struct) -> None:
    layer_footprint(f, p.layer, 4, 4, 4)
