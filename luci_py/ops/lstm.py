"""UNIDIRECTIONAL_SEQUENCE_LSTM."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from luci_py.graph import Array, Shape, Tensor
from luci_py.ops import lstm_operands as operand
from luci_py.ops.node import Lowering, Node, Operands
from luci_py.ops.registry import footprint, operator
from luci_py.ops.scaling import SUFFIX, quantization_of, split_multiplier, split_multipliers
from luci_py.ops.weights import MAX_EXPONENT, check_matrix
from luci_py.plan.footprint import Footprint
from luci_py.plan.matrix import Matrix
from luci_py.plan.native import Struct, lib
from luci_py.plan.steps import ABSENT_REF, Params, scratch

_VARIANTS = (*operand.PEEPHOLES, operand.PROJECTION_WEIGHTS, *operand.LAYER_NORMS)


class LstmSizeInfo(NamedTuple):
    """The shape of an LSTM's loop, in the order of the C struct's fields."""

    time_major: bool
    batch_size: int
    time_steps: int
    input_dimension: int
    state_dimension: int


def size_info(node: Operands) -> LstmSizeInfo:
    """The loop of this operator."""
    first, second, inputs = node.require_rank(node.input(operand.INPUT), 3)
    time_major = bool(node.option("time_major", False))
    batches, steps = (second, first) if time_major else (first, second)
    units = node.require_rank(node.input(operand.RECURRENT_WEIGHTS[3]), 2)[1]
    size = LstmSizeInfo(time_major, batches, steps, inputs, units)
    node.require(min(size[1:]) > 0, f"it is empty: {size}")
    return size


def _shapes(node: Node) -> list[Shape]:
    size = size_info(node)
    cells = node.require_rank(node.input(operand.INPUT_WEIGHTS[3]), 2)[0]
    for position, width in (
        (operand.HIDDEN_STATE, size.state_dimension),
        (operand.CELL_STATE, cells),
    ):
        state = node.input(position)
        node.require(state.is_variable, f"its state {state.name!r} is not a variable tensor")
        state.shape = (size.batch_size, width)
    if node.option("last_step_only", False):
        return [(size.batch_size, size.state_dimension)]
    return [(*node.input().shape[:2], size.state_dimension)]


def _stacked(node: Lowering, positions: tuple[int, ...], shape: Shape, dtype: str) -> Array:
    """The four gates' tensors as one."""
    for position in positions:
        tensor = node.input(position)
        node.require_type(tensor, dtype)
        node.require(tensor.shape == shape, f"{tensor.name!r} is {tensor.shape}, not {shape}")
    return np.concatenate([node.constant(position, "weights") for position in positions])


def _half(node: Lowering, source: Tensor, positions: tuple[int, ...], has_bias: bool) -> Matrix:
    """The product that makes one half of all four gates from `source`."""
    units, depth = size_info(node).state_dimension, source.shape[-1]
    weights_type, bias_type = {
        "float32": ("float32", "float32"),
        "int8": ("int8", "int32"),
        "int16": ("int8", "int64"),
    }[source.dtype]
    weights = _stacked(node, positions, (units, depth), weights_type)
    bias = _stacked(node, operand.BIASES, (units,), bias_type) if has_bias else None
    matrix = Matrix(source.dtype, depth, 4 * units, weights, bias)
    if source.dtype == "float32":
        return matrix
    scale, zero_point = quantization_of(source)
    weight_scales = np.array([quantization_of(node.input(position))[0] for position in positions])
    sum_bits = 32 * source.itemsize
    reals = scale * weight_scales / operand.GATE_SCALE
    return matrix._replace(
        multipliers=split_multipliers(reals, MAX_EXPONENT[sum_bits]),
        input_zero_point=zero_point,
        sum_bits=sum_bits,
        output_bits=16,
        output_min=-32768,
        output_max=32767,
    )


