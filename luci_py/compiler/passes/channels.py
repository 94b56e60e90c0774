"""Removes the channels of integer layers that are constant or that nothing reads.

Training leaves many: filters that are all zero, or that a ReLU always silences. A convolution or a
dense layer makes a set of channels, which depthwise filters, pools and reshapes carry on until
other layers mix them. What a constant channel adds to those layers goes into their bias.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from luci_py.compiler.channel_bounds import Bounds, output_bounds
from luci_py.compiler.passes import graph_pass
from luci_py.errors import LuciError
from luci_py.graph import Array, Graph, Quantization, Subgraph, Tensor
from luci_py.ops.node import Operands
from luci_py.ops.weights import channel_axis, layer_of, numbers_of
from luci_py.ops.windows import filter_window
from luci_py.plan.matrix import Matrix
from luci_py.plan.settings import Settings
from luci_py.plan.window import Window

_CHANNEL_MULTIPLE = 4
"""The tuned loops take channels in fours at least, so a smaller saving would cost time."""

_LAYERS = ("CONV_2D", "FULLY_CONNECTED", "DEPTHWISE_CONV_2D")
_CARRIERS = ("AVERAGE_POOL_2D", "MAX_POOL_2D", "RESHAPE", "SQUEEZE", "EXPAND_DIMS")


@dataclass(eq=False)
class _Channels:
    """One set of channels. The last axis of each of `tensors` holds it, once or repeatedly."""

    is_kept: Array
    tensors: list[Tensor] = field(default_factory=list)


@dataclass(eq=False)
class _Layer:
    """Its weights are [outputs, taps, inputs], or [taps, channels] if `reads` is `writes`."""

    node: Operands
    matrix: Matrix
    weights: Array
    reads: _Channels
    writes: _Channels
    is_foldable: Array
    """For each input channel, whether every tap always sees the value in `values`."""
    values: Array


@graph_pass("optimize", order=30)
def prune_channels(graph: Graph, settings: Settings) -> None:
    """Float layers are left alone, since their sums depend on the order of the terms."""
    for subgraph in graph.subgraphs:
        survey = _Survey(subgraph, settings)
        for layer in reversed(survey.layers):
            if layer.reads is not layer.writes:
                _choose_channels(layer)
        for layer in survey.layers:
            if not (layer.reads.is_kept.all() and layer.writes.is_kept.all()):
                _shrink(layer)
        for channels in survey.made:
            for tensor in channels.tensors:
                repeats = tensor.shape[-1] // channels.is_kept.size
                tensor.shape = (*tensor.shape[:-1], repeats * int(channels.is_kept.sum()))


class _Survey:
    """Follows the channels forward, with their bounds."""

    def __init__(self, subgraph: Subgraph, settings: Settings) -> None:
        self.layers: list[_Layer] = []
        self.made: list[_Channels] = []
        self._known: dict[Tensor, tuple[_Channels, Bounds]] = {}
        readers = Counter(i for op in subgraph.operators for i in op.inputs)
        readers.update(subgraph.outputs)
        for op in subgraph.operators:
            if not op.is_custom and self._follow(Operands(op, subgraph, settings)):
                readers[op.inputs[0]] -= 1
        # Any other reader needs every channel.
        for index, count in readers.items():
            if count and index >= 0 and subgraph.tensors[index] in self._known:
                self._known[subgraph.tensors[index]][0].is_kept[:] = True

    def _follow(self, node: Operands) -> bool:
        """Returns whether the operator can do without some of its input's channels."""
        if node.kind in _CARRIERS:
            return self._follow_carrier(node)
        if node.kind not in _LAYERS or node.input().dtype not in ("int8", "int16"):
            return False
        try:
            return self._follow_layer(node)
        except LuciError:
            return False  # The lowering refuses it, and says where.

    def _follow_carrier(self, node: Operands) -> bool:
        source, output = node.input(), node.output()
        if source not in self._known or output.dtype != source.dtype or not output.shape:
            return False
        channels, bounds = self._known[source]
        if output.shape[-1] % channels.is_kept.size:
            return False
        is_clamped = node.option("fused_activation_function", "NONE") != "NONE"
        if is_clamped or (source.scale, source.zero_point) != (output.scale, output.zero_point):
            bounds = Bounds.of_type(output.dtype, channels.is_kept.size)
        self._record(output, channels, bounds)
        return True

    def _follow_layer(self, node: Operands) -> bool:
        layer = layer_of(node)
        source, weights, bias = layer.source, layer.weights.data, layer.bias
        is_constant = all(
            t.data is not None and not t.is_variable for t in (layer.weights, bias) if t
        )
        if weights is None or not is_constant or layer.weights.dtype != "int8" or not source.size:
            return False
        matrix = numbers_of(node, layer)
        is_depthwise, is_dense = node.kind == "DEPTHWISE_CONV_2D", node.kind == "FULLY_CONNECTED"
        width = weights.shape[-1]
        # Groups and depth multipliers tie channels together.
        if matrix.weights_zero_point or not (is_dense or width == source.shape[-1]):
            return False
        channels, bounds = self._known.get(source) or (None, None)
        count = channels.is_kept.size if channels else 0
        is_followed = count == width if is_depthwise else count > 0 and width % count == 0
        if channels is None or bounds is None or not is_followed:
            channels, bounds = _Channels(np.ones(width, bool)), Bounds.of_type(source.dtype, width)
            count = width
        weights = weights.reshape((-1, count) if is_depthwise else (layer.channels, -1, count))
        biases = None if bias is None or bias.data is None else bias.data.reshape(-1)
        matrix = matrix._replace(weights=weights, bias=biases)
        is_padded = not is_dense and _is_padded(filter_window(node))
        values = bounds.low - matrix.input_zero_point
        is_foldable = (bounds.low == bounds.high) & ((values == 0) | (not is_padded))
        writes = channels
        if not is_depthwise:
            writes = _Channels(np.zeros(layer.channels, bool))
            self.made.append(writes)
        self.layers.append(_Layer(node, matrix, weights, channels, writes, is_foldable, values))
        self._record(layer.output, writes, output_bounds(matrix, bounds, is_padded, is_depthwise))
        return is_followed

    def _record(self, tensor: Tensor, channels: _Channels, bounds: Bounds) -> None:
        channels.tensors.append(tensor)
        self._known[tensor] = channels, bounds


