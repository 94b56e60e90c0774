"""Gradients through chains of layers."""

import numpy as np
import pytest

from luci_py.errors import InputError
from luci_py.rnn import GRU, LSTM, Activation, Chain, Conv1D, Dense, Gradients, LastStep
from tests.support.cells import finite_differences, gru, lstm, random_cell, sigmoid
from tests.support.making import const, model, op, tensor
from tests.support.oracles import run_litert

FUNCTIONS = {
    "RELU": lambda x: np.maximum(x, 0),
    "RELU6": lambda x: np.clip(x, 0, 6),
    "RELU_N1_TO_1": lambda x: np.clip(x, -1, 1),
    "TANH": np.tanh,
    "LOGISTIC": sigmoid,
    "SOFTMAX": lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True),
}


class Gain:
    """A layer of a user's own."""

    parameters = ("gain",)

    def __init__(self, gain):
        self.gain = gain

    def forward(self, x):
        return x * self.gain, x

    def backward(self, tape, dy):
        return Gradients(x=dy * self.gain, gain=(dy * tape).sum((0, 1)))


def convolve(x, W, b, stride, dilation, before, after):
    padded, span = np.pad(x, [(before, after), (0, 0), (0, 0)]), (W.shape[1] - 1) * dilation + 1
    windows = [padded[t : t + span : dilation] for t in range(0, len(padded) - span + 1, stride)]
    return np.einsum("tkbi,oki->tbo", windows, W) + b


def check(chain, reference, x, parameters):
    y, tape = chain.forward(x)
    np.testing.assert_allclose(y, reference(), atol=1e-5)
    dy = np.random.default_rng(9).standard_normal(y.shape)
    gradients = chain.backward(tape, dy)
    found = [gradients.x, *(gradient for _, gradient in chain.with_gradients(gradients))]
    for got, array in zip(found, [x, *parameters], strict=True):
        want = finite_differences(lambda: (reference() * dy).sum(), array)
        assert np.abs(want).max() > 1e-3
        np.testing.assert_allclose(got, want, 1e-3, 2e-5)


def test_a_chain_of_everything(platform):
    rng = np.random.default_rng(0)
    x, gain = rng.standard_normal((7, 2, 3)), rng.uniform(1, 2, 5)
    conv = [rng.standard_normal((4, 3, 3)) / 2, rng.standard_normal(4)]
    dense = [rng.standard_normal((3, 3)), rng.standard_normal(3)]
    first = [random_cell(rng, (1, 1, 4, 5), 3, 4)[name] for name in "WRb"]
    second = [random_cell(rng, (1, 1, 5, 3), 4, 4)[name] for name in "WRb"]
    head = Chain(LastStep(), Dense(*dense), Activation("SOFTMAX"))
    chain = Chain(
        Conv1D(*conv), Activation("TANH"), GRU(*first, True), Gain(gain), LSTM(*second), head
    )

    def reference():
        y = gain * gru(np.tanh(convolve(x, *conv, 1, 1, 0, 0)), np.zeros((2, 5)), *first)
        y, _ = lstm(y, np.zeros((2, 3)), 0, *second)
        return FUNCTIONS["SOFTMAX"](y[-1] @ dense[0].T + dense[1])

    check(chain, reference, x, [*conv, *first, gain, *second, *dense])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_activations(name):
    x = 5 * np.random.default_rng(1).standard_normal((9, 4))
    check(Chain(Activation(name)), lambda: FUNCTIONS[name](x), x, [])


@pytest.mark.parametrize(
    ("padding", "stride", "dilation", "pads"),
    [
        ("VALID", 2, 1, (0, 0)),
        ("SAME", 1, 2, (3, 3)),
        ("SAME", 2, 1, (1, 2)),
        ("CAUSAL", 3, 2, (6, 0)),
    ],
)
def test_convolutions(padding, stride, dilation, pads):
    rng = np.random.default_rng(2)
    x, W, b = (rng.standard_normal(shape) for shape in ((9, 2, 3), (5, 4, 3), 5))
    chain = Chain(Conv1D(W, b, stride, padding, dilation))
    check(chain, lambda: convolve(x, W, b, stride, dilation, *pads), x, [W, b])
    if padding != "CAUSAL":
        operands = [tensor((2, 1, 9, 3)), const(W[:, None], "float32"), const(b, "float32")]
        options = {"stride_h": 1, "stride_w": stride, "dilation_w_factor": dilation}
        content = model(op("CONV_2D", operands, [tensor(())], padding=padding, **options))
        [[want]] = run_litert(content, [x.swapaxes(0, 1)[None, :, None].astype(np.float32).copy()])
        np.testing.assert_allclose(chain.forward(x)[0], want[:, 0].swapaxes(0, 1), atol=1e-5)


def test_gradient_descent_learns_to_remember():
    rng = np.random.default_rng(3)
    weights = [random_cell(rng, (1, 1, 1, 8), 3, 3)[name] for name in "WRb"]
    chain = Chain(GRU(*weights), LastStep(), Dense(rng.standard_normal((1, 8)) / 3))
    for _ in range(600):
        x = rng.choice([-1.0, 1.0], (5, 32, 1))
        y, tape = chain.forward(x)
        for parameter, gradient in chain.with_gradients(chain.backward(tape, (y - x[0]) / 32)):
            parameter -= 0.3 * gradient
    assert (np.sign(y) == x[0]).all()


def test_bad_layers_are_named():
    x = np.ones((2, 1, 3))
    for call, message in [
        (lambda: Chain([LastStep()]), "layer 0 of the chain, of type list"),
        (lambda: Chain(LastStep()).backward([], x), "same chain"),
        (lambda: Activation("swish"), "no activation 'swish'"),
        (lambda: Dense(np.ones((2, 4))).forward(x), r"x must have the shape \[2, 1, 4\]"),
        (lambda: Dense(np.ones((2, 3))).backward(None, x), "same layer"),
        (lambda: Conv1D(np.ones((1, 3, 3))).forward(x), "fewer than the 3"),
        (lambda: Conv1D(np.ones((1, 3, 3)), stride=0), "positive integers"),
        (lambda: Conv1D(np.ones((1, 3, 3)), stride=2**70), "positive integers"),
        (lambda: Activation(["RELU"]), "no activation"),
        (lambda: Activation("RELU").backward(None, x), "same layer"),
        (lambda: LastStep().backward(x, x[0]), "same layer"),
        (lambda: Chain(LastStep()).with_gradients(Gradients(x=x)), "same chain"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
