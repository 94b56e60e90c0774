import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import luci_py
from luci_py import InputError, Interpreter
from tests.support.corpus import Case, each_case, needs_corpus
from tests.support.examples import INT8, TEST_SET, raw_samples
from tests.support.making import const, model, op, tensor
from tests.support.oracles import run_tflm

CONTENT = INT8.read_bytes()
XS = raw_samples(40)


def test_run_carries_state_until_reset(platform):
    (carried,) = run_tflm(CONTENT, [XS[:4]])
    it = Interpreter(INT8)
    assert it.platform == platform
    assert_array_equal([it.run(x) for x in XS[:4]], carried)
    it.reset()
    assert_array_equal(it.run(XS[0]), carried[0])


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("reset", [True, False])
def test_run_many(platform, reset, threads):
    it, done = Interpreter(model_content=CONTENT, num_threads=threads), []
    (expected,) = run_tflm(CONTENT, [XS], reset=reset)
    assert_array_equal(it.run_many(XS, reset=reset, progress=done.append), expected)
    assert done[-1] == len(XS)
    # It is left as the last sample left it.
    (following,) = run_tflm(CONTENT, [np.concatenate([XS[-1:] if reset else XS, XS[:1]])])
    assert_array_equal(it.run(XS[0]), following[-1])


def test_no_samples():
    assert Interpreter(INT8).run_many(XS[:0]).shape == (0, 1, 4)


def test_floats_are_quantized_and_the_batch_axis_is_optional():
    data, it = np.load(TEST_SET), Interpreter(INT8)
    scale, zero_point = it.get_input_details()[0]["quantization"]
    raw = np.clip(np.round(data["x"] / np.float32(scale)) + zero_point, -128, 127).astype(np.int8)
    (expected,) = run_tflm(CONTENT, [raw[:, None]], reset=True)
    assert_array_equal(it.run_many(data["x"].astype(">f8")), expected)
    assert_array_equal(it.run_many(raw.tolist(), dequantize=True), (expected + 128.0) / 256)


def test_several_outputs_come_as_a_tuple():
    a, b, total, product = (tensor([2]) for _ in range(4))
    ops = op("ADD", [a, b], [total]), op("MUL", [a, b], [product])
    results = Interpreter(model(*ops, outputs=[total, product])).run([1, 2], [3, 4])
    assert isinstance(results, tuple)
    assert_array_equal(results, [[4, 6], [3, 8]])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([XS[0].reshape(3, 24)], r"needs shape \(1, 24, 3\), but got \(3, 24\)"),
        ([XS[0].astype(np.int32) + 200], "cannot hold this int32 data"),
        ([np.full((24, 3), np.nan)], "NaN"),
        ([np.full((24, 3), "a")], "needs int8 numbers"),
        ([[[1, 2], [3]]], "array of numbers"),
        ([XS[0], XS[0]], "takes 1 inputs"),
    ],
)
def test_bad_inputs(inputs, message):
    with pytest.raises(InputError, match=message):
        Interpreter(INT8).run(*inputs)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model_content": CONTENT}, "either model_path or model_content"),
        ({"arithmetic": "x"}, "choose from tflm"),
        ({"num_threads": 0}, "num_threads"),
        ({"arena": 5}, "no argument 'arena'"),
        ({"experimental_delegates": [object()]}, "no delegates"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        Interpreter(INT8, **arguments)


def test_an_unknown_platform_is_refused(monkeypatch):
    monkeypatch.setenv("LUCI_PAL", "z80")
    with pytest.raises(InputError, match=r"z80.*portable"):
        Interpreter(INT8)


def test_a_small_arena_is_told_the_size_needed():
    needed = Interpreter(INT8).arena_bytes
    assert Interpreter(INT8, arena_size=needed).arena_bytes == needed
    with pytest.raises(InputError, match=f"needs {needed} bytes"):
        Interpreter(INT8, arena_size=needed - 1)


@needs_corpus
@pytest.mark.parametrize(
    ("name", "tflm_bytes"),
    [("kws_int8", 22820), ("vww_int8", 100708), ("resnet_int8", 54996), ("ad_int8", 2580)],
)
def test_the_portable_arena_is_no_larger_than_tflms(monkeypatch, name, tflm_bytes):
    monkeypatch.setenv("LUCI_PAL", "portable")
    assert Interpreter(Case(name).model_path).arena_bytes <= tflm_bytes


def test_all_that_is_unsupported_is_listed_at_once():
    x, y, z = tensor([2]), tensor([2]), tensor([2])
    flags, more = tensor([2], "bool"), tensor([2], "bool")
    ops = op("SIGN", [x], [y]), op("ATAN2", [y, const([1, 2], "float32")], [z])
    with pytest.raises(luci_py.UnsupportedError, match=r"(?s)SIGN.*ATAN2.*TANH.*not bool"):
        Interpreter(model(*ops, op("TANH", [flags], [more])))


def test_state_can_be_read_and_set():
    (expected,) = run_tflm(CONTENT, [XS[:2]])
    first, second = Interpreter(INT8), Interpreter(INT8)
    first.run(XS[0])
    state = first.get_state()
    assert [(s.dtype.name, s.shape) for s in state] == [("int8", (1, 24)), ("int16", (1, 24))]
    second.set_state(state)
    assert_array_equal(second.run(XS[1]), expected[1])
    with pytest.raises(InputError, match="needs int8"):
        second.set_state(state[::-1])


@pytest.mark.parametrize("clone", [copy.copy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copy_has_the_state_and_shares_nothing(clone):
    (expected,) = run_tflm(CONTENT, [XS[:2]])
    it = Interpreter(INT8)
    it.run(XS[0])
    it.set_tensor(0, XS[1])
    for each in (clone(it), it):
        each.invoke()
        assert_array_equal(each.get_tensor(each.get_output_details()[0]["index"]), expected[1])


@each_case(
    "core", "coverage", where=lambda case: case.name.startswith(("keras", "wake", "lstm_int8"))
)
def test_run_many_equals_a_reset_before_each_run(case):
    it = Interpreter(case.model_path)
    inputs = [np.concatenate([x] * 6)[:37] for x in case.inputs]
    many = it.run_many(*inputs)
    for n, sample in enumerate(zip(*inputs, strict=True)):
        it.reset()
        one = it.run(*sample)
        pairs = zip(many, one, strict=True) if isinstance(one, tuple) else [(many, one)]
        for all_samples, single in pairs:
            assert_array_equal(all_samples[n], single)


def test_run_many_of_a_model_with_no_input_points_to_run():
    it = Interpreter(model(op("ABS", [const([-2], "float32")], [tensor([1])])))
    with pytest.raises(InputError, match=r"call run\(\)"):
        it.run_many()
    assert it.run() == 2


def test_limits_of_another_type_are_refused():
    with pytest.raises(InputError, match="Limits"):
        Interpreter(INT8, limits={"work": 1})