def _integer_update(node: Lowering) -> Params:
    cell_scale, _ = quantization_of(node.input(operand.CELL_STATE))
    hidden_scale, hidden_zero_point = quantization_of(node.input(operand.HIDDEN_STATE))
    clip = node.option("cell_clip", 0.0)
    limit = int(min(clip / cell_scale, 32767)) if clip > 0 else None
    product_scale = operand.ACTIVATION_SCALE**2
    return {
        "forget": split_multiplier(operand.ACTIVATION_SCALE),
        "input": split_multiplier(product_scale / cell_scale),
        "output": split_multiplier(product_scale / hidden_scale),
        "cell_shift": round(math.log2(cell_scale)) + 12,
        "cell_min": -32768 if limit is None else -limit,
        "cell_max": 32767 if limit is None else limit,
        "hidden_zero_point": hidden_zero_point,
    }


def _float_update(node: Lowering) -> Params:
    """The option `grids` maps a gate's name, "cell_state" or "hidden_state" to the (step, low,
    high) of a `PalGrid`."""
    clip, grids = node.option("cell_clip", 0.0), node.option("grids", {})

    def grid(name: str) -> tuple[float, ...]:
        return (1, *grids[name]) if name in grids else (0,)

    return {
        "cell_limit": clip if clip > 0 else math.inf,
        "gates": [grid(gate) for gate in operand.GATES],
        "cell": grid("cell_state"),
        "hidden": grid("hidden_state"),
    }


@operator("UNIDIRECTIONAL_SEQUENCE_LSTM", shapes=_shapes, types="float32 int8 int16", is_pure=False)
def _lower(node: Lowering) -> None:
    source, output = node.input(operand.INPUT), node.output()
    hidden, cell = node.input(operand.HIDDEN_STATE), node.input(operand.CELL_STATE)
    is_float = source.dtype == "float32"
    if any(map(node.optional, _VARIANTS)) or node.settings.arithmetic != "tflm":
        node.unsupported("it has CIFG, a peephole, a projection or layer normalization")
    if (activation := node.option("fused_activation_function", "NONE")) != "TANH":
        node.unsupported(f"its activation is {activation}, not TANH")
    node.require_type(hidden, source.dtype)
    node.require_type(output, source.dtype)
    node.require_type(cell, "float32" if is_float else "int16")

    size = size_info(node)
    halves = node.target.recurrent(
        _half(node, source, operand.INPUT_WEIGHTS, has_bias=True),
        _half(node, hidden, operand.RECURRENT_WEIGHTS, has_bias=False),
        size.batch_size if size.time_major else 1,
        size.time_steps,
    )
    record = (*source.shape[:2], lib.PAL_LSTM_TRACE_VECTORS, size.state_dimension)
    keeps_sequence = not node.option("last_step_only", False)
    layer = {
        "input": node.ref(source),
        "output": node.ref(output) if keeps_sequence else None,
        "hidden": node.ref(hidden),
        "cell": node.ref(cell),
        "input_half": scratch(),
        "recurrent_half": scratch(),
        "trace": node.program.trace(node.source, Tensor("trace", cell.dtype, record)),
        "keeps_sequence": keeps_sequence,
        "size": size,
        **halves,
    }
    update = _float_update(node) if is_float else _integer_update(node)
    node.emit(f"lstm_{SUFFIX[source.dtype]}", layer=layer, update=update)
    if not keeps_sequence:
        node.alias(output, node.ref(hidden))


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


@footprint("lstm_s8", "lstm_s16")
def _integer_footprint(f: Footprint, p: Struct) -> None:
    layer_footprint(f, p.layer, f.item_bytes, 2, 2)
    for multiplier in (p.update.forget, p.update.input, p.update.output):
        f.multiplier(multiplier)
    f.require(-15 <= p.update.cell_shift <= 14, "the cell's scale is outside 2^-27 to 2^2")
    f.require(-32768 <= p.update.cell_min <= p.update.cell_max <= 32767)


@footprint("lstm_f32")
def _float_footprint(f: Footprint, p: Struct) -> None:
    layer_footprint(f, p.layer, 4, 4, 4)
