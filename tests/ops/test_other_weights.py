"""The layers that TFLite Micro lacks: uint8, int16 weights and hybrid.

Where no peer runs one, the oracle is TFLite Micro on a twin that stands for the same numbers.
"""

import numpy as np
import pytest

from luci_py.formats import read_model, serialize
from luci_py.graph import Quantization
from luci_py.runtime.session import Session
from tests.support import layers
from tests.support.making import const, model, op, random_inputs, tensor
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
        scales = np.float32(rng.uniform(0.5, 1, 3) * [1, 1, 2**22]).tolist()
        sums = layers.sums_near_ties(scales[0] * scales[1] / scales[2])
        shape = (len(sums), 1, 1, 1) if kind == "CONV_2D" else (1, 1, 1, len(sums))
        inputs = [
            tensor((1, 1, 1, 1), "uint8", scales[0]),
            const(np.zeros(shape), "uint8", scales[1]),
        ]
        inputs.append(const(sums, "int32", scales[0] * scales[1]))
        output = tensor((1, 1, 1, len(sums)), "uint8", scales[2])
        content = model(op(kind, inputs, [output], stride_h=1, stride_w=1))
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

    for end in (source, output):
        end.dtype, end.quantization = dtype, Quantization.of(end.scale, end.zero_point + 128)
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
    assert_matches(content, [values], run_litert)


@pytest.mark.parametrize("make", [layers.random_batch_matmul, layers.random_svdf])
@seeded
def test_hybrid_products(seed, make):
    rng = np.random.default_rng(seed)
    assert_matches(make(rng, "float32", "int8"), rng, run_litert)


def test_hybrid_batch_matmul_with_two_batch_axes_is_right_where_litert_is_not():
    rng = np.random.default_rng(0)
    values, weights = (
        rng.standard_normal((1, 6, 4, 8), np.float32),
        rng.integers(-99, 99, (6, 8, 5)),
    )

    def product(*batch):
        right = const(weights.reshape(*batch, 8, 5), "int8", 0.01)
        content = model(
            op(
                "BATCH_MATMUL",
                [tensor((*batch, 4, 8)), right],
                [tensor((*batch, 4, 5))],
                adj_x=False,
            )
        )
        return content, [values.reshape(1, *batch, 4, 8)]

    expected = run_litert(*product(6))[0].reshape(1, 2, 3, 4, 5)
    assert_matches(*product(2, 3), lambda *_: [expected])
    assert not np.allclose(run_litert(*product(2, 3))[0], expected, atol=0.1)


@each_kind
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 3e38, 1e-44])
def test_a_wild_hybrid_input_does_not_affect_the_next(kind, value):
    rng = np.random.default_rng(0)
    graph = read_model(MAKERS[kind](rng, "float32", weights_dtype="int8", is_constant=True))
    (values,) = random_inputs(rng, graph)
    values[1], values[2] = np.where(values[1] > 0, value, 0), values[0]
    (results,) = Session.compile(graph).run_many([values], reset=False)
    np.testing.assert_array_equal(results[0], results[2])
