"""Whole quantized networks, where fusion, pruning and the sharing of memory meet."""

import numpy as np
import pytest

from tests.support.layers import pick
from tests.support.making import const, like, model, op, tensor
from tests.support.oracles import assert_matches, seeded


class Network:
    """Each public method adds an operator that reads `x`, and returns its output."""

    def __init__(self, rng, dtype):
        self.rng, self.dtype, self.ops = rng, dtype, []
        self.values = [self._fresh((pick(rng, (1, 1, 2)), *rng.integers(1, 9, 2), self._depth()))]

    def _depth(self):
        return pick(self.rng, (1, 3, 4, 8, 16, 20))

    def _fresh(self, shape):
        if self.dtype == "int16":
            return tensor(shape, "int16", self.rng.uniform(2e-4, 4e-4))
        zero_point = pick(self.rng, (-128, -20, 0, 9))
        return tensor(shape, "int8", self.rng.uniform(0.03, 0.06), zero_point)

    def _add(self, kind, inputs, output, **options):
        self.ops.append(op(kind, inputs, [output], **options))
        return output

    def _window(self, x, taps):
        stride = pick(self.rng, (1, 1, 2))
        is_valid = min(x.shape[1:3]) >= taps and self.rng.random() < 0.5
        size = [-(-(n - (taps - 1) * is_valid) // stride) for n in x.shape[1:3]]
        padding = "VALID" if is_valid else "SAME"
        return size, {"padding": padding, "stride_w": stride, "stride_h": stride}

    def _layer(self, kind, x, shape, axis, output_shape, **options):
        rng, channels = self.rng, shape[axis]
        weights = rng.integers(-127, 128, shape)
        weights.swapaxes(0, axis)[rng.random(channels) < pick(rng, (0, 0.6))] = 0
        scales = rng.uniform(0.5, 1, channels) / 80 / np.sqrt(weights.size / channels)
        bias_type = "int32" if self.dtype == "int8" else "int64"
        bias = const(rng.normal(size=channels) / scales / x.scale, bias_type, scales * x.scale)
        options["fused_activation_function"] = pick(rng, ("NONE", "NONE", "RELU", "RELU6"))
        operands = [x, const(weights, "int8", scales, axis=axis), bias]
        return self._add(kind, operands, self._fresh(output_shape), **options)

    def conv(self, x):
        taps, channels = pick(self.rng, (1, 1, 2, 3)), self._depth()
        size, options = self._window(x, taps)
        shape = (channels, taps, taps, x.shape[3])
        return self._layer("CONV_2D", x, shape, 0, (x.shape[0], *size, channels), **options)

    def depthwise(self, x):
        taps, multiplier = pick(self.rng, (1, 3)), pick(self.rng, (1, 1, 1, 2))
        (size, options), channels = self._window(x, taps), x.shape[3] * multiplier
        shapes = (1, taps, taps, channels), 3, (x.shape[0], *size, channels)
        return self._layer("DEPTHWISE_CONV_2D", x, *shapes, depth_multiplier=multiplier, **options)

    def dense(self, x):
        channels = self._depth()
        shapes = (channels, x.shape[3]), 0, (*x.shape[:3], channels)
        return self._layer("FULLY_CONNECTED", x, *shapes, keep_num_dims=True)

    def pool(self, x):
        size, options = self._window(x, 2)
        kind = pick(self.rng, ("MAX_POOL_2D", "AVERAGE_POOL_2D"))
        output = like(x, (x.shape[0], *size, x.shape[3]))
        return self._add(kind, [x], output, filter_width=2, filter_height=2, **options)

    def relu(self, x):
        return self._add(pick(self.rng, ("RELU", "RELU6")), [x], like(x, x.shape))

    def pad(self, x):
        margins = self.rng.integers(0, 2, (4, 2)) * [[0], [1], [1], [self.rng.random() < 0.2]]
        output = like(x, x.shape + margins.sum(1))
        return self._add("PAD", [x, const(margins, "int32")], output)

    def cut(self, x):
        begin, size, axis = [0] * 4, list(x.shape), pick(self.rng, (1, 1, 3))
        size[axis] = self.rng.integers(1, size[axis] + 1)
        begin[axis] = pick(self.rng, (0, x.shape[axis] - size[axis]))
        operands = [x, const(begin, "int32"), const(size, "int32")]
        return self._add("SLICE", operands, like(x, size))

    def flatten(self, x):
        shape = (x.shape[0], x.shape[1], 1, x.shape[2] * x.shape[3])
        return self._add("RESHAPE", [x, const(shape, "int32")], like(x, shape))

    def binary(self, x):
        other = pick(self.rng, [v for v in self.values if v.shape == x.shape])
        return self._add(pick(self.rng, ("ADD", "SUB", "MUL")), [x, other], self._fresh(x.shape))

    def join(self, x):
        axis = pick(self.rng, (1, 1, 3))
        rest = np.delete(x.shape, axis).tolist()
        other = pick(self.rng, [v for v in self.values if [*np.delete(v.shape, axis)] == rest])
        parts = [x, self._add("QUANTIZE", [other], like(x, other.shape))]
        shape = np.insert(rest, axis, x.shape[axis] + other.shape[axis])
        parts = parts[:: pick(self.rng, (1, -1))]
        return self._add("CONCATENATION", parts, like(x, shape), axis=axis)


def random_network(rng, dtype):
    net = Network(rng, dtype)
    makers = [name for name in vars(Network) if not name.startswith("_")]
    for _ in range(rng.integers(3, 14)):
        x = net.values[-min(rng.geometric(0.75), len(net.values))]
        net.values.append(getattr(net, makers[rng.integers(len(makers))])(x))
    read = {t for _, inputs, *_ in net.ops for t in inputs}
    return model(*net.ops, outputs=[v for v in net.values if v not in read])


@pytest.mark.parametrize("keep_inputs", [True, False])
@pytest.mark.parametrize("dtype", ["int8", "int16"])
@seeded
def test_random_networks(seed, dtype, keep_inputs):
    rng = np.random.default_rng([seed, keep_inputs])
    assert_matches(random_network(rng, dtype), rng, keep_inputs=keep_inputs)
