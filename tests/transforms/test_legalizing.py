"""Layers as Keras's converter writes them, quantized and then run on TFLite Micro."""

import numpy as np
import pytest

from luci_py import Limits, UnsupportedError
from luci_py.compiler import resolve
from luci_py.convert import convert
from luci_py.formats import read_model, serialize
from luci_py.graph.editor import Editor
from luci_py.quantize import quantize
from luci_py.runtime.session import Session
from luci_py.transforms.legalizing import legalize
from tests.quantize.subjects import KERAS3, TRAIN, kinds, normal, real_outputs, sqnr
from tests.support.lstms import random_lstm
from tests.support.making import const, model, op, tensor
from tests.support.oracles import run_litert, run_tflm
from tests.support.stored_forms import FEATURES, STEPS, flex_loop
from tests.transforms.formulas import SHAPE, Formula, made, quantized

X = 1.5 * normal(64, *SHAPE[1:])
CAUSAL = np.tril(np.ones((6, 8), bool))
GAMMA, BETA = np.linspace(0.8, 1.3, 8), np.linspace(-0.5, 0.5, 8)


def layer_norm_keras3(f, x):
    centred = f("SUB", x, mean := f.mean(x))
    squares = f.mean(f("SQUARED_DIFFERENCE", x, mean))
    variance = f("SUB", squares, f("SQUARE", f.mean(centred)), fused_activation_function="RELU")
    scale = f("MUL", f("RSQRT", f("ADD", variance, 1e-3)), GAMMA)
    return f("ADD", f("MUL", centred, scale), BETA)


def layer_norm_keras2(f, x):
    variance = f.mean(f("SQUARED_DIFFERENCE", x, mean := f.mean(x)))
    scale = f("MUL", f("RSQRT", f("ADD", variance, 1e-3)), GAMMA)
    return f("ADD", f("MUL", x, scale), f("SUB", BETA, f("MUL", mean, scale)))


def layer_norm_by_division(f, x):
    centred = f("SUB", x, f.mean(x))
    return f("DIV", centred, f("SQRT", f("ADD", f.mean(f("POW", centred, 2.0)), 1e-5)))


def selu(f, x):
    below = f("MUL", f("SUB", f("EXP", x), 1.0), 1.7581)
    return f("SELECT", f.test("GREATER", x, 0.0), f("MUL", x, 1.0507), below)


def softplus(f, x):
    return f("LOG", f("ADD", f("EXP", x), 1.0))


def hypotenuse(f, x):
    return f("SQRT", f("ADD", f("SQUARE", x), f("SQUARE", f("REVERSE_V2", x, [2]))))


def added_mask(f, x):
    hidden = f("CAST", f.test("LESS", f("MUL", x, 0.0), CAUSAL * -2.0 + 1))
    return f("SOFTMAX", f("ADD", x, f("MUL", hidden, -1e9)), beta=1.0)


def time_distributed(f, x):
    steps = (f("SLICE", x, [0, step, 0], [1, 1, 8]) for step in range(6))
    results = [f("TANH", f.dense(f("RESHAPE", step, [1, 8]))) for step in steps]
    return f("PACK", *results, values_count=6)


NORMS = {
    "keras 3": layer_norm_keras3,
    "keras 2": layer_norm_keras2,
    "division": layer_norm_by_division,
    "rms": lambda f, x: f("MUL", x, f("RSQRT", f("ADD", f.mean(f("SQUARE", x)), 1e-6))),
    "l2": lambda f, x: f("L2_NORMALIZATION", x),
}
LAYERS = {
    **NORMS,
    "gelu": lambda f, x: f("GELU", x),
    "gelu with tanh": lambda f, x: f("GELU", x, approximate=True),
    "elu": lambda f, x: f("ELU", x),
    "selu": selu,
    "celu": lambda f, x: f("ADD", f("RELU", x), f("EXP", f("MINIMUM", x, 0.0))),
    "softplus": softplus,
    "mish": lambda f, x: f("MUL", x, f("TANH", softplus(f, x))),
    "log sigmoid": lambda f, x: f("NEG", softplus(f, f("NEG", x))),
    "softsign": lambda f, x: f("DIV", x, f("ADD", f("ABS", x), 1.0)),
    "exponential": lambda f, x: f("EXP", f("MUL", x, 0.4)),
    "hard swish": lambda f, x: f("HARD_SWISH", x),
    "hard tanh": lambda f, x: f("RELU_N1_TO_1", f("MUL", x, 0.5)),
    "prelu": lambda f, x: f("PRELU", x, BETA),
    "at most": lambda f, x: f("SELECT_V2", f.test("LESS_EQUAL", x, 1.0), x, 1.0),
    "at least": lambda f, x: f("SELECT_V2", f.test("GREATER_EQUAL", x, -1.0), x, -1.0),
    "root": lambda f, x: f("SQRT", f("ADD", f("SQUARE", x), 1.0)),
    "hypotenuse": hypotenuse,
    "power": lambda f, x: f("POW", f("ADD", f("ABS", x), 2.0), -1.5),
    "constant divisor": lambda f, x: f("DIV", x, GAMMA),
    "negative divisor": lambda f, x: f("DIV", x, f("SUB", -1.0, f("ABS", x))),
    "repeat": lambda f, x: f("TILE", x, [1, 3, 2]),
    "reflection": lambda f, x: f("MIRROR_PAD", x, [[0, 0], [1, 0], [3, 7]], mode="REFLECT"),
    "symmetric padding": lambda f, x: f(
        "MIRROR_PAD", x, [[0, 0], [6, 2], [0, 0]], mode="SYMMETRIC"
    ),
    "unfolding": lambda f, x: f("GATHER", x, np.arange(3)[:, None] + np.arange(4), axis=1),
    "shuffle": lambda f, x: f(
        "GATHER", x, [7, 6, 5, 6, 0, 0, 2, 4, 1, 3, 5, 7, 0, 2, 3, 2], axis=-1
    ),
    "selected mask": lambda f, x: f("SOFTMAX", f("SELECT_V2", CAUSAL, x, -2e38), beta=1.0),
    "constant mask": lambda f, x: f("SOFTMAX", f("SUB", x, ~CAUSAL * 1e9), beta=1.0),
    "added mask": added_mask,
    "time distributed": time_distributed,
}


