"""Random layers on the matrix core, for the desktop's tests and the devices'.

`dtype` is the activations' type. Each `random_*` maker returns the bytes of a model.
"""

import math

import numpy as np

from tests.support.making import const, model, op, random_quantization, random_values, tensor

ACTIVATIONS = ["NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1"]
_WIDTHS = [1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 96, 128, 130]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_width(rng, most=300):
    """Mostly near a multiple of some vector's width."""
    if rng.random() < 0.15:
        return int(rng.integers(1, most + 1))
    return pick(rng, [width for width in (*_WIDTHS, 256, 257) if width <= most])


def activations(rng, shape, dtype, magnitude=None):
    return tensor(shape, dtype, *random_quantization(rng, dtype, magnitude))


def operands(rng, source, shape, output_shape, axis=0, weights_dtype=None, **choices):
    """Weights of that shape, a bias or None, and an output whose range suits them.

    What `choices` leaves open is drawn: `per_channel`, `bias_dtype`, `has_bias`, `is_constant`.
    """
    dtype, channels = source.dtype, shape[axis]
    depth = math.prod(shape) // channels
    weights_dtype = weights_dtype or {"int16": "int8"}.get(dtype, dtype)
    has_bias = choices.get("has_bias", rng.random() < 0.8)
    if weights_dtype == "float32":
        weights = const(rng.standard_normal(shape) / math.sqrt(depth), dtype)
    else:
        weights = _integer_weights(rng, shape, weights_dtype, axis, choices.get("per_channel"))
    if dtype == "float32":
        _keep_symmetric(weights)
        bias, output = const(rng.standard_normal(channels), dtype), tensor(output_shape)
    else:
        spread = math.sqrt(depth) * 2.0 ** (8 * source.itemsize - 2)
        spread *= np.abs(weights.data.astype(float) - weights.zero_point).mean() + 1
        bias_dtype = "int32" if dtype != "int16" else pick(rng, ["int32", "int64"])
        values = np.clip(rng.standard_normal(channels) * spread, -(2**30), 2**30)
        magnitude, scales = 2.0 ** rng.uniform(-1, 5), weights.quantization.scales
        scales *= magnitude / (spread * source.scale * scales.mean() * 2.0 ** rng.uniform(0, 4))
        bias = const(values, choices.get("bias_dtype", bias_dtype), source.scale * scales)
        output = activations(rng, output_shape, dtype, magnitude)
    if not choices.get("is_constant", rng.random() < 0.9):
        _make_input(pick(rng, [weights, bias] if weights_dtype != "int4" else [bias]))
    return weights, bias if has_bias else None, output


def _integer_weights(rng, shape, dtype, axis, per_channel):
    if dtype == "int4":
        data = rng.integers(-8, 8, shape, np.int8)
    else:
        data = random_values(rng, shape, dtype)
    if rng.random() < 0.2:
        data = data * (rng.random(shape) < 0.1)
    per_channel = rng.random() < 0.6 if per_channel is None else per_channel
    count = shape[axis] if per_channel else 1
    largest = {"int4": 8, "int16": 32768}.get(dtype, 128)
    scales = 2.0 ** rng.uniform(-1, 1, count) / largest / math.sqrt(data.size / shape[axis])
    zero_points = rng.integers(0, 256, count) if dtype == "uint8" else 0
    weights = const(data, None, scales, zero_points, axis)
    weights.dtype = dtype
    return weights


def _keep_symmetric(weights):
    """The converter never writes -128, and LiteRT's hybrid kernels for x86 get it wrong."""
    if weights.dtype == "int8":
        np.maximum(weights.data, -127, out=weights.data)


def _make_input(operand):
    """Leave it to be given at run time, unless random values would make its sums overflow."""
    if operand.dtype not in ("int32", "int64"):
        operand.data = None


