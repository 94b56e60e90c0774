"""Float models and data to quantize, and TFLite Micro's view of the results."""

import numpy as np
import pytest

from luci_py.formats import read_model, serialize
from luci_py.graph import Graph, Subgraph, Tensor
from luci_py.ops.recurrent.gru_node import add_gru
from luci_py.runtime.session import Session
from tests.support.examples import MODELS, TEST_SET
from tests.support.oracles import run_tflm

KERAS3 = MODELS / "gestures_keras3_float.tflite"
SICK = MODELS / "gestures_sick_int8.tflite"
TRAIN_SET = MODELS / "gestures_train.npz"
TRAIN, TEST = dict(np.load(TRAIN_SET)), dict(np.load(TEST_SET))


def real_outputs(content, *inputs, run=run_tflm, reset=True):
    """A peer's dequantized outputs for real inputs, as [samples, values]."""
    main = read_model(content).main
    raw = [
        (t.quantization.quantize(x, t.dtype) if t.quantization else x).reshape(-1, *t.shape)
        for t, x in zip((main.tensors[i] for i in main.inputs), inputs, strict=True)
    ]
    outputs = zip((main.tensors[i] for i in main.outputs), run(content, raw, reset), strict=True)
    real = [t.quantization.dequantize(y) if t.quantization else y for t, y in outputs]
    return np.hstack([y.reshape(len(y), -1) for y in real])


def assert_exact_in_tflm(content, *inputs):
    np.testing.assert_array_equal(
        *(real_outputs(content, *inputs, run=r) for r in (run_ours, run_tflm))
    )


def run_ours(content, inputs, reset):
    return Session.compile(read_model(content)).run_many(inputs, reset=reset)


def sequence_outputs(content, x, run=run_tflm):
    """A peer's first output for `x` [samples, steps, ...], when the others are copied back."""
    main = read_model(content).main
    source, *states = (main.tensors[i] for i in main.inputs)
    result = main.tensors[main.outputs[0]]

    def raw(tensor, values):
        return tensor.quantization.quantize(values, tensor.dtype) if tensor.quantization else values

    carried, steps = [raw(t, np.zeros((len(x), *t.shape), np.float32)) for t in states], []
    for step in x.swapaxes(0, 1):
        y, *carried = run(content, [raw(source, step), *carried])
        steps.append(result.quantization.dequantize(y) if result.quantization else y)
    return np.stack(steps, axis=1)


def accuracy(content, data):
    return (real_outputs(content, data["x"]).argmax(axis=1) == data["y"]).mean()


def must_not_begin(*_):
    pytest.fail("the search began")


def sqnr(got, want):
    return 10 * np.log10(np.sum(want.astype(float) ** 2) / np.sum((got - want) ** 2))


def kinds(content):
    return {op.kind for op in read_model(content).main.operators}


def end_types(content):
    main = read_model(content).main
    return [main.tensors[i].dtype for i in (*main.inputs, *main.outputs)]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def gru_model(biases, time_major=False):
    """A float GRU over [2, 3, 4], and its weights."""
    weights = normal(3, 5, 4, seed=1) / 2, normal(3, 5, 5, seed=2) / 2, normal(biases, 5, seed=3)
    main = Subgraph([Tensor("x", "float32", (2, 3, 4))], [], [0], [])
    main.outputs.append(add_gru(main, 0, *weights, time_major=time_major))
    return serialize(Graph([main])), weights
