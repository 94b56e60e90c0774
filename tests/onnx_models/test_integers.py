"""Nodes on integers give ONNX Runtime's exact results, or are refused."""

import numpy as np
import pytest

from luci_py import Interpreter, UnsupportedError
from luci_py.convert import convert
from luci_py.formats import read_model
from tests.support.onnx_graphs import Sketch, onnx_runtime, skip_old_onnx_runtime
from tests.support.oracles import run_litert


def agree(s, y):
    content = s.content(y)
    [expected] = onnx_runtime(content).run(None, s.feeds)
    got = Interpreter(model_content=content).run(*s.feeds.values())
    np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize(("base", "exponent"), [(4097, 2), (4097, 2.0), (1201, 3), (3, 19), (7, 1)])
def test_a_power_keeps_more_bits_than_float32_has(dtype, base, exponent):
    s = Sketch()
    agree(s, s.Pow(s.feed(np.array([base, -base, 0, 1], dtype)), exponent))


@pytest.mark.parametrize("dtype", ["uint8", "uint32", "int32"])
def test_the_magnitude_of_a_constant(dtype):
    s, values = Sketch(), np.array([0, 5, 77, 200], dtype)
    results = s.Abs(values), s.Mod(values, np.array(6, dtype), fmod=1)
    agree(s, s.Add(s.feed(np.zeros(8, "int32")), s.Cast(s.Concat(*results, axis=0), to=6)))


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_integers_are_not_interpolated(mode):
    s = Sketch()
    y = s.Resize(s.feed(np.ones((1, 1, 2, 2), "uint8")), None, [1.0, 1, 2, 2], mode=mode)
    with pytest.raises(UnsupportedError, match=f"{mode} interpolation of uint8"):
        read_model(s.content(y))


def test_a_fraction_is_not_cut_to_an_integer():
    s, matrix = Sketch(), np.ones((2, 2), "int32")
    with pytest.raises(UnsupportedError, match=r"int32 cannot hold its 0\.5"):
        read_model(s.content(s.Add(s.feed(matrix), s.Gemm(matrix, matrix, alpha=0.5))))


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("is_constant", [False, True])
def test_each_item_has_an_exponent_of_its_own(dtype, is_constant):
    s = Sketch()
    pairs = [(3, 19), (-2, 31), (4097, 2), (7, 0), (0, 0), (0, 64), (-1, 101), (-1, 64), (1, -2)]
    bases, exponents = np.array([*pairs, (-1, -3), (-1, -4), (2, -1), (-5, -2)], dtype).T
    agree(s, s.Pow(s.feed(bases), (s.constant if is_constant else s.feed)(exponents)))


def test_a_power_keeps_more_bits_than_float64_has():
    s = Sketch()
    content = s.content(s.Pow(s.feed(np.array([3, -2, 7])), s.feed(np.array([39, 63, 22], "i4"))))
    got = Interpreter(model_content=content).run(*s.feeds.values())
    assert got.tolist() == [3**39, (-2) ** 63, 7**22]


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_a_float_exponent_that_is_whole_at_run_time_gives_the_exact_power(dtype):
    s = Sketch()
    bases, exponents = np.array([3, 4097, 10, -1], dtype), np.array([19, 2, 0.5, 2**40], "f")
    content = s.content(s.Pow(s.feed(bases), s.feed(exponents)))
    assert Interpreter(content).run(bases, exponents).tolist() == [3**19, 4097**2, 3, 1]


def test_an_integer_has_no_constant_fractional_power():
    s = Sketch()
    exponent = s.constant(np.array([0.5], "f"))
    with pytest.raises(UnsupportedError, match="int32 with a float32 exponent"):
        read_model(s.content(s.Pow(s.feed(np.array([9], "int32")), exponent)))


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integers_shrink_by_a_whole_bias(dtype):
    s = Sketch()
    agree(s, s.Shrink(s.feed(np.arange(-5, 6, dtype=dtype)), bias=3.0, lambd=1.5))


@pytest.mark.parametrize(
    ("dtype", "bias", "lambd"), [("int32", 1.5, 1.0), ("int64", 1.0, -1.5), ("uint8", 1.0, 1.0)]
)
def test_a_shrink_that_would_be_rounded_is_refused(dtype, bias, lambd):
    s = Sketch()
    with pytest.raises(UnsupportedError, match=f"Shrink of {dtype}"):
        read_model(s.content(s.Shrink(np.arange(5, dtype=dtype), bias=bias, lambd=lambd)))


@pytest.mark.parametrize("kind", ["ReduceL2", "ReduceMean", "ReduceLogSum", "ReduceLogSumExp"])
def test_a_result_that_fits_is_right_although_its_sum_overflows(kind):
    skip_old_onnx_runtime("lets the sum overflow")
    s, rows = Sketch(), np.array([[2**30 + 3] * 3, [50000, 50001, 3]], "int32")
    agree(s, s.Add(s.feed(np.zeros((2, 1), "int32")), s.add(kind, rows, [1])))
    with pytest.raises(UnsupportedError, match=f"{kind} takes int32 only as a constant"):
        read_model(s.content(s.add(kind, s.feed(rows), [1])))


def test_the_remainder_of_the_least_integer():
    s, least = Sketch(), np.iinfo("int32").min
    dividends = np.array([least, least, least, 7, -7, 7, 0], "int32")
    divisors = np.array([3, -7, least, least, 3, -3, 5], "int32")
    agree(s, s.Mod(s.feed(dividends), s.feed(divisors), fmod=1))


def test_litert_survives_the_least_integer_modulo_one():
    s, least = Sketch(), np.iinfo("int32").min
    feeds = np.array([[least, least, 7, -7], [1, -1, 3, 3]], "int32")
    content = convert(s.content(s.Mod(*map(s.feed, feeds), fmod=1))).content
    assert run_litert(content, list(feeds[:, None]))[0].tolist() == [[0, 0, 1, -1]]
