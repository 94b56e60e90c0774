"""The layers that TFLite Micro lacks: uint8, int16 weights and hybrid.

Where no peer runs one, the oracle is TFLite Micro on a twin that stands for the same numbers.
"""

import numpy as np
import pytest

from luci_py.formats import read_model, serialize
from luci_py.graph import Quantization
from luci_py.runtime.session import Session
from tests.support import layers
from tests.support.making import random_inputs
from tests.support.oracles import assert_matches, covers, run_litert, run_tflm, seeded

MAKERS = {**layers.MAKERS, "TRANSPOSE_CONV": layers.random_transpose_conv}
each_kind = pytest.mark.parametrize("kind", MAKERS)


def operands(graph):
    """The input, the weights, the bias or None, and the output."""
    (operator,) = graph.main.operators
    tensors = [graph.main.tensors[i] for i in operator.inputs]
    if operator.kind == "TRANSPOSE_CONV":
        tensors = [tensors[2], tensors[1], *tensors[3:]]
    return *[*tensors, None][:3], graph.main.tensors[operator.outputs[0]]


@pytest.mark.parametrize("kind", ["CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"])
@seeded
def test_uint8_as_litert(seed, kind):
    rng = np.random.default_rng(seed)
    content = MAKERS[kind](rng, "uint8", per_channel=False, is_constant=True, has_bias=True)
    assert_matches(content, rng, run_litert)


@pytest.mark.parametrize("kind", ["CONV_2D", "DEPTHWISE_CONV_2D"])
def test_uint8_rounds_the_product_of_scales_as_litert_does(kind):
    rng = np.random.default_rng(0)
    for _ in range(4):
        source = layers.activations(rng, (1, 100, 100, 32), "uint8")
        shape, axis = ((32, 1, 1, 32), 0) if kind == "CONV_2D" else ((1, 3, 3, 32), 3)
        choices = {"per_channel": False, "is_constant": True, "has_bias": True}
        others = layers.operands(rng, source, shape, source.shape, axis, **choices)
        options = {"stride_h": 1, "stride_w": 1, "fused_activation_function": "NONE"}
        options |= {"depth_multiplier": 1} if axis else {}
        content = layers.model(layers.layer(rng, kind, source, *others, **options))
        assert_matches(content, rng, run_litert)


@covers(*MAKERS)
@pytest.mark.parametrize("dtype", ["uint8"])
@each_kind
@seeded
def test_uint8_with_a_zero_point_for_each_channel(seed, kind, dtype):
    rng = np.random.default_rng(seed)
    graph = read_model(MAKERS[kind](rng, "int8", is_constant=True))
    source, weights, _, output = operands(graph)
    weights.data = weights.data // 2
    inputs = random_inputs(rng, graph)
    (expected,) = run_tflm(serialize(graph), inputs)

    for tensor in (source, output):
        tensor.dtype, tensor.quantization = (
            dtype,
            Quantization.of(tensor.scale, tensor.zero_point + 128),
        )
    zero_points = weights.quantization.zero_points
    zero_points[:] = rng.integers(64, 193, zero_points.size)
    shape = [-1 if axis == weights.quantization.axis else 1 for axis in range(len(weights.shape))]
    weights.dtype, weights.data = dtype, (weights.data + zero_points.reshape(shape)).astype(dtype)
    graph.format = "circle"
    unsigned = [array.view(dtype) ^ 0x80 for array in (inputs[0], expected)]
    assert_matches(serialize(graph), unsigned[:1], lambda *_: unsigned[1:])


@each_kind
@seeded
def test_int16_weights(seed, kind):
    """The twin's weights and bias are 64 times smaller, which changes only the exponent."""
    rng = np.random.default_rng(seed)
    graph = read_model(
        MAKERS[kind](rng, "int16", is_constant=True, has_bias=True, bias_dtype="int64")
    )
    inputs = random_inputs(rng, graph)
    expected = run_tflm(serialize(graph), inputs)
    _, weights, bias, _ = operands(graph)
    weights.dtype, weights.data, bias.data = (
        "int16",
        weights.data.astype("int16") * 64,
        bias.data * 64,
    )
    weights.quantization.scales[:] /= 64
    graph.format = "circle"
    assert_matches(serialize(graph), inputs, lambda *_: expected)


@each_kind
@seeded
def test_hybrid(seed, kind):
    rng = np.random.default_rng(seed)
    choices = {"weights_dtype": "int8", "is_constant": True, "has_bias": True}
    if kind == "FULLY_CONNECTED":
        choices["options"] = {"asymmetric_quantize_inputs": bool(rng.integers(2))}
    elif kind != "CONV_2D" or rng.integers(2):
        choices["per_channel"] = True
    else:
        choices |= {"per_channel": False, "groups": 1}
    content = MAKERS[kind](rng, "float32", **choices)
    (values,) = random_inputs(rng, read_model(content), 4)
    values[1], values[2], values[3] = 0, np.abs(values[2]), values[3] + 1
    assert_matches(content, [values], run_litert, tolerance=1e-4)


@pytest.mark.parametrize("make", [layers.random_batch_matmul, layers.random_svdf])
@seeded
def test_hybrid_products(seed, make):
    rng = np.random.default_rng(seed)
    assert_matches(make(rng, "float32", "int8"), rng, run_litert, tolerance=1e-4)


@each_kind
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 3e38, 1e-44])
def test_a_wild_hybrid_input_does_not_affect_the_next(kind, value):
    rng = np.random.default_rng(0)
    graph = read_model(MAKERS[kind](rng, "float32", weights_dtype="int8", is_constant=True))
    (values,) = random_inputs(rng, graph)
    values[1], values[2] = np.where(values[1] > 0, value, 0), values[0]
    (results,) = Session.compile(graph).run_many([values], reset=False)
    np.testing.assert_array_equal(results[0], results[2])
