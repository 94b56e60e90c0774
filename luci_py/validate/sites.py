"""The places where a model is quantized. Each can be put, alone, into the float shadow."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from luci_py.graph import ABSENT, Array, Graph, Operator, Quantization, Subgraph, Tensor
from luci_py.ops import lstm_operands as operand
from luci_py.validate.grids import GATE_GRID, Grid, cell_grid, grid_of
from luci_py.validate.shadow import LSTM, add_constant, is_quantized, real_constants, real_data

_COPIES = {
    *("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "STRIDED_SLICE", "SLICE", "TRANSPOSE", "REVERSE_V2"),
    *("GATHER", "GATHER_ND", "PAD", "PADV2", "MIRROR_PAD", "SPLIT", "SPLIT_V", "PACK", "UNPACK"),
    *("CONCATENATION", "TILE", "BROADCAST_TO", "MAX_POOL_2D", "AVERAGE_POOL_2D", "MAXIMUM"),
    *("MINIMUM", "SPACE_TO_DEPTH", "DEPTH_TO_SPACE", "SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"),
    *("RESIZE_NEAREST_NEIGHBOR", "RESIZE_BILINEAR"),
}
"""These pass raw values on, whatever the scale of their output says."""

_BIAS_OPERANDS = {
    **{kind: {2: (0, 1)} for kind in ("FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D")},
    "TRANSPOSE_CONV": {3: (2, 1)},
    LSTM: {b: (0, w) for b, w in zip(operand.BIASES, operand.INPUT_WEIGHTS, strict=True)},
}
"""By kind and position of a bias, the input and the weights whose scales it is added at."""

_LSTM_ROLES = {
    position: (form.format(gate), gate)
    for form, positions in (
        ("input_to_{}_weights", operand.INPUT_WEIGHTS),
        ("recurrent_to_{}_weights", operand.RECURRENT_WEIGHTS),
        ("{}_gate_bias", operand.BIASES),
    )
    for position, gate in zip(positions, operand.GATES, strict=True)
}


@dataclass(frozen=True, eq=False)
class Site:
    """Where a quantization is. `op` is the model's, or None for an input."""

    op: Operator | None
    tensor_index: int | None
    role: str
    gate: str | None

    @property
    def op_index(self) -> int | None:
        """The operator's number in the file."""
        return self.op.sources[0] if self.op else None

    @property
    def label(self) -> str:
        """Such as "the cell state of operator 0 (LSTM)"."""
        if self.op is None:
            return f"the input (tensor {self.tensor_index})"
        return f"the {self.role.replace('_', ' ')} of {describe(self.op)}"

    def put_into(self, shadow: Subgraph) -> None:
        """Edit a copy of the shadow so that it suffers from this."""
        raise NotImplementedError

    def _own_op(self, shadow: Subgraph) -> Operator:
        assert self.op is not None
        return next(op for op in shadow.operators if op.sources == self.op.sources)


def describe(op: Operator) -> str:
    """An operator as messages name it."""
    return f"operator {op.sources[0]} ({'LSTM' if op.kind == LSTM else op.kind})"


@dataclass(frozen=True, eq=False)
class Constant(Site):
    """Weights or a bias, with the values that the integer kernel takes them for."""

    values: Array
    step: Array
    """Of the quantization; it broadcasts against `values`."""

    def put_into(self, shadow: Subgraph) -> None:
        assert self.tensor_index is not None
        shadow.tensors[self.tensor_index].data = self.values


@dataclass(frozen=True, eq=False)
class Ranged(Site):
    """A value that is rounded and clipped as it is computed."""

    grid: Grid

    def unrounded(self) -> Ranged:
        """The clipping alone."""
        return replace(self, grid=self.grid._replace(step=0.0))


@dataclass(frozen=True, eq=False)
class Inner(Ranged):
    """A gate, the cell state or the hidden state of an LSTM."""

    def put_into(self, shadow: Subgraph) -> None:
        options = self._own_op(shadow).options
        options["grids"] = {**options.get("grids", {}), self.gate or self.role: tuple(self.grid)}


@dataclass(frozen=True, eq=False)
class Activation(Ranged):
    """An input, or an operator's output."""

    tensor: Tensor

    def put_into(self, shadow: Subgraph) -> None:
        assert self.tensor_index is not None
        if self.grid.step:
            chain = _Chain(shadow, self.tensor_index)
            chain.then("QUANTIZE", like=self.tensor).then("DEQUANTIZE").replace_everywhere()
        else:
            chain = _Chain(shadow, self.tensor_index).then("MAXIMUM", self.grid.low)
            chain.then("MINIMUM", self.grid.high).replace_everywhere()


@dataclass(frozen=True, eq=False)
class Misreading(Site):
    """Raw values that were written at one scale and zero point and are read at another."""

    written_index: int
    written: Tensor
    read: Tensor

    def put_into(self, shadow: Subgraph) -> None:
        op = self._own_op(shadow)
        offset = (self.written.zero_point - self.read.zero_point) * self.read.scale
        position = None if op.kind == LSTM else self.op_position
        chain = _Chain(shadow, op.outputs[0] if position is None else op.inputs[position])
        chain.then("MUL", self.read.scale / self.written.scale).then("ADD", offset)
        if position is None:
            chain.replace_everywhere()
        else:
            op.inputs[position] = chain.insert()

    @property
    def op_position(self) -> int:
        """Which of the operator's inputs is misread."""
        assert self.op is not None
        return self.op.inputs.index(self.written_index)


