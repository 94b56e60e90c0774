"""Roots, powers and quotients of values that, like a spectrum's, span several decades."""

import numpy as np
import pytest

from tests.quantize.subjects import normal, real_outputs, sqnr
from tests.support.oracles import run_litert
from tests.transforms.formulas import SHAPE, made, quantized

LOUDNESS = np.geomspace(0.05, 10, 6, dtype="float32")[:, None]
X = normal(64, *SHAPE[1:]) * LOUDNESS


def power(f, x):
    return f("ADD", f("SQUARE", x), f("SQUARE", f("REVERSE_V2", x, [2])))


def magnitude(f, x):
    return f("SQRT", power(f, x))


def norm(f, x):
    return f("SQRT", f("SUM", f("SQUARE", x), [-1], keep_dims=True))


def deviation(f, x):
    """With Bessel's correction, as PyTorch has it."""
    squares = f("SQUARE", f("SUB", x, f.mean(x)))
    return f("SQRT", f("DIV", f("MUL", f("MEAN", squares, [2]), 8.0), 7.0))


FORMULAS = {
    "pairs": lambda f, x: norm(f, f("RESHAPE", x, [1, 6, 4, 2])),
    "triples": lambda f, x: norm(f, f("SLICE", x, [0, 0, 0], [1, 6, 3])),
    "rows": norm,
    "deviation": deviation,
    "guarded": lambda f, x: f("SQRT", f("ADD", power(f, x), 1e-4)),
    "clamped": lambda f, x: f("SQRT", f("MAXIMUM", power(f, x), 1e-4)),
    "compressed magnitude": lambda f, x: f("POW", magnitude(f, x), 0.3),
    "compressed power": lambda f, x: f("POW", power(f, x), 0.35),
    "expanded": lambda f, x: f("POW", f("POW", magnitude(f, x), 0.3), 1 / 0.3),
    "compressed parts": lambda f, x: f("MUL", x, f("POW", f("ADD", power(f, x), 1e-8), -0.35)),
    "phase": lambda f, x: f("DIV", x, f("ADD", magnitude(f, x), 1e-8)),
    "unit rows": lambda f, x: f("DIV", x, f("MAXIMUM", norm(f, x), 1e-12)),
}


LOGARITHMS = {
    "log magnitude": lambda f, x: f("LOG", f("ADD", magnitude(f, x), 1e-5)),
    "log power": lambda f, x: f("LOG", f("ADD", power(f, x), 1e-10)),
}


def on_tflm_and_in_float(formula, x, types="int16x8", shape=SHAPE):
    content = made(formula, shape)
    return real_outputs(quantized(content, x, types), x), real_outputs(content, x, run=run_litert)


@pytest.mark.medium(quick=3)
@pytest.mark.parametrize("name", FORMULAS)
def test_the_quietest_row_is_right_too(name):
    got, want = (y.reshape(len(X), 6, -1) for y in on_tflm_and_in_float(FORMULAS[name], X))
    assert min(sqnr(got[:, row], want[:, row]) for row in range(6)) > 20


@pytest.mark.parametrize("name", LOGARITHMS)
def test_a_logarithm_is_right_in_the_quietest_row(name):
    got, want = on_tflm_and_in_float(LOGARITHMS[name], X)
    assert np.median(abs(got - want)[:, :8]) < 0.1
    # The formula may be off by 0.01, and a power's logarithm is twice a magnitude's.
    assert np.median(abs(got - want)) < 0.02


@pytest.mark.medium(quick=1)
@pytest.mark.parametrize(
    ("name", "types"),
    [
        ("pairs", "int8"),
        ("rows", "int8"),
        ("compressed power", "int8"),
        ("compressed parts", "int16x8"),
    ],
)
def test_silence_among_the_samples_spoils_nothing(name, types):
    x = normal(*X.shape)
    x[::4] = 0
    assert sqnr(*on_tflm_and_in_float(FORMULAS[name], x, types)) > 25


@pytest.mark.parametrize("kind", ["SUM", "MEAN"])
def test_a_peak_does_not_round_the_other_squares_away(kind):
    x = 0.1 * normal(32, 400, 2)
    x[0, 0, 0] = 20
    got, want = on_tflm_and_in_float(
        lambda f, x: f(kind, f("SQUARE", x), [1]), x, shape=(1, 400, 2)
    )
    assert sqnr(got[1:], want[1:]) > 45
