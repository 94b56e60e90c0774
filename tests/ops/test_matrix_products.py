"""TRANSPOSE_CONV, BATCH_MATMUL and SVDF against TFLite Micro."""

import numpy as np
import pytest

from luci_py.formats import read_model, serialize
from tests.support.layers import random_batch_matmul, random_svdf, random_transpose_conv
from tests.support.making import const, model, op, random_inputs, random_values, tensor
from tests.support.oracles import assert_matches, covers, run_litert, run_tflm, seeded

each_type = pytest.mark.parametrize("dtype", ["int8", "int16", "float32"])


@covers("TRANSPOSE_CONV")
@each_type
@seeded
def test_transpose_conv(seed, dtype):
    rng = np.random.default_rng(seed)
    oracle = run_litert if dtype == "float32" else run_tflm
    assert_matches(random_transpose_conv(rng, dtype), rng, oracle, tolerance=1e-4)


@seeded
def test_transpose_conv_with_an_int16_bias_and_a_shape_given_at_run_time(seed):
    rng = np.random.default_rng(seed)
    graph = read_model(random_transpose_conv(rng, "int16", has_bias=True))
    inputs, (shape_at, _, _, bias_at) = random_inputs(rng, graph, 1), graph.main.operators[0].inputs
    shape, bias = graph.main.tensors[shape_at], graph.main.tensors[bias_at]
    narrow = bias.data.astype("int16")
    bias.data = narrow.astype("int64")
    expected = run_tflm(serialize(graph), inputs)
    bias.dtype, bias.data = "int16", narrow
    inputs.append(shape.data[None])
    shape.data = None
    graph.main.inputs.append(shape_at)
    assert_matches(serialize(graph), inputs, lambda *_: expected)


@covers("BATCH_MATMUL")
@each_type
@seeded
def test_batch_matmul(seed, dtype):
    rng = np.random.default_rng(seed)
    assert_matches(random_batch_matmul(rng, dtype), rng, tolerance=1e-4)


def test_batch_matmul_rounds_the_product_of_scales_as_the_peer_does():
    """Sums of millions make an error of 2^-24 in the multiplier show in a few of these results."""
    rng = np.random.default_rng(0)
    for _ in range(4):
        left, right = (tensor(s, "int8", rng.uniform(0.5, 1)) for s in ((1000, 64), (1000, 64)))
        output = tensor((1000, 1000), "int8", rng.uniform(300, 600))
        assert_matches(model(op("BATCH_MATMUL", [left, right], [output], adj_y=True)), rng)


@covers("SVDF")
@pytest.mark.parametrize("dtype", ["int8", "float32"])
@seeded
def test_svdf(seed, dtype):
    rng = np.random.default_rng(seed)
    content = random_svdf(rng, dtype)
    assert_matches(content, random_inputs(rng, read_model(content), 20), tolerance=1e-4)


def test_svdf_rounds_its_ratios_of_scales_as_the_peer_does():
    """One feature in a few thousand is off by one if a ratio is, and the output is that feature."""
    rng = np.random.default_rng(0)
    for _ in range(4):
        source = tensor((500, 64), "int8", rng.uniform(0.5, 1))
        features = const(random_values(rng, (500, 64), "int8"), scale=rng.uniform(0.5, 1))
        state = tensor((500, 500), "int8", rng.uniform(300, 600), is_variable=True)
        time = const(np.ones((500, 1)), "int8", 1.0)
        bias = const(np.zeros(500), "int32", state.scale)
        output = tensor((500, 500), "int8", state.scale)
        assert_matches(
            model(op("SVDF", [source, features, time, bias, state], [output], rank=1)), rng
        )
