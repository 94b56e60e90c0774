"""The `Signal*` operators against TFLite Micro, on the desktop and on emulated devices."""

import math
from itertools import chain

import numpy as np
import pytest

from luci_py import Interpreter, LuciError
from luci_py.check import check
from luci_py.errors import InvokeError
from luci_py.export import emulate_model
from luci_py.formats import read_model
from luci_py.peers.tflm_signal import SIGNATURES
from luci_py.runtime.session import Session
from tests.export.host import needs_arm
from tests.support.bundles import Bundle, joined
from tests.support.corpus import Case, each_case, needs_corpus
from tests.support.making import const, model, op, tensor
from tests.support.oracles import assert_matches, by_numpy, covers, run_tflm, seeded
from tests.support.signal_operators import (
    FFT_LENGTHS,
    FORMS,
    random_parts,
    signal_model,
    signal_values,
)

INVOKES = 7


def kinds_in(dtype):
    return [kind for kind, each in FORMS if each == dtype]


def sample(rng, kind, dtype, fft_length=None):
    """A model, its inputs, and TFLite Micro's outputs with zeros where it writes nothing."""
    operands, results, options = random_parts(rng, kind, dtype, fft_length)
    content = signal_model(kind, operands, results, options)
    given = [t for t in operands if t.data is None]
    inputs = [signal_values(rng, (INVOKES, *t.shape), t.dtype) for t in given]
    outputs = run_tflm(content, inputs)
    if kind == "SignalEnergy":
        outputs[0][:, : options["start_index"]] = outputs[0][:, options["end_index"] :] = 0
    elif kind == "SignalStacker":
        outputs[0][~outputs[1]] = 0
    elif kind == "SignalFramer" and not options["prefill"]:
        frames = outputs[0].shape[-2]
        for turn in range(math.ceil(options["frame_size"] / options["frame_step"]) - 1):
            outputs[0][turn // frames, ..., turn % frames, :] = 0
    return content, inputs, outputs


@covers(*SIGNATURES)
@pytest.mark.parametrize("dtype", ["int16", "int32", "uint32", "uint64", "float32"])
@seeded
def test_random_options(seed, dtype):
    rng = np.random.default_rng(seed)
    for kind in kinds_in(dtype):
        content, inputs, outputs = sample(rng, kind, dtype)
        assert_matches(content, inputs, lambda *_, outputs=outputs: outputs)
        assert check(content).outcome == "right"


@pytest.mark.parametrize("dtype", ["int16", "int32"])
@pytest.mark.parametrize("kind", ["SignalRfft", "SignalIrfft"])
def test_every_mix_of_radices(kind, dtype):
    rng = np.random.default_rng(0)
    for length in (*FFT_LENGTHS, 1800, 32768):
        content, inputs, outputs = sample(rng, kind, dtype, length)
        assert_matches(content, inputs, lambda *_, outputs=outputs: outputs)


@pytest.mark.parametrize(("kind", "dtype"), [form for form in FORMS if form[1] != "float32"])
def test_a_reset_starts_the_stream_again(kind, dtype):
    content, inputs, outputs = sample(np.random.default_rng(3), kind, dtype)
    session = Session.compile(read_model(content))
    for _ in range(2):
        for got, wanted in zip(session.run_many(inputs, reset=False), outputs, strict=True):
            np.testing.assert_array_equal(got, wanted)
        session.reset()


def test_the_float_transform_is_numpys():
    parts = [tensor([2, 100])], [tensor([2, 122])], {"T": 0, "fft_length": 120}
    oracle = by_numpy(lambda x: np.fft.rfft(x, 120).astype("complex64").view("float32"))
    assert_matches(signal_model("SignalRfft", *parts), np.random.default_rng(0), oracle)


def test_roots_on_both_sides_of_each_rounding():
    rng = np.random.default_rng(0)
    roots = [2**bits + d for bits in range(1, 33) for d in (-2, -1, 0)]
    roots += (rng.integers(2**31, 2**32, 4000) >> rng.integers(0, 31, 4000)).tolist()
    squares = [r * r + d for r in roots for d in (-1, 0, r, r + 1, 2 * r)]
    x = np.array([[square for square in squares if 0 <= square < 2**64]], "uint64")
    operands = [tensor([x.size], "uint64"), const(0, "int32")]
    content = signal_model("SignalFilterBankSquareRoot", operands, [tensor([x.size], "uint32")], {})
    assert_matches(content, [x])


def test_a_shift_out_of_range_stops_the_invoke():
    operands = [tensor([1], "uint64"), tensor([], "int32")]
    content = signal_model("SignalFilterBankSquareRoot", operands, [tensor([1], "uint32")], {})
    with pytest.raises(InvokeError):
        Interpreter(content).run(np.ones(1, "uint64"), np.array(32, "int32"))


@pytest.mark.parametrize(("kind", "dtype"), FORMS)
def test_hostile_options_are_refused(kind, dtype):
    rng = np.random.default_rng(1)
    operands, results, options = random_parts(rng, kind, dtype)
    for name in options.keys() - {"T", "prefill", "clamping"}:
        for value in (-1, 2**40, 2.0**100, 1.5, math.nan, "4", None):
            with pytest.raises(LuciError):
                Interpreter(signal_model(kind, operands, results, {**options, name: value}))


def test_only_a_filter_bank_may_use_uint64():
    with pytest.raises(LuciError, match="uint64 tensors are not supported"):
        Interpreter(model(op("CAST", [tensor([2], "int32")], [tensor([2], "uint64")])))


@pytest.mark.parametrize(("last_weight", "is_sound"), [(0, True), (1, False)])
def test_only_zero_weights_may_reach_past_the_spectrum(last_weight, is_sound):
    tables = [2, 3, last_weight], [5, 7, 0], [0, 1], [0, 1], [1, 2]
    operands = [tensor([2], "uint32"), *(const(table, "int16") for table in tables)]
    content = signal_model(
        "SignalFilterBank", operands, [tensor([1], "uint64")], {"num_channels": 1}
    )
    if is_sound:
        oracle = by_numpy(lambda x: np.array([5 * int(x[0]) + 3 * int(x[1])], "uint64"))
        assert_matches(content, np.random.default_rng(0), oracle)
    else:
        with pytest.raises(LuciError, match="outside its 2 bins"):
            Interpreter(content)


@pytest.mark.parametrize(
    ("options", "dtype", "outcome", "words"),
    [
        ({"T": 7, "fft_length": 14}, "int16", "refused", "crashes"),
        ({"T": 0, "fft_length": 16}, "int16", "refused", "option T"),
        ({"fft_length": 16}, "int16", "wrong", "by their places"),
        ({"T": 9, "fft_length": 16}, "int8", "refused", "not int8"),
    ],
)
def test_check_finds_what_tflite_micro_cannot_run(options, dtype, outcome, words):
    ends = [tensor([14], dtype)], [tensor([options["fft_length"] + 2], dtype)]
    result = check(signal_model("SignalRfft", *ends, options))
    assert result.outcome == outcome
    assert words in result.findings[0].message


def test_check_warns_of_bins_past_the_spectrum():
    ends = [tensor([8], "int16")], [tensor([4], "uint32")]
    (finding,) = check(
        signal_model("SignalEnergy", *ends, {"start_index": 0, "end_index": 5})
    ).findings
    assert (finding.kind, "end_index is 5" in finding.message) == ("memory_overrun", True)


@each_case("signal")
def test_check_knows_who_runs_a_front_end(case):
    assert check(case.model_path).findings == []
    assert check(case.model_path, "litert").outcome == "refused"


@needs_arm
@needs_corpus
@pytest.mark.parametrize("interpreter", [False, True])
def test_a_front_end_on_a_device(interpreter):
    case = Case("audio_preprocessor_int8")
    options = {"target": "cortex-m4", "reset": False, "interpreter": interpreter}
    case.check(emulate_model(case.model_path, case.inputs, **options).outputs)


@needs_arm
@pytest.mark.parametrize(
    ("target", "compiler", "interpreter"),
    [
        pytest.param("cortex-m4", "gcc", True, marks=pytest.mark.slow),
        ("cortex-m55", "clang", True),
        pytest.param("cortex-m4", "clang", False, marks=pytest.mark.slow),
        pytest.param("cortex-m55", "gcc", False, marks=pytest.mark.slow),
        pytest.param("cortex-m55", "clang", False, marks=pytest.mark.slow),
        pytest.param("cortex-m0plus", "gcc", False, marks=pytest.mark.slow),
        pytest.param("rv32imc", "gcc", False, marks=pytest.mark.slow),
    ],
)
def test_every_integer_kernel_on_a_device(target, compiler, interpreter):
    """The int16 transforms have loops of their own there, so they come in many lengths."""
    rng = np.random.default_rng(2)
    forms = [form for form in FORMS if form[1] != "float32"]
    lengths = 4, 8, 32, 64, 96, 120, 192, 480, 512
    forms += [(kind, "int16", n) for kind in ("SignalRfft", "SignalIrfft") for n in lengths]
    contents, inputs, outputs = zip(*(sample(rng, *form) for form in forms), strict=True)
    labels = [str(form) for form, each in zip(forms, outputs, strict=True) for _ in each]
    bundle = Bundle(
        joined(map(read_model, contents)), [*chain(*inputs)], [*chain(*outputs)], labels
    )
    options = {"target": target, "compiler": compiler, "interpreter": interpreter, "reset": False}
    result = emulate_model(bundle.content, bundle.inputs, **options)
    assert result.warnings == ""
    bundle.assert_gives(result.outputs)
