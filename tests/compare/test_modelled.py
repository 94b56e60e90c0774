"""What the arithmetics claim to model, against LiteRT and against their formulas."""

import math
from fractions import Fraction

import numpy as np
import pytest

from luci_py import Interpreter
from luci_py.compare.modelled import MODELLED, unmodelled
from luci_py.compiler import resolve
from luci_py.formats import read_model, serialize
from luci_py.graph import Quantization
from luci_py.limits import DEFAULT_LIMITS
from tests.support import layers
from tests.support.layers import sums_near_ties
from tests.support.lstms import random_lstm
from tests.support.making import const, model, op, tensor
from tests.support.oracles import assert_matches, run_litert, run_tflm, seeded
from tests.support.single_operators import random_operator

KERNELS = {
    "litert-default": ["AUTO"],
    "litert-reference": ["BUILTIN_REF"],
    "litert": ["AUTO", "BUILTIN_REF"],
}
# The LSTM has tests of its own.
CLAIMS = [(a, *entry) for a in KERNELS for entry in sorted(MODELLED[a]) if "LSTM" not in entry[0]]


def is_modelled(content, arithmetic):
    graph = read_model(content)
    return not [*unmodelled(graph, resolve(graph), arithmetic, DEFAULT_LIMITS)]


def litert(kernels):
    return lambda content, inputs: run_litert(content, inputs, kernels=kernels)


@pytest.mark.medium(quick=50)
@pytest.mark.parametrize(("arithmetic", "kind", "dtype"), CLAIMS)
@seeded
def test_what_is_claimed_has_the_bits_of_litert(seed, arithmetic, kind, dtype):
    rng = np.random.default_rng(seed)
    drawn = (random_operator(rng, kind, dtype) for _ in range(40))
    content = next(content for content in drawn if is_modelled(content, arithmetic))
    for kernels in KERNELS[arithmetic]:
        assert_matches(content, rng, litert(kernels), tolerance=0, arithmetic=arithmetic)


@pytest.mark.parametrize("arithmetic", ["litert-default", "litert-reference"])
@seeded
def test_they_have_the_lstm_of_litert(seed, arithmetic):
    rng = np.random.default_rng(seed)
    content = random_lstm(rng, "int8", cell_scale=2.0**-11)
    assert_matches(content, rng, litert(KERNELS[arithmetic][0]), arithmetic=arithmetic)


def layer_of_sums(kind, scales, sums):
    """A layer whose sums are these for an input of zeros, and that input."""
    count, options = len(sums), {"padding": "VALID", "stride_h": 1, "stride_w": 1}
    shapes, axis = [(1, 1, 1, 4), (count, 1, 1, 4), (1, 1, 1, count)], 0
    if kind == "FULLY_CONNECTED":
        shapes, options = [(1, 4), (count, 4), (1, count)], {}
    elif kind == "DEPTHWISE_CONV_2D":
        shapes, axis, options["depth_multiplier"] = [shapes[2]] * 3, 3, 1
    weights = const(np.ones(shapes[1]), "int8", scales[1], 0, axis)
    inputs = [
        tensor(shapes[0], "int8", scales[0]),
        weights,
        const(sums, "int32", math.prod(scales[:2])),
    ]
    content = model(op(kind, inputs, [tensor(shapes[2], "int8", scales[2])], **options))
    return content, [np.zeros((1, *shapes[0]), "int8")]


def near_ties(seed):
    """Three scales, and sums at which the roundings part."""
    rng = np.random.default_rng(seed)
    scales = rng.uniform(0.5, 1, 3) * [1, 1, layers.pick(rng, [2e6, 4e4, 60])]
    scales = scales.astype(np.float32).tolist()
    sums = sums_near_ties(scales[0] * scales[1] / scales[2])
    return scales, np.concatenate([sums, -sums])


@pytest.mark.parametrize("arithmetic", ["litert-default", "litert-reference"])
@pytest.mark.parametrize("kind", layers.MAKERS)
@seeded
def test_layers_round_as_litert_does_near_ties(seed, kind, arithmetic):
    content, inputs = layer_of_sums(kind, *near_ties(seed))
    assert_matches(content, inputs, litert(KERNELS[arithmetic][0]), arithmetic=arithmetic)


def test_quantize_rounds_as_litert_does_at_ties():
    ties = np.arange(-70.5, 70, dtype=np.float32) * np.float32(0.037)
    values = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties)])
    content = model(
        op("QUANTIZE", [tensor(values.shape)], [tensor(values.shape, "int8", 0.037, 5)])
    )
    for arithmetic in ("litert-default", "litert-reference"):
        oracle = litert(KERNELS[arithmetic][0])
        assert_matches(content, [values[None]], oracle, arithmetic=arithmetic)


@seeded
def test_mean_rounds_as_xnnpack_does_at_ties(seed):
    rng = np.random.default_rng(seed)
    scale, zeros = rng.uniform(0.01, 1), rng.integers(-50, 50, 2)
    source = tensor((1, 2 * rng.integers(3, 40), 1000), "int8", scale, zeros[0])
    output = tensor((1, 1000), "int8", scale * layers.pick(rng, [1, 0.5, 0.75, 1.5]), zeros[1])
    content = model(op("MEAN", [source, const([1], "int32")], [output]))
    assert_matches(content, rng, litert("AUTO"), arithmetic="litert-default")


def split(real):
    """TFLite's multiplier as a fraction in [1/2, 1] and an exponent."""
    fraction, exponent = math.frexp(real)
    return Fraction(math.floor(fraction * 2**31 + 0.5), 2**31), exponent


def half_up(value):
    return math.floor(value + Fraction(1, 2))


def rounded_once(value, real):
    fraction, exponent = split(real)
    return half_up(int(value) * fraction * Fraction(2) ** exponent)


