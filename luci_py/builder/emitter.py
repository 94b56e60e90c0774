"""Appends standard operators, whose shapes the compiler infers as they come."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from luci_py.builder.arguments import reals, require
from luci_py.builder.wiring import Wiring
from luci_py.compiler import resolve
from luci_py.graph import ABSENT, Array, Graph, Operator, Quantization, Subgraph, Tensor
from luci_py.ops.registry import find_operator

Primitive: TypeAlias = Callable[..., "Tensor | list[Tensor]"]
"""Takes the emitter, the node's inputs and, by keyword, its parameters."""

P = TypeVar("P", bound=Primitive)

PRIMITIVES: dict[str, Primitive] = {}

# The range that an operator's quantized output must have.
_FIXED_RANGES = {
    **dict.fromkeys(["SOFTMAX", "LOGISTIC"], (0, 1)),
    **dict.fromkeys(["TANH", "L2_NORMALIZATION"], (-1, 1)),
}
_OUTGROWING = """ADD ADD_N SUB MUL DIV SQUARED_DIFFERENCE CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV
    FULLY_CONNECTED BATCH_MATMUL SVDF SUM CUMSUM REDUCE_PROD EXP LOG RSQRT ABS QUANTIZE"""
"""Their outputs would saturate in the input's range, so a quantized one must be told its own."""


def primitive(name: str) -> Callable[[P], P]:
    """Make the decorated function the node type of that name."""

    def register(function: P) -> P:
        PRIMITIVES[name] = function
        return function

    return register


def integers(values: Any) -> Tensor:
    """A constant of sizes or axes."""
    data = np.array(values, np.int32)
    return Tensor("", "int32", data.shape, data=data)


def span(tensor: Tensor) -> Array:
    """The least and the most that it can hold; zeros if it is not quantized."""
    if tensor.quantization is None:
        return np.zeros(2)
    bounds = np.iinfo(tensor.dtype)
    return np.array([(end - tensor.zero_point) * tensor.scale for end in (bounds.min, bounds.max)])


def covering(values: Any, like: Tensor) -> Quantization | None:
    """A quantization for the type of `like` that reaches those values, if `like` has one."""
    if like.quantization is None:
        return None
    low, high, bounds = np.min(values, initial=0), np.max(values, initial=0), np.iinfo(like.dtype)
    if bounds.bits > 8:
        return Quantization.of(max(-low, high) / bounds.max or 1)
    scale = (high - low) / 255 or 1
    return Quantization.of(scale, round(bounds.min - low / scale))


def constant(values: Any, like: Tensor, name: str = "a constant") -> Tensor:
    """Real numbers in the type of `like`."""
    data = reals(name, values)
    quantization = covering(data, like)
    data = quantization.quantize(data, like.dtype) if quantization else np.array(values, like.dtype)
    return Tensor("", like.dtype, data.shape, quantization, data)


def _output_quantization(kind: str, source: Tensor | None, dtype: str) -> Quantization | None:
    if kind != "QUANTIZE" and not (source and source.quantization and source.dtype == dtype):
        return None
    require(
        kind not in _OUTGROWING.split(),
        f"the output of {kind} needs a range; give the node quantization=(scale, zero_point)",
    )
    bounds = np.iinfo(dtype)
    if kind == "LOG_SOFTMAX":
        return Quantization.of(1 / 16, bounds.max)
    if kind not in _FIXED_RANGES:
        return source.quantization if source else None
    low, high = _FIXED_RANGES[kind]
    if bounds.bits > 8:
        return Quantization.of(2.0**-15)
    return Quantization.of((high - low) / 256, bounds.min - 128 * low)


def typed_input(kind: str, inputs: Sequence[Tensor | None]) -> Tensor | None:
    """The input whose type a standard operator's output usually has."""
    entry = find_operator(kind)
    position = entry.typed_input if entry else 0
    return inputs[position] if position < len(inputs) else None


