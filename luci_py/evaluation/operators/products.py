"""The matrix products of an operator: which tensors are their inputs, weights and biases."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from luci_py.evaluation.operators.support import integer_types, is_lstm_variant
from luci_py.graph import ABSENT, Operator, Subgraph, Tensor
from luci_py.graph.values import is_quantized
from luci_py.ops.registry import traits_of
from luci_py.ops.traits import OWN_OUTPUT


@dataclass(frozen=True)
class WeightedSum:
    """A sum of matrix products and a bias. Tensors are given by their indices.

    A dense layer is one such sum. So is each gate of an LSTM, which has two matrices.
    """

    output: int
    """The output of the operator that it is part of."""
    source: int
    """What the first of `weights` multiplies."""
    weights: tuple[int, ...]
    bias: int
    axis: int | None
    """The axis along which the weights may have scales; None if they have only one."""


def products(main: Subgraph, op: Operator) -> list[WeightedSum]:
    """The weighted sums of `op`; none unless it has an integer form and constant weights."""
    layers = traits_of(op).layers
    if not layers or not integer_types(op) or is_lstm_variant(op):
        return []
    operands = {**dict(enumerate(op.inputs)), OWN_OUTPUT: op.outputs[0]}
    found = [
        WeightedSum(
            op.outputs[0],
            operands[layer.source],
            tuple(operands[position] for position in layer.weights),
            ABSENT if layer.bias is None else operands.get(layer.bias, ABSENT),
            layer.channel_axis,
        )
        for layer in layers
    ]
    constants = (main.tensors[i] for p in found for i in (*p.weights, p.bias) if i != ABSENT)
    return found if all(tensor.data is not None for tensor in constants) else []


def integer_products(main: Subgraph, op: Operator) -> list[WeightedSum]:
    """Those of its `products` that multiply integers by int8 weights. A hybrid layer has none."""
    return [
        product
        for product in products(main, op)
        if is_quantized(main.tensors[product.source])
        and all(main.tensors[i].dtype == "int8" for i in product.weights)
    ]


def products_by(
    found: Iterable[WeightedSum], keys: Callable[[WeightedSum], Iterable[int]]
) -> dict[int, list[WeightedSum]]:
    """A table in which each product is listed under each of its `keys`."""
    index: dict[int, list[WeightedSum]] = {}
    for product in found:
        for key in keys(product):
            index.setdefault(key, []).append(product)
    return index


def is_symmetric(weights: Tensor) -> bool:
    """Whether the weights are quantized, with zero points of 0."""
    return weights.quantization is not None and not weights.quantization.zero_points.any()