def sqnr_on_tflm(ours, content, x):
    return sqnr(real_outputs(ours, x), real_outputs(content, x, run=run_litert))


@pytest.mark.medium(quick=17)
@pytest.mark.parametrize(("types", "least"), [("int8", 28), ("int16x8", 55)])
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_is_right_in_integers(name, types, least):
    content = made(LAYERS[name])
    # Only that layer has weights, and those are int8 in both.
    least = min(least, 38) if name == "time distributed" else least
    assert sqnr_on_tflm(quantized(content, X, types), content, X) > least


@pytest.mark.parametrize("name", LAYERS)
def test_a_converted_layer_is_right_in_float(name):
    content = made(LAYERS[name])
    (got,), (want,) = (
        run_tflm(convert(content).content, [X[:, None]]),
        run_litert(content, [X[:, None]]),
    )
    np.testing.assert_allclose(got, want, atol=4e-5)


@pytest.mark.parametrize("name", NORMS)
def test_quiet_rows_are_normalized_as_well_as_loud_ones(name):
    content, loudness = made(NORMS[name]), np.geomspace(0.05, 5, 6, dtype="float32")[:, None]
    x = X * loudness
    got = real_outputs(quantized(content, x, "int16x8"), x)
    assert sqnr(got[:, :8], real_outputs(content, x, run=run_litert)[:, :8]) > 38


@pytest.mark.parametrize(
    ("formula", "span", "atol", "rtol"),
    [
        (LAYERS["gelu"], (-20, 20), 3e-5, 0),
        (LAYERS["elu"], (-20, 20), 2e-4, 0),
        (softplus, (-20, 20), 1e-4, 0),
        (lambda f, x: f("EXP", x), (-12, 12), 0, 5e-4),
        (hypotenuse, (-3, 100), 0, 7e-4),
        (lambda f, x: f("LOG", x), (1e-4, 0.01), 0.01, 0),
        (lambda f, x: f("LOG", x), (0.01, 1000), 0.01, 0),
        (lambda f, x: f("POW", x, 0.3), (1e-4, 0.01), 0, 4e-3),
        (lambda f, x: f("POW", x, 0.05), (1e-4, 1000), 0, 4e-3),
        (lambda f, x: f("POW", x, -1.99), (1e-4, 1000), 0, 4e-3),
        (lambda f, x: f("SQRT", x), (0, 1e-4), 3e-3, 0),
        (lambda f, x: f("SQRT", x), (1e-4, 9), 0, 1e-6),
    ],
)
def test_the_formulas_have_the_errors_that_the_manual_gives(formula, span, atol, rtol):
    x = np.linspace(*span, 4000, dtype="float32").reshape(1, 1, 1, -1)
    content = made(formula, x.shape[1:])
    original = resolve(read_model(content))
    legal = legalize(original, Limits(), precise=True)
    assert legal is not original
    (got,), (want,) = Session.compile(legal).run_many([x]), run_litert(content, [x])
    np.testing.assert_allclose(got, want, rtol, atol)


@pytest.mark.parametrize("types", ["int8", "int16x8"])
@pytest.mark.parametrize("value", [0.0, -7.3])
def test_masking_finds_just_the_padded_steps(value, types):
    def masking(f, x):
        kept = f.test("REDUCE_ANY", f.test("NOT_EQUAL", x, value), [-1], keep_dims=True)
        return f("CAST", kept)

    x = X.copy()
    x[::2, :2], x[1::2, -1:], x[:, 3, 1:] = value, value, value
    x[:, 3, 0] = value + 0.1
    got = real_outputs(quantized(made(masking), x, types), x)
    np.testing.assert_array_equal(got.round(), (x != value).any(axis=-1))