class Emitter(Wiring):
    """One subgraph of a model. `subgraphs` is all of them, with the main one's place held."""

    def __init__(self, subgraphs: list[Subgraph]) -> None:
        super().__init__()
        self.subgraphs = subgraphs
        self.node_id = ""
        self._known: dict[Tensor, Array] = {}

    def op(
        self,
        kind: str,
        *inputs: Tensor | None,
        dtype: str | None = None,
        quantization: Quantization | None = None,
        **options: Any,
    ) -> Tensor:
        """A standard operator with one output, by default of its input's type and range."""
        output = self.output_for(kind, inputs, dtype, quantization)
        return self.append(kind, inputs, [output], options)[0]

    def output_for(
        self,
        kind: str,
        inputs: Sequence[Tensor | None],
        dtype: str | None = None,
        quantization: Quantization | None = None,
    ) -> Tensor:
        """A tensor with no shape yet."""
        source = typed_input(kind, inputs)
        dtype = dtype or (source.dtype if source else "float32")
        require(not quantization or dtype != "float32", "it has a quantization, but gives float32")
        return Tensor("", dtype, (), quantization or _output_quantization(kind, source, dtype))

    def append(
        self,
        kind: str,
        inputs: Sequence[Tensor | None],
        outputs: list[Tensor],
        options: dict[str, Any],
        intermediates: Sequence[Tensor] = (),
        **fields: Any,
    ) -> list[Tensor]:
        """Any operator. Returns `outputs`, now with their shapes."""
        self.connect(kind, inputs, outputs, options, intermediates, **fields)
        operands = [*filter(None, inputs), *outputs, *intermediates]
        for tensor in operands:
            tensor.name = tensor.name or f"{self.node_id}/{self.numbers([tensor])[0]}"
        if any(tensor.dtype == "resource" for tensor in operands):
            # A variable's shape comes from its other uses.
            trial, numbers = self.subgraph, self.numbers(outputs)
        else:
            trial = self._alone(self.subgraph.operators[-1])
            numbers = trial.operators[0].outputs
        resolved = resolve(Graph([trial, *self.subgraphs[1:]], origin=f"node {self.node_id!r}"))
        for output, number in zip(outputs, numbers, strict=True):
            found = resolved.main.tensors[number]
            output.shape = found.shape
            if found.data is not None:
                self._known[output] = found.data
        return outputs

    def _alone(self, op: Operator) -> Subgraph:
        """A subgraph of that one operator, in which operands of known value are constants."""
        used = dict.fromkeys(i for i in (*op.inputs, *op.outputs, *op.intermediates) if i != ABSENT)
        number = {ABSENT: ABSENT} | {index: n for n, index in enumerate(used)}
        originals = (self.subgraph.tensors[index] for index in used)
        tensors = [replace(t, data=self._known.get(t, t.data)) for t in originals]
        inputs, outputs, inner = (
            [number[i] for i in side] for side in (op.inputs, op.outputs, op.intermediates)
        )
        read = (n for n in dict.fromkeys(inputs) if n != ABSENT)
        fed = [n for n in read if tensors[n].data is None and not tensors[n].is_variable]
        alone = replace(op, inputs=inputs, outputs=outputs, intermediates=inner)
        return Subgraph(tensors, [alone], fed, [])

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        """Emits nothing if it has that shape."""
        return x if x.shape == tuple(shape) else self.op("RESHAPE", x, integers(shape))

    def alias(self, x: Tensor) -> Tensor:
        """The same bytes as another tensor."""
        return self.op("RESHAPE", x, integers(x.shape))

    def permute(self, x: Tensor, order: Sequence[int]) -> Tensor:
        """Emits nothing if no axis moves."""
        is_still = list(order) == list(range(len(x.shape)))
        return x if is_still else self.op("TRANSPOSE", x, integers(order))

    def pad(self, x: Tensor, margins: Sequence[Sequence[int]]) -> Tensor:
        """With real zeros."""
        return self.op("PAD", x, integers(margins)) if np.any(margins) else x

    def requantize(self, x: Tensor, wanted: Quantization | None) -> Tensor:
        """Emits nothing if it has that quantization, or none is wanted."""
        if wanted is None or (x.scale, x.zero_point) == (wanted.scales[0], wanted.zero_points[0]):
            return x
        return self.op("QUANTIZE", x, quantization=wanted)

    def unify(self, parts: Sequence[Tensor], wanted: Quantization | None) -> list[Tensor]:
        """All at one quantization; by default, one that loses none of their range."""
        if wanted is None and len({(part.scale, part.zero_point) for part in parts}) > 1:
            wanted = covering([span(part) for part in parts], parts[0])
        return [self.requantize(part, wanted) for part in parts]