def _is_padded(window: Window) -> bool:
    return any(
        a.pad or (a.output - 1) * a.stride + (a.taps - 1) * a.dilation >= a.input
        for a in (window.y, window.x)
    )


def _choose_channels(layer: _Layer) -> None:
    """All readers of the layer's output have said what they need; now it says what it needs."""
    is_kept = layer.writes.is_kept
    count = int(is_kept.sum())
    is_kept[np.flatnonzero(~is_kept)[: -count % _CHANNEL_MULTIPLE if count else 1]] = True
    layer.reads.is_kept |= layer.weights[is_kept].any((0, 1)) & ~layer.is_foldable


def _shrink(layer: _Layer) -> None:
    node, inputs, outputs = layer.node, layer.reads.is_kept, layer.writes.is_kept
    old = node.input(1)
    bias_type = f"int{layer.matrix.sum_bits}"
    bias = layer.matrix.bias
    bias = bias[outputs] if isinstance(bias, np.ndarray) else np.zeros(outputs.sum(), bias_type)
    if layer.reads is layer.writes:
        data = layer.weights.compress(inputs, 1).reshape(*old.shape[:-1], -1)
    else:
        rows = layer.weights[outputs]
        # A channel that goes is constant, or else has zero weights. This wraps as the sums do.
        bias = bias + np.einsum("otc,c->o", rows, layer.values * ~inputs).astype(bias_type)
        data = rows.compress(inputs, 2).reshape(len(rows), *old.shape[1:-1], -1)
    quantization = old.quantization
    if quantization is not None and quantization.scales.size > 1:
        scales, zero_points = quantization.scales[outputs], quantization.zero_points[outputs]
        quantization = Quantization(scales, zero_points, channel_axis(node.kind))
        if scales.size == 1:
            quantization = Quantization.of(scales)
    # Other operators may share the old tensors.
    weights = replace(old, shape=data.shape, data=data, quantization=quantization)
    biases = Tensor(f"{old.name} bias", bias_type, bias.shape, data=bias)
    node.op.inputs[1:] = map(node.subgraph.add_tensor, (weights, biases))