@pytest.mark.parametrize("types", ["int8", "int16x8"])
@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_an_embedding_takes_negative_indices_and_masks_zeros(dtype, types):
    def embedding(f, x):
        ids = f("CAST", x, dtype="int32")
        wrapped = f("ADD", ids, 20, dtype="int32")
        ids = f("SELECT", f.test("LESS", ids, 0), wrapped, ids, dtype="int32")
        mask = f.test("NOT_EQUAL", x, np.zeros((), dtype))
        mask = f.test("TRANSPOSE", f.test("RESHAPE", mask, [2, 3]), [1, 0])
        mask = f.test("EXPAND_DIMS", f.test("RESHAPE", mask, [1, 6]), -1)
        return f("SELECT_V2", mask, f("GATHER", normal(20, 8), ids), 0.0)

    content = made(embedding, (1, 6), dtype)
    x = np.random.default_rng(0).integers(-3, 20, (64, 6)).astype(dtype)
    assert sqnr_on_tflm(quantized(content, x, types), content, x) > 35


def test_an_unrolled_layer_unpacks_its_mask():
    def unrolled(f, x):
        steps = [tensor((), "bool") for _ in range(6)]
        f.ops.append(op("UNPACK", [f.test("NOT_EQUAL", x, 0.0)], steps, num=6, axis=-2))
        for step in steps:
            x = f("SELECT_V2", step, f("ADD", x, 0.5), x)
        return x

    content, x = made(unrolled), X * (np.abs(X) > 1)
    assert sqnr_on_tflm(quantized(content, x, "int16x8"), content, x) > 55


def test_a_time_distributed_layer_is_there_once_unless_the_steps_are_shuffled():
    assert convert(made(time_distributed)).operators["FULLY_CONNECTED"] == 1
    graph = read_model(made(time_distributed))
    graph.main.operators[-1].inputs.reverse()
    assert convert(graph).operators["FULLY_CONNECTED"] == 6


def with_normalization(content, gain, offset):
    graph = read_model(content)
    editor, (x,) = Editor(graph.main), graph.main.inputs
    operators, shifted, scaled = editor.take_operators(), editor.like(x), editor.like(x)
    editor.add("SUB", [x, editor.constant(offset, "float32")], [shifted])
    editor.add("MUL", [shifted, editor.constant(gain, "float32")], [scaled])
    editor.replace_uses(x, scaled, operators)
    graph.main.operators += operators
    return serialize(graph)


@pytest.mark.parametrize(
    ("content", "x"),
    [
        (made(lambda f, x: f.dense(f("MEAN", x, [1]))), X),
        (convert(flex_loop()).content, normal(64, STEPS, FEATURES)),
        (KERAS3, TRAIN["x"][:64]),
    ],
    ids=["dense", "loop", "fused"],
)
def test_normalization_is_folded_into_the_next_weights(content, x):
    gain, offset = np.linspace(0.9, 1.1, x.shape[-1]), np.linspace(-0.3, 0.4, x.shape[-1])
    content = with_normalization(content, gain, offset)
    ours = quantize(content, x).content
    assert not kinds(ours) & {"SUB", "MUL"}
    assert sqnr_on_tflm(ours, content, x) > 25


def test_an_offset_is_not_folded_into_an_lstm_that_normalizes_its_sums():
    rng = np.random.default_rng(0)
    lstm = random_lstm(
        rng, "float32", size=(1, 6, 8, 16), variants=["layer_norm"], time_major=False
    )
    content, x = with_normalization(lstm, GAMMA, BETA), X[:1, None]
    legal = legalize(resolve(read_model(content)), Limits())
    (got,), (want,) = Session.compile(legal).run_many([x]), run_litert(content, [x])
    np.testing.assert_allclose(got, want, atol=1e-4)


def test_gains_that_would_spoil_the_weights_are_not_folded():
    gain = np.geomspace(0.1, 10, 8)
    content, x = with_normalization(made(Formula.dense), gain, BETA), (X / gain).astype("float32")
    ours = quantized(content, x, "int16x8")
    assert "MUL" in kinds(ours) and sqnr_on_tflm(ours, content, x) > 40


@pytest.mark.parametrize("is_used", [False, True])
def test_a_counter_is_dropped_unless_an_output_depends_on_it(is_used):
    handle, old, new = tensor((), "resource"), tensor([2]), tensor([2])
    content = model(
        op("VAR_HANDLE", [], [handle], shared_name="seed"),
        op("READ_VARIABLE", [handle], [old]),
        op("ADD", [old, const([0, 1], "float32")], [new]),
        op("ASSIGN_VARIABLE", [handle, new], []),
        op("MUL", [tensor([2]), new if is_used else const([2, 3], "float32")], [tensor([2])]),
    )
    assert ("ASSIGN_VARIABLE" in convert(content).operators) == is_used


def test_a_refusal_names_the_layer():
    x, wave, y = tensor(SHAPE), tensor(SHAPE), tensor(SHAPE)
    wave.name = "sequential_1/my_waves_1/Sin;sequential_1/other_1/Reshape"
    with pytest.raises(UnsupportedError, match=r"\(SIN\) in the layer 'my_waves_1' .*keras.md"):
        quantize(model(op("SIN", [x], [wave]), op("TANH", [wave], [y])), X)
