"""An integer model whose scales can be edited, and which keeps them consistent."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from luci_py.evaluation.levels import LEAST_SPAN, quantization_for
from luci_py.evaluation.operators.products import (
    WeightedSum,
    integer_products,
    is_symmetric,
    products,
    products_by,
)
from luci_py.evaluation.operators.support import state_tensor
from luci_py.graph import ABSENT, Array, Operator, Quantization, Subgraph
from luci_py.graph.editor import Editor
from luci_py.graph.resolved import ResolvedGraph
from luci_py.graph.values import real_data
from luci_py.quantize.calibration.statistics import Statistics
from luci_py.quantize.integer.rounding import LARGEST_WEIGHT, round_together
from luci_py.quantize.integer.scale_groups import ScaleGroup, find_groups

CELL_EXPONENTS = range(-15, -8)
"""Every runtime computes an LSTM rightly if its cell has the scale 2^e, with e among these."""
_SCALE_RANGE = float(np.finfo(np.float32).smallest_subnormal), float(np.finfo(np.float32).max)
_LARGEST_BIAS = {"int32": 2.0**30, "int64": 2.0**38}
"""The largest raw bias that leaves the accumulator room for the products."""


def cell_exponent(magnitude: float) -> int:
    """The exponent of the finest cell scale that holds `magnitude`, or of the coarsest allowed."""
    wanted = math.ceil(math.log2(max(magnitude, 1.0))) - 15
    return min(wanted, CELL_EXPONENTS[-1])


def _unshare_biases(main: Subgraph, float_values: dict[int, Array]) -> None:
    """A bias has the scale of its own operator's input, so each use needs its own tensor."""
    taken: set[int] = set()
    for op in main.operators:
        biases = {product.bias for product in products(main, op)} - {ABSENT}
        for position, index in enumerate(op.inputs):
            if index in biases and index in taken:
                op.inputs[position] = Editor(main).tensor(replace(main.tensors[index]))
                float_values[op.inputs[position]] = float_values[index]
            taken.add(index)