def output_size(size, taps, stride, dilation, padding):
    return -(-(size if padding == "SAME" else size - (taps - 1) * dilation) // stride)


def random_window(rng, most=12):
    """The options, the filter's size, and the sizes of the input and of the output."""
    style = pick(rng, ["1x1", "3x3", "3x3", "line", "any", "any"])
    padding = pick(rng, ["SAME", "VALID"])
    options, taps, sizes, outputs = {"padding": padding}, [], [], []
    square_stride = pick(rng, [1, 1, 2])
    for axis in "hw":
        count = {"1x1": 1, "3x3": 3}.get(style) or pick(rng, [1, 2, 3, 4, 5, 10])
        stride, dilation = square_stride, 1
        if style in ("line", "any"):
            stride, dilation = pick(rng, [1, 1, 2, 3]), pick(rng, [1, 1, 1, 2, 3])
        size = int(rng.integers(1, most + 1))
        if style == "line" and (axis == "h") == (square_stride == 1):
            count = size = 1
        size += (count - 1) * dilation if padding == "VALID" else 0
        options |= {f"stride_{axis}": stride, f"dilation_{axis}_factor": dilation}
        taps.append(count)
        sizes.append(size)
        outputs.append(output_size(size, count, stride, dilation, padding))
    return options, taps, sizes, outputs


def layer(rng, kind, source, weights, bias, output, **options):
    options.setdefault("fused_activation_function", pick(rng, ACTIVATIONS))
    return op(kind, [source, weights, bias] if bias else [source, weights], [output], **options)


def random_fully_connected(rng, dtype, **choices):
    depth, channels = random_width(rng, 700), random_width(rng)
    rows = pick(rng, [(1,), (1,), (2,), (3,), (5,), (2, 4), (17,), (3, 1, 11)])
    keeps_rank = bool(rng.integers(2))
    source = activations(rng, (*rows, depth), dtype)
    output_shape = (*(rows if keeps_rank else [math.prod(rows)]), channels)
    weights, bias, output = operands(rng, source, (channels, depth), output_shape, **choices)
    options = {"keep_num_dims": keeps_rank, **choices.get("options", {})}
    if dtype == "int16" and not bias and rng.integers(2):
        options["quantized_bias_type"] = "int32"
    return model(layer(rng, "FULLY_CONNECTED", source, weights, bias, output, **options))


def random_conv(rng, dtype, groups=None, **choices):
    is_first_layer = rng.random() < 0.25
    options, taps, sizes, outputs = random_window(rng, 24 if is_first_layer else 9)
    groups = groups or pick(rng, [1] * 8 + [2, 3])
    depth = (
        pick(rng, [1, 3, 4]) if is_first_layer else random_width(rng, 300 // math.prod(taps) + 30)
    )
    channels = groups * random_width(rng, 300 if math.prod(taps) == 1 else 70)
    batches = pick(rng, [1, 1, 1, 2])
    source = activations(rng, (batches, *sizes, groups * depth), dtype)
    weights, bias, output = operands(
        rng, source, (channels, *taps, depth), (batches, *outputs, channels), **choices
    )
    if dtype == "int16" and not bias and rng.integers(2):
        options["quantized_bias_type"] = "int32"
    return model(layer(rng, "CONV_2D", source, weights, bias, output, **options))


def random_depthwise(rng, dtype, **choices):
    options, taps, sizes, outputs = random_window(rng)
    multiplier = pick(rng, [1] * 6 + [2, 3, 8])
    depth, batches = random_width(rng, 300 // multiplier**2), pick(rng, [1, 1, 1, 2])
    channels = depth * multiplier
    source = activations(rng, (batches, *sizes, depth), dtype)
    if dtype == "int16":
        # TFLite Micro reads this operator's bias as int64, whatever its type.
        choices.setdefault("bias_dtype", "int64")
    weights, bias, output = operands(
        rng, source, (1, *taps, channels), (batches, *outputs, channels), 3, **choices
    )
    options["depth_multiplier"] = multiplier
    return model(layer(rng, "DEPTHWISE_CONV_2D", source, weights, bias, output, **options))


def random_transpose_conv(rng, dtype, **choices):
    padding = pick(rng, ["SAME", "VALID"])
    sizes, strides = rng.integers(1, 7, 2), rng.integers(1, 5, 2)
    taps = rng.integers(1, 7, 2) if rng.integers(3) else strides
    outputs = sizes * strides - rng.integers(0, strides)
    outputs += taps - 1 if padding == "VALID" else 0
    batches, depth, channels = pick(rng, [1, 1, 2]), random_width(rng, 40), random_width(rng, 20)
    source, shape = activations(rng, (batches, *sizes, depth), dtype), (batches, *outputs, channels)
    choices = {"bias_dtype": "int64" if dtype == "int16" else "int32", **choices}
    weights, bias, output = operands(
        rng, source, (channels, *taps, depth), shape, **({"is_constant": True} | choices)
    )
    inputs = [const(shape, "int32"), weights, source, *([bias] if bias else [])]
    options = {"padding": padding, "stride_h": int(strides[0]), "stride_w": int(strides[1])}
    options["fused_activation_function"] = pick(rng, ACTIVATIONS)
    return model(op("TRANSPOSE_CONV", inputs, [output], **options))


def random_batch_matmul(rng, dtype, weights_dtype=None):
    rows, depth, channels = (random_width(rng, most) for most in (20, 70, 40))
    # LiteRT's hybrid kernel is wrong with several batch axes.
    batch = rng.integers(1, 4, rng.integers(2 if weights_dtype else 4))
    own = [np.where(rng.random(len(batch)) < 0.3, 1, batch)[pick(rng, [0, 0, 1]) :] for _ in "lr"]
    adj_x, adj_y = map(bool, rng.integers(2, size=2))
    left = activations(rng, (*own[0], *((depth, rows) if adj_x else (rows, depth))), dtype)
    shape = (*own[1], *((channels, depth) if adj_y else (depth, channels)))
    right = activations(rng, shape, weights_dtype or dtype, 1 / math.sqrt(depth))
    if weights_dtype or rng.integers(2):
        right.data = random_values(rng, shape, right.dtype)
        if right.quantization and (weights_dtype or rng.integers(2)):
            right.quantization.zero_points[:] = 0
    if weights_dtype:
        _keep_symmetric(right)
    shape = (*np.broadcast_shapes(*map(tuple, own)), rows, channels)
    output = activations(rng, shape, dtype, left.scale * 2 ** (8 * left.itemsize + 1))
    options = {"adj_x": adj_x, "adj_y": adj_y}
    options["asymmetric_quantize_inputs"] = bool(weights_dtype and rng.integers(2))
    return model(op("BATCH_MATMUL", [left, right], [output], **options))


def random_svdf(rng, dtype, weights_dtype=None):
    batches, rank, memory = pick(rng, [1, 1, 3]), pick(rng, [1, 1, 2, 3]), random_width(rng, 17)
    depth, units = random_width(rng, 100), random_width(rng, 40)
    filters, source = units * rank, activations(rng, (batches, depth), dtype)
    state_dtype = dtype if dtype == "float32" else pick(rng, ["int8", "int16"])
    weights = []
    for kind, width in ((dtype, depth), (state_dtype, memory)):
        kind, shape = weights_dtype or kind, (filters, width)
        scale, _ = random_quantization(rng, kind, 1 / math.sqrt(width))
        # Small enough that the sums of 16-bit products fit 32 bits.
        values = random_values(rng, shape, kind)
        weights.append(const(values // 64 if kind == "int16" else values, scale=scale))
        if weights_dtype:
            _keep_symmetric(weights[-1])
    magnitude = source.scale * 400
    state = activations(rng, (batches, filters * memory), state_dtype, magnitude)
    state.is_variable = True
    magnitude /= 64 if state_dtype == "int16" else 1
    output = activations(rng, (batches, units), dtype, magnitude)
    bias = const(rng.standard_normal(units), "float32")
    if dtype == "int8":
        bias = const(bias.data * 1000, "int32", state.scale * weights[1].scale)
    options = {"rank": rank, "fused_activation_function": pick(rng, ACTIVATIONS)}
    options["asymmetric_quantize_inputs"] = bool(weights_dtype and rng.integers(2))
    return model(op("SVDF", [source, *weights, bias, state], [output], **options))


def sums_near_ties(multiplier):
    """Sums so close to where a result rounds up that an error of 2^-24 in `multiplier` shows."""
    ties = np.arange(90.5, 126) / multiplier
    return (ties[:, None] + np.arange(-24, 24)).astype("int32").reshape(-1)


MAKERS = {
    "FULLY_CONNECTED": random_fully_connected,
    "CONV_2D": random_conv,
    "DEPTHWISE_CONV_2D": random_depthwise,
}
