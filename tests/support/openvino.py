"""OpenVINO as an oracle. Install it with `pip install --no-deps openvino`."""

import functools
import importlib

import numpy as np
import pytest


@functools.cache
def _core():
    return pytest.importorskip("openvino").Core()


def opset(number):
    _core()
    return importlib.import_module(f"openvino.opset{number}")


def run_openvino(network, *inputs):
    """The outputs of the node that `network` makes from a parameter for each input, in float32."""
    parameters = [opset(13).parameter(x.shape, np.float32) for x in inputs]
    model = importlib.import_module("openvino").Model(network(*parameters).outputs(), parameters)
    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    results = _core().compile_model(model, "CPU", options)([np.array(x, "f") for x in inputs])
    return [np.array(result) for result in results.values()]


def nchw(x):
    return x.transpose(0, 3, 1, 2)


def nhwc(x):
    return x.transpose(0, 2, 3, 1)