def rounded_twice(value, real):
    fraction, exponent = split(real)
    first = half_up(int(value) * fraction)
    return half_up(abs(first) * Fraction(2) ** exponent) * (1 if first > 0 else -1)


def formula(function, sums, real, shape):
    results = np.clip([function(value, real) for value in sums], -128, 127)
    return lambda *_: [results.astype("int8").reshape(1, *shape)]


@pytest.mark.medium(quick=1)
@pytest.mark.parametrize("kind", layers.MAKERS)
@seeded
def test_single_rounding_and_the_older_tflm_follow_their_formulas(seed, kind):
    (a, b, c), sums = scales, _ = near_ties(seed)
    content, inputs = layer_of_sums(kind, scales, sums)
    (pinned,) = run_tflm(content, inputs)
    shape = pinned.shape[1:]
    np.testing.assert_array_equal(formula(rounded_twice, sums, a * b / c, shape)()[0], pinned)
    once = formula(rounded_once, sums, a * b / c, shape)
    assert_matches(content, inputs, once, arithmetic="tflm-single-rounding")
    product = float(np.float32(a * b)) if kind == "FULLY_CONNECTED" else a * b
    older = formula(rounded_twice, sums, product / c, shape)
    assert_matches(content, inputs, older, arithmetic="tflm-older")


def test_the_older_svdf_works_out_its_ratio_in_float32():
    a, b, c = np.float32([0.7312, 0.9133, 1.3377e6])
    sums = sums_near_ties(float(a * b / c))
    units, state = len(sums), tensor((1, len(sums)), "int16", a, is_variable=True)
    weights = [const(np.ones((units, 1)), "int8", 0.01), const(np.ones((units, 1)), "int16", b)]
    inputs = [tensor((1, 1), "int8", 0.1), *weights, const(sums, "int32", a * b), state]
    content = model(op("SVDF", inputs, [tensor((1, units), "int8", c)], rank=1))
    zeros = [np.zeros((1, 1, 1), "int8")]
    older = formula(rounded_twice, sums, float(a * b / c), (1, units))
    assert (older()[0] != run_tflm(content, zeros)[0]).any()
    assert_matches(content, zeros, older, arithmetic="tflm-older")


def test_the_older_lstm_is_the_pinned_one_with_products_that_fit_float32():
    """Moving a rounded product into the weights' scale, beside a scale of 1, makes it exact."""
    rng = np.random.default_rng(0)
    graph = read_model(random_lstm(rng, "int8", size=(1, 1, 2, 1728), cell_scale=2.0**-12))
    operands = [graph.main.tensors[index] for index in graph.main.operators[0].inputs]
    source, a, b = operands[0], np.float32(0.7312e-4), np.float32(0.9133e-4)
    # The cell gate's sums are near ties, the other gates are open, and the output shows each step.
    source.quantization = Quantization.of(a, 0)
    for weights, bias in zip(operands[1:5], operands[12:16], strict=True):
        weights.quantization, bias.data = Quantization.of(b, 0), np.full(1728, 2**30, "int32")
    operands[14].data = sums_near_ties(float(a) * float(b) * 2**12)
    operands[18].quantization = Quantization.of(2.0**-12, 0)
    inputs, content = [np.zeros((1, *source.shape), "int8")], serialize(graph)
    source.quantization = Quantization.of(1.0, 0)
    for weights in operands[1:5]:
        weights.quantization = Quantization.of(a * b, 0)
    expected = run_tflm(serialize(graph), inputs)
    assert (expected[0] != run_tflm(content, inputs)[0]).any()
    assert_matches(content, inputs, lambda *_: expected, arithmetic="tflm-older")


def test_a_constant_channel_is_not_folded_with_another_rounding():
    source, middle, output = (tensor((1, 8), "int8", 1.0) for _ in range(3))
    # Half of the results are ties, which XNNPACK rounds to even.
    first = [source, const(np.zeros((8, 8)), "int8", 0.25), const(np.arange(8) * 2, "int32", 0.25)]
    second = [middle, const(np.eye(8), "int8", 1.0)]
    content = model(op("FULLY_CONNECTED", first, [middle]), op("FULLY_CONNECTED", second, [output]))
    x = np.zeros((1, 1, 8), "int8")
    got = Interpreter(model_content=content, arithmetic="litert-default").run_many(x)
    np.testing.assert_array_equal(got, run_litert(content, [x], kernels="AUTO")[0])
    assert (got != run_tflm(content, [x])[0]).any()


@pytest.mark.parametrize(
    ("kind", "lowest", "highest"),
    [("ADD", -10, 8), ("SUB", -10, 8), ("MUL", -16, 8), ("QUANTIZE", -8, 7), ("LEAKY_RELU", -7, 7)],
)
def test_the_claim_ends_where_xnnpack_declines_the_scales(kind, lowest, highest):
    peer = pytest.importorskip("ai_edge_litert.interpreter")
    options = {"alpha": 0.5} if kind == "LEAKY_RELU" else {}
    for ratio in np.outer([2.0**lowest, 2.0**highest], [0.99, 1.01]).flat:
        a, b, output = (tensor((1, 4096), "int8", scale, 3) for scale in (ratio, 1.0, 1.0))
        content = model(
            op(kind, [a] if kind in ("QUANTIZE", "LEAKY_RELU") else [a, b], [output], **options)
        )
        interpreter = peer.Interpreter(model_content=content)
        interpreter.allocate_tensors()
        is_taken = any(op["op_name"] == "DELEGATE" for op in interpreter._get_ops_details())
        assert is_modelled(content, "litert-default") == is_taken
        if is_taken:
            rng = np.random.default_rng(0)
            assert_matches(content, rng, litert("AUTO"), tolerance=0, arithmetic="litert-default")
