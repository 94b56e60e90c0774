"""The models of ../shared/zoo, quantized with the types "auto" and run in TFLite Micro."""

import json

import numpy as np
import pytest

from luci_py.check import check
from luci_py.export import emulate_model
from luci_py.quantize import quantize
from tests.export.host import needs_arm
from tests.quantize.looped import raw
from tests.quantize.subjects import real_outputs
from tests.support.corpus import SHARED
from tests.support.oracles import assert_matches, run_tflm, slow_unless

ZOO = SHARED / "zoo"
QUICK = ("flex_lstm", "keras_masking", "keras_seq2seq", "keras_simple_rnn", "torch_gru")
NAMES = sorted(path.parent.name for path in ZOO.glob("*/case.json"))


@pytest.fixture(
    scope="module",
    params=[slow_unless(n in QUICK, n) for n in NAMES],
)
def quantized(request):
    """The case's folder, its record, its test data, and the result of quantizing it."""
    folder = ZOO / request.param
    case = json.loads((folder / "case.json").read_text())
    train, test = (ZOO / "data" / f"{case['data']}_{part}.npz" for part in ("train", "test"))
    model = folder / ("model.onnx" if folder.name.startswith("torch") else "model.tflite")
    return folder, case, dict(np.load(test)), quantize(model, train, types="auto")


def test_it_is_small_and_as_good_as_the_float_model(quantized):
    folder, case, test, result = quantized
    assert result.passed
    float_bytes = sum(path.stat().st_size for path in folder.glob("model.*"))
    assert len(result.content) <= max(float_bytes, 16_000)
    assert check(result.content).outcome == "right"
    assert_matches(result.content, raw(result.content, [test["x"]]))
    got, y = real_outputs(result.content, test["x"]), test["y"]
    if "accuracy" in case:
        assert np.mean(got.reshape(*y.shape, -1).argmax(-1) == y) >= case["accuracy"] - 0.015
    else:
        assert np.sqrt(np.mean((got.reshape(y.shape) - y) ** 2)) <= 1.1 * case["rmse"]


def test_two_calls_agree_unless_the_user_is_told_to_reset(quantized):
    _, _, test, result = quantized
    outputs = real_outputs(result.content, test["x"][:8].repeat(2, axis=0), reset=False)
    is_told = any("Reset before each sample" in note for note in result.notes)
    assert is_told or (outputs[::2] == outputs[1::2]).all()


@needs_arm
def test_its_export_is_exact_on_a_cortex_m4(quantized):
    _, _, test, result = quantized
    inputs = raw(result.content, [test["x"][:4]])
    run = emulate_model(result.content, inputs, target="cortex-m4", reset=True)
    assert run.bit_exact
    for got, want in zip(run.outputs, run_tflm(result.content, inputs, reset=True), strict=True):
        np.testing.assert_array_equal(got, want)