class _Chain:
    """Operators to run on a tensor as soon as it is computed."""

    def __init__(self, subgraph: Subgraph, start: int) -> None:
        self.subgraph, self.start, self.end = subgraph, start, start
        self.operators: list[Operator] = []

    def then(self, kind: str, constant: float | None = None, like: Tensor | None = None) -> _Chain:
        inputs = [self.end]
        if constant is not None:
            inputs.append(add_constant(self.subgraph, np.array(constant, np.float32)))
        result = replace(like or self.subgraph.tensors[self.start], data=None, is_variable=False)
        self.end = self.subgraph.add_tensor(result)
        self.operators.append(Operator(kind, inputs, [self.end]))
        return self

    def insert(self) -> int:
        operators = self.subgraph.operators
        after = next((n + 1 for n, op in enumerate(operators) if self.start in op.outputs), 0)
        operators[after:after] = self.operators
        return self.end

    def replace_everywhere(self) -> None:
        for indices in (self.subgraph.outputs, *(op.inputs for op in self.subgraph.operators)):
            indices[:] = [self.end if i == self.start else i for i in indices]
        self.insert()


def find_sites(model: Graph, shadow: Graph) -> list[Site]:
    """Every quantization of the main subgraph, in the order in which it is met."""
    main = model.main
    float_ops = {op.sources: op for op in shadow.main.operators}
    sites: list[Site] = []
    for index in main.inputs:
        sites += _activation(main, None, index)
    constants = defaultdict(list)
    for site in weight_sites(model):
        assert site.tensor_index is not None
        if not np.array_equal(site.values, real_data(shadow.main.tensors[site.tensor_index])):
            constants[site.op].append(site)
    for op in main.operators:
        sites += constants[op]
        if op.kind == LSTM:
            sites += _lstm(main, op, float_ops[op.sources])
        elif op.kind in _COPIES:
            sites += _misreadings(main, op)
        else:
            is_entrance = op.kind == "QUANTIZE" and _is_float_input(main, op.inputs[0])
            for index in op.outputs:
                sites += _activation(main, None if is_entrance else op, index)
    return sites


def _is_float_input(main: Subgraph, index: int) -> bool:
    return index in main.inputs and main.tensors[index].dtype == "float32"


def _activation(main: Subgraph, op: Operator | None, index: int) -> Iterator[Site]:
    tensor = main.tensors[index]
    if (grid := grid_of(tensor)) and tensor.itemsize <= 2 and tensor.size:
        yield Activation(op, index, "output" if op else "input", None, grid, tensor)


def weight_sites(model: Graph) -> Iterator[Constant]:
    """Each constant once, at the first operator that uses it."""
    main, seen = model.main, set()
    for op in main.operators:
        biases = _BIAS_OPERANDS.get(op.kind, {})
        for position, tensor in real_constants(main, op).items():
            if (index := op.inputs[position]) in seen:
                continue
            seen.add(index)
            role, gate = ("bias" if position in biases else "weights"), None
            if op.kind == LSTM and position in _LSTM_ROLES:
                role, gate = _LSTM_ROLES[position]
            if position in biases and not _has_layer_norm(op):
                tensor = _as_added(tensor, *(main.tensors[op.inputs[n]] for n in biases[position]))
            yield Constant(op, index, role, gate, real_data(tensor), _steps_of(tensor))


def _as_added(bias: Tensor, source: Tensor, weights: Tensor) -> Tensor:
    """Kernels ignore the scale that a bias declares."""
    if not (is_quantized(bias) and source.scale and weights.quantization):
        return bias
    scales = source.scale * weights.quantization.scales
    return replace(bias, quantization=Quantization.of(scales, axis=len(bias.shape) - 1))


def _has_layer_norm(op: Operator) -> bool:
    return op.kind == LSTM and any(i != ABSENT for i in op.inputs[operand.LAYER_NORMS[0] :])


def _steps_of(tensor: Tensor) -> Array:
    """The scale of each of a constant's values; 0 if they are floats."""
    if tensor.quantization is None or tensor.dtype == "float32":
        return np.zeros(tensor.shape, np.float32)
    unbiased = replace(tensor.quantization, zero_points=0 * tensor.quantization.zero_points)
    return unbiased.dequantize(np.ones(tensor.shape, np.int8))


def _lstm(main: Subgraph, op: Operator, float_op: Operator) -> Iterator[Site]:
    hidden, cell = op.inputs[operand.HIDDEN_STATE], op.inputs[operand.CELL_STATE]
    if grid := cell_grid(main, op, float_op.options.get("cell_clip", 0.0)):
        yield Inner(op, cell, "cell_state", None, grid)
    if grid := grid_of(main.tensors[hidden]):
        yield Inner(op, hidden, "hidden_state", None, grid)
        if not _has_layer_norm(op):
            for gate, weights in zip(operand.GATES, operand.INPUT_WEIGHTS, strict=True):
                if op.inputs[weights] != ABSENT:
                    yield Inner(op, None, f"{gate}_gate", gate, GATE_GRID)
        yield from _misreading(main, op, hidden)


def _misreadings(main: Subgraph, op: Operator) -> Iterator[Site]:
    # The uint8 concatenation is the one copy that rescales.
    if op.kind != "CONCATENATION" or main.tensors[op.outputs[0]].dtype != "uint8":
        for index in dict.fromkeys(op.inputs):
            if index != ABSENT:
                yield from _misreading(main, op, index)


def _misreading(main: Subgraph, op: Operator, index: int) -> Iterator[Site]:
    written, read = main.tensors[index], main.tensors[op.outputs[0]]
    if written.dtype == read.dtype and grid_of(written) and grid_of(read) and differ(written, read):
        yield Misreading(op, op.outputs[0], "output", None, index, written, read)


def differ(a: Tensor, b: Tensor) -> bool:
    """Whether one raw value means different things in the two."""
    return a.zero_point != b.zero_point or not math.isclose(a.scale, b.scale, rel_tol=1e-5)
