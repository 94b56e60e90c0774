"""Runtimes read a bias as a flat list, so its shape must change no result of the tools."""

import numpy as np
import pytest

from luci_py import Interpreter
from luci_py.formats import read_model, write_model
from luci_py.graph import Quantization
from tests.support.examples import luci, luci_json
from tests.support.making import const, model, op, tensor

pytestmark = [
    pytest.mark.parametrize("shape", [(1, 4), (4, 1), (2, 2), (1, 1, 1, 4)], ids=str),
    pytest.mark.parametrize("kind", ["FULLY_CONNECTED", "CONV_2D"]),
]


def save_float_layer(folder, kind, bias_shape):
    """Its channels have very unlike scales. Returns the file, the samples and the true outputs."""
    rng = np.random.default_rng(0)
    weights = rng.standard_normal((4, 8)) * [[1], [0.1], [0.5], [0.02]]
    bias, x = np.array([1, -2, 3, -1.5]), rng.standard_normal((64, 8))
    ones, strides = ((1, 1), {"stride_h": 1, "stride_w": 1}) if kind == "CONV_2D" else ((), {})
    constants = weights.reshape(4, *ones, 8), bias.reshape(bias_shape)
    operands = [tensor([1, *ones, 8]), *(const(c, "float32") for c in constants)]
    path = folder / "float.tflite"
    path.write_bytes(model(op(kind, operands, [tensor([1, *ones, 4])], **strides)))
    samples = x.reshape(64, 1, *ones, 8).astype(np.float32)
    np.save(folder / "x.npy", samples)
    return path, samples, x @ weights.T + bias


def largest_error(path, samples, wanted):
    got = Interpreter(path).run_many(samples, dequantize=True)
    return np.abs(got.reshape(wanted.shape) - wanted).max()


def test_quantize(tmp_path, kind, shape):
    twin, samples, wanted = save_float_layer(tmp_path, kind, shape)
    luci("quantize", twin, "--data", tmp_path / "x.npy", "-o", tmp_path / "int8.tflite")
    assert largest_error(tmp_path / "int8.tflite", samples, wanted) < 0.2


def test_a_wrong_bias_is_found_and_mended(tmp_path, kind, shape):
    data = "--data", tmp_path / "x.npy"
    sick, mended = tmp_path / "sick.tflite", tmp_path / "mended.tflite"
    luci("quantize", save_float_layer(tmp_path, kind, (4,))[0], *data, "-o", sick)
    twin, samples, wanted = save_float_layer(tmp_path, kind, shape)
    graph = read_model(sick)
    [layer] = (o for o in graph.main.operators if o.kind == kind)
    bias = graph.main.tensors[layer.inputs[2]]
    bias.shape, bias.data = shape, -bias.data.reshape(shape)
    bias.quantization = Quantization.of(bias.scale)
    write_model(graph, sick)
    assert largest_error(sick, samples, wanted) > 2
    report = luci_json("validate", sick, "--float", twin, *data, status=1)
    assert report["findings"][0]["tensor_role"] == "bias"
    luci("repair", sick, "--float", twin, *data, "-o", mended)
    assert largest_error(mended, samples, wanted) < 0.2
