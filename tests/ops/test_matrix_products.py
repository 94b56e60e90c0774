"""TRANSPOSE_CONV, BATCH_MATMUL and SVDF against TFLite Micro."""

import numpy as np
import pytest

from luci_py.formats import read_model, serialize
from tests.support.layers import (
    random_batch_matmul,
    random_svdf,
    random_transpose_conv,
    sums_near_ties,
)
from tests.support.making import const, model, op, random_inputs, tensor
from tests.support.oracles import assert_matches, covers, run_litert, run_tflm, seeded

each_type = pytest.mark.parametrize("dtype", ["int8", "int16", "float32"])


@covers("TRANSPOSE_CONV")
@each_type
@seeded
def test_transpose_conv(seed, dtype):
    rng = np.random.default_rng(seed)
    oracle = run_litert if dtype == "float32" else run_tflm
    assert_matches(random_transpose_conv(rng, dtype), rng, oracle)


@each_type
@seeded
def test_transpose_conv_with_a_filter_given_at_run_time(seed, dtype):
    rng = np.random.default_rng(seed)
    oracle = run_litert if dtype == "float32" else run_tflm
    assert_matches(random_transpose_conv(rng, dtype, is_constant=False), rng, oracle)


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
    assert_matches(random_batch_matmul(rng, dtype), rng)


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
    assert_matches(content, random_inputs(rng, read_model(content), 20))


def _svdf(source, features, time_scale, bias, state_scale, output_scale):
    """With a rank and a memory of 1, and time weights of 1."""
    units = features.shape[0]
    state = tensor((1, units), "int16", state_scale, is_variable=True)
    time = const(np.ones((units, 1)), "int16", time_scale)
    inputs = [source, features, time, const(bias, "int32", state.scale * time.scale), state]
    return model(op("SVDF", inputs, [tensor((1, units), "int8", output_scale)], rank=1))


def test_svdf_rounds_the_first_ratio_of_scales_as_the_peer_does():
    """The bias takes away all but the last bits of 16-bit features."""
    rng = np.random.default_rng(0)
    for _ in range(4):
        source = tensor((1, 16), "int8", rng.uniform(0.5, 1))
        features = const(rng.integers(0, 128, (20000, 16)), "int8", rng.uniform(0.5, 1))
        values, scale = rng.integers(0, 128, (1, 1, 16), np.int8), rng.uniform(4, 5)
        bias = (
            features.data
            @ values.reshape(-1).astype(float)
            * -source.scale
            * features.scale
            / scale
        )
        assert_matches(_svdf(source, features, 1.0, bias, scale, scale), [values])


def test_svdf_rounds_the_second_ratio_of_scales_as_the_peer_does():
    rng = np.random.default_rng(0)
    for _ in range(4):
        time_scale, *scales = np.float32(rng.uniform(0.5, 1, 3) * [1, 1, 2**22]).tolist()
        sums = sums_near_ties(time_scale * scales[0] / scales[1])
        features = const(np.zeros((len(sums), 1)), "int8", 1.0)
        assert_matches(_svdf(tensor((1, 1), "int8", 1.0), features, time_scale, sums, *scales), rng)