@dataclass(frozen=True, eq=False)
class IntegerModel:
    """An integer graph, with what is needed to quantize any part of it again.

    Its tensors have the same indices as in the float graph that `statistics` describes. The `set_`
    methods edit it in place and return it, so call them on a `copy` to try a change.
    """

    graph: ResolvedGraph
    statistics: Statistics
    float_values: Mapping[int, Array]
    """The float model's constants, by tensor index."""
    biases: dict[int, Array]
    """The real values of the biases, with any corrections."""
    groups: Mapping[int, ScaleGroup]
    products: tuple[WeightedSum, ...]
    by_weights: Mapping[int, list[WeightedSum]]
    """For each tensor of weights, the products that use it."""
    by_source: Mapping[int, list[WeightedSum]]
    """For each activation, the products that multiply it."""

    @classmethod
    def of(
        cls,
        graph: ResolvedGraph,
        statistics: Statistics,
        float_values: dict[int, Array],
        ties: Iterable[tuple[int, int]],
    ) -> IntegerModel:
        """Take over `graph`, whose tensors have their integer types."""
        main = graph.main
        _unshare_biases(main, float_values)
        found = tuple(product for op in main.operators for product in integer_products(main, op))
        biases = {p.bias: real_data(main.tensors[p.bias]) for p in found if p.bias != ABSENT}
        by_weights = products_by(found, lambda product: product.weights)
        by_source = products_by(found, lambda product: [product.source])
        return cls(
            graph,
            statistics,
            float_values,
            biases,
            find_groups(main, ties),
            found,
            by_weights,
            by_source,
        )

    @property
    def free_groups(self) -> list[ScaleGroup]:
        """The groups whose range can be chosen."""
        return [group for group in dict.fromkeys(self.groups.values()) if not group.is_fixed]

    @property
    def cells(self) -> dict[int, list[Operator]]:
        """The LSTM cell states whose scale can be chosen, each with the layers that use it."""
        outputs = {product.output for product in self.products}
        found: dict[int, list[Operator]] = {}
        for op in self.graph.main.operators:
            if (
                not outputs.isdisjoint(op.outputs)
                and (cell := state_tensor(op, "cell_state")) is not None
            ):
                found.setdefault(cell, []).append(op)
        return found

    def copy(self) -> IntegerModel:
        """A copy that can be edited without changing this model."""
        return replace(self, graph=self.graph.copy(), biases={**self.biases})

    def set_range(self, group: ScaleGroup, low: float, high: float) -> IntegerModel:
        """Make the group's tensors span that range."""
        dtype = self.graph.main.tensors[group.members[0]].dtype
        return self.set_quantization(group, quantization_for(low, high, dtype))

    def set_quantization(self, group: ScaleGroup, quantization: Quantization) -> IntegerModel:
        """Set the scale and zero point of a group, and requantize its constants and biases."""
        for index in group.members:
            tensor = self.graph.main.tensors[index]
            tensor.quantization = quantization
            if tensor.data is not None and index in self.float_values:
                tensor.data = quantization.quantize(self.float_values[index], tensor.dtype)
            for product in self.by_source.get(index, ()):
                self.set_bias(product)
        return self

    def set_cell(self, cell: int, exponent: int, clip: float | None = None) -> IntegerModel:
        """Give the cell state with that index the scale 2^exponent."""
        self.graph.main.tensors[cell].quantization = Quantization.of(2.0**exponent)
        if clip is not None:
            for op in self.cells[cell]:
                op.options["cell_clip"] = clip
        return self

    def set_bias(self, product: WeightedSum, values: Array | None = None) -> IntegerModel:
        """Quantize the bias at the scale that the kernel assumes."""
        if product.bias == ABSENT:
            return self
        if values is not None:
            self.biases[product.bias] = values
        tensors = self.graph.main.tensors
        bias, weights = tensors[product.bias], tensors[product.weights[0]].quantization
        assert weights is not None
        # A GRU's recurrent bias is for the last rows only.
        scales = tensors[product.source].scale * weights.scales[-bias.size :].astype(np.float64)
        bias.quantization = Quantization.of(np.clip(scales, *_SCALE_RANGE))
        bias.data = bias.quantization.quantize(self.biases[product.bias], bias.dtype)
        return self

    def set_weights(self, index: int, limit: float = math.inf) -> IntegerModel:
        """Round the float weights to the nearest, with their magnitude clipped to `limit`."""
        users = self.by_weights[index]
        tensors, values, axis = self.graph.main.tensors, self.float_values[index], users[0].axis
        others = tuple(n for n in range(values.ndim) if n != axis)
        magnitude = np.minimum(np.abs(values).max(axis=others), limit).reshape(-1)
        scales = np.maximum(magnitude, max(1e-4 * magnitude.max(), LEAST_SPAN)) / LARGEST_WEIGHT
        for user in users:
            if user.bias != ABSENT and index == user.weights[0]:
                room = _LARGEST_BIAS.get(tensors[user.bias].dtype, _LARGEST_BIAS["int64"])
                least = (
                    np.abs(self.float_values[user.bias]).ravel() / tensors[user.source].scale / room
                )
                least = least.max(keepdims=True) if axis is None else least
                scales[-least.size :] = np.maximum(scales[-least.size :], least)
        tensors[index].quantization = Quantization.of(scales, 0, axis or 0)
        self.set_values(index, values)
        for user in users:
            self.set_bias(user, self.float_values.get(user.bias))
        return self

    def take_weights(self, other: IntegerModel) -> None:
        """Take the rounded weights and the corrected biases of the same model in other types."""
        tensors = self.graph.main.tensors
        for index, users in self.by_weights.items():
            theirs = other.graph.main.tensors[index]
            tensors[index].quantization, tensors[index].data = theirs.quantization, theirs.data
            for user, their_user in zip(users, other.by_weights[index], strict=True):
                if index == user.weights[0]:
                    self.set_bias(user, other.biases.get(their_user.bias))
            biases = (tensors[user.bias] for user in users if user.bias != ABSENT)
            # A bias of 32 bits may need coarser weights than one of 64.
            if any(
                b.data is not None and abs(b.data / _LARGEST_BIAS[b.dtype]).max() > 1
                for b in biases
            ):
                self.set_weights(index)

    def set_values(self, index: int, values: Array) -> None:
        """Round weights to the scales that they have."""
        tensor = self.graph.main.tensors[index]
        assert tensor.quantization is not None
        tensor.data = np.maximum(tensor.quantization.quantize(values, "int8"), -LARGEST_WEIGHT)

    def compensate(self, product: WeightedSum) -> IntegerModel:
        """Round the product's weights again, so that their errors cancel, and correct its bias."""
        tensors = self.graph.main.tensors
        if any(
            len(self.by_weights[i]) > 1 or not is_symmetric(tensors[i]) for i in product.weights
        ):
            return self
        shift = None
        if product.output in self.statistics.moments:
            shift = self._round_together(product)
        elif product.output in self.statistics.means:
            shift = self._mean_error(product)
        if shift is None or product.bias == ABSENT:
            return self
        bias = self.float_values[product.bias]
        return self.set_bias(product, bias + shift.reshape(bias.shape))

    def _round_together(self, product: WeightedSum) -> Array:
        """Round the weights by least squares, and return what to add to the bias."""
        weights = [self.graph.main.tensors[index] for index in product.weights]
        float_values = [self.float_values[index] for index in product.weights]
        steps = [
            np.broadcast_to(w.quantization.scales[:, None], w.shape)
            for w in weights
            if w.quantization
        ]
        moments = self.statistics.moments[product.output]
        if product.bias == ABSENT:
            moments = moments[:-1, :-1]
        raw, shift = round_together(
            np.hstack(float_values), np.hstack(steps).astype(np.float64), moments
        )
        parts = np.hsplit(raw.astype(np.int8), [float_values[0].shape[1]])
        for tensor, part in zip(weights, parts, strict=False):
            tensor.data = np.ascontiguousarray(part)
        return shift

    def _mean_error(self, product: WeightedSum) -> Array | None:
        """The mean error that rounding gives each channel of a convolution; None if grouped."""
        [index], means = product.weights, self.statistics.means[product.output]
        lost = (self.float_values[index] - real_data(self.graph.main.tensors[index])).sum(
            axis=(1, 2)
        )
        if product.axis:
            return np.asarray(lost[0] * np.repeat(means, lost.shape[1] // len(means)))
        return lost @ means if lost.shape[1] == len(means) else None
