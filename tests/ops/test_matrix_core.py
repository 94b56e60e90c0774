"""FULLY_CONNECTED, CONV_2D and DEPTHWISE_CONV_2D against TFLite Micro."""

import numpy as np
import pytest

from luci_py import Interpreter, ModelError
from luci_py.formats import read_model, serialize
from luci_py.graph import Quantization
from tests.support.layers import (
    MAKERS,
    activations,
    layer,
    operands,
    random_conv,
    random_depthwise,
    random_fully_connected,
)
from tests.support.making import const, model, op, random_inputs, tensor
from tests.support.oracles import assert_matches, covers, seeded

each_type = pytest.mark.parametrize("dtype", ["int8", "int16", "float32"])
each_kind = pytest.mark.parametrize("kind", MAKERS)


@covers("FULLY_CONNECTED")
@each_type
@seeded
def test_fully_connected(seed, dtype):
    rng = np.random.default_rng(seed)
    assert_matches(random_fully_connected(rng, dtype), rng)


def _with_leading_axes(content, *lengths):
    graph = read_model(content)
    weights = graph.main.tensors[graph.main.operators[0].inputs[1]]
    weights.shape = (*lengths, *weights.shape)
    weights.data = np.broadcast_to(weights.data, weights.shape).copy()
    if (old := weights.quantization) is not None:
        weights.quantization = Quantization(old.scales, old.zero_points, len(lengths))
    return serialize(graph)


@each_type
@seeded
def test_fully_connected_weights_with_leading_axes(seed, dtype):
    rng = np.random.default_rng(seed)
    ones = [1] * rng.integers(1, 3)
    content = random_fully_connected(rng, dtype, is_constant=True)
    assert_matches(_with_leading_axes(content, *ones), rng)


def test_fully_connected_refuses_a_stack_of_matrices():
    content = random_fully_connected(np.random.default_rng(0), "float32", is_constant=True)
    with pytest.raises(ModelError, match="rank 2"):
        Interpreter(model_content=_with_leading_axes(content, 2))


@covers("CONV_2D")
@each_type
@seeded
def test_conv(seed, dtype):
    rng = np.random.default_rng(seed)
    assert_matches(random_conv(rng, dtype), rng)


@covers("DEPTHWISE_CONV_2D")
@each_type
@seeded
def test_depthwise(seed, dtype):
    rng = np.random.default_rng(seed)
    assert_matches(random_depthwise(rng, dtype), rng)


@each_kind
@seeded
def test_int4_weights(seed, kind):
    rng = np.random.default_rng(seed)
    per_channel = False if kind == "FULLY_CONNECTED" else None
    assert_matches(MAKERS[kind](rng, "int8", weights_dtype="int4", per_channel=per_channel), rng)


def _edited(rng, kind, edit, **choices):
    dtype = str(rng.choice(["int8", "int16"]))
    graph = read_model(MAKERS[kind](rng, dtype, has_bias=True, is_constant=True, **choices))
    layer_op = graph.main.operators[0]
    edit(graph, *(graph.main.tensors[i] for i in (*layer_op.inputs, *layer_op.outputs)))
    return graph


@each_kind
@seeded
def test_weights_and_bias_given_at_run_time(seed, kind):
    rng = np.random.default_rng(seed)
    graph = _edited(rng, kind, lambda *_: None)
    inputs = random_inputs(rng, graph, samples=1)
    for position in ([1], [2], [1, 2])[rng.integers(3)]:
        index = graph.main.operators[0].inputs[position]
        inputs.append(graph.main.tensors[index].data[None])
        graph.main.tensors[index].data = None
        graph.main.inputs.append(index)
    assert_matches(serialize(graph), inputs)


@each_kind
@seeded
def test_zero_points_that_the_specification_forbids(seed, kind):
    """Only a FULLY_CONNECTED with one scale heeds that of its weights."""
    rng = np.random.default_rng(seed)

    def edit(graph, source, weights, bias, output):
        for operand in (source, weights, output):
            operand.quantization.zero_points[:] = rng.integers(-20, 20)

    assert_matches(serialize(_edited(rng, kind, edit)), rng)


@each_kind
@seeded
def test_extreme_multipliers_and_biases(seed, kind):
    rng = np.random.default_rng(seed)

    def edit(graph, source, weights, bias, output):
        if source.dtype == "int8" and rng.integers(2):
            # Multipliers about 1, over sums that are small enough to show.
            weights.data = (weights.data // 100) * (rng.random(weights.shape) < 0.05)
            bias.data = bias.data % 64 - 32
            output.quantization.scales[:] = source.scale * weights.scale * 2 ** rng.uniform(-3, 2)
        else:
            bias.data = rng.integers(-(2**30), 2**30, bias.shape).astype(bias.dtype)
            output.quantization.scales[:] = source.scale * weights.scale * 2 ** rng.uniform(20, 34)

    assert_matches(serialize(_edited(rng, kind, edit)), rng)


@pytest.mark.parametrize("kind", ["FULLY_CONNECTED", "CONV_2D"])
@pytest.mark.parametrize("per_channel", [False, True])
def test_product_of_scales_is_rounded_as_in_the_peer(kind, per_channel):
    """Among this many 16-bit results, an error of 2^-24 in a multiplier changes dozens."""
    rng = np.random.default_rng(1)
    for _ in range(3):
        source = activations(rng, (1, 1, 2000, 4), "int16")
        shape = (32, 4) if kind == "FULLY_CONNECTED" else (32, 1, 1, 4)
        choices = {"per_channel": per_channel, "bias_dtype": "int32", "has_bias": True}
        others = operands(rng, source, shape, (1, 1, 2000, 32), is_constant=True, **choices)
        options = {"keep_num_dims": True} if len(shape) == 2 else {"stride_h": 1, "stride_w": 1}
        options["fused_activation_function"] = "NONE"
        assert_matches(model(layer(rng, kind, source, *others, **options)), rng)


@pytest.mark.parametrize(("dtype", "depth"), [("int8", 4099), ("int16", 1031)])
def test_largest_sums(dtype, depth):
    """Pairs of these products overflow 16 bits, and the int16 sums overflow 32."""
    bounds = np.iinfo(dtype)
    rows = np.array([[-128] * depth, [127] * depth, ([-128, 127] * depth)[:depth]] * 6)
    source = tensor((2, depth), dtype, 1.0, 127 if dtype == "int8" else 0)
    output = tensor((2, len(rows)), dtype, 300.0 * depth)
    content = model(op("FULLY_CONNECTED", [source, const(rows, "int8", 1.0)], [output]))
    assert_matches(content, [np.array([[[bounds.min] * depth, [bounds.max] * depth]], dtype)])
