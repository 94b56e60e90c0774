"""Flex loops and the files of quantization-aware training, and `luci convert`."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from luci_py import InputError, Interpreter, UnsupportedError
from luci_py.cli import main
from luci_py.convert import convert
from luci_py.formats import read_model
from luci_py.quantize import quantize
from luci_py.runtime.session import Session
from luci_py.validate import check, validate
from tests.quantize.subjects import normal, real_outputs, sqnr
from tests.support.corpus import SHARED
from tests.support.making import const, model, op, tensor
from tests.support.oracles import assert_matches, run_litert, run_tflm
from tests.support.stored_forms import (
    FEATURES,
    SPARSE_WEIGHTS,
    STEPS,
    flex_loop,
    simple_rnn,
    sparse_model,
)

X = normal(40, STEPS, FEATURES)
ZOO = SHARED / "zoo"


@pytest.mark.parametrize("item_shape", [(-1, 4), (-1, -1), -1])
@pytest.mark.parametrize("batch", [1, 3])
def test_a_flex_loop_runs_with_any_batch(item_shape, batch):
    interpreter = Interpreter(model_content=flex_loop(item_shape))
    index = interpreter.get_input_details()[0]["index"]
    interpreter.resize_tensor_input(index, X[:batch].shape)
    interpreter.allocate_tensors()
    interpreter.set_tensor(index, X[:batch])
    interpreter.invoke()
    got = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    np.testing.assert_allclose(got, simple_rnn(X[:batch]), atol=1e-5)


def test_other_flex_operators_are_refused_by_name():
    with pytest.raises(UnsupportedError, match=r"FlexTensorListConcatV2.*fixed batch"):
        convert(flex_loop(stack="FlexTensorListConcatV2"))


def test_a_flex_loop_quantizes():
    content = quantize(flex_loop(), X).content
    assert sqnr(real_outputs(content, X), simple_rnn(X).reshape(len(X), -1)) > 25


@pytest.mark.parametrize("run", [run_litert, run_tflm])
def test_the_peers_run_what_is_converted(run):
    assert check(flex_loop()).outcome == check(sparse_model()).outcome == "refused"
    (got,) = run(convert(flex_loop()).content, [X[:, None]])
    np.testing.assert_allclose(got[:, 0], simple_rnn(X), atol=1e-5)
    x = normal(3, 1, 8)
    (got,) = run(convert(sparse_model()).content, [x])
    np.testing.assert_allclose(got, x @ SPARSE_WEIGHTS.T, atol=1e-5)


def test_the_command_writes_the_file_and_reports(tmp_path):
    source, output = tmp_path / "flex.tflite", tmp_path / "out.tflite"
    source.write_bytes(flex_loop())
    arguments = ["convert", str(source), "-o", str(output)]
    assert "Replaced: FlexTensorListFromTensor" in CliRunner().invoke(main, arguments).output
    report = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).output)
    assert report["bytes"] == output.stat().st_size and report["runs_on_tflm"]
    assert report["operators"]["WHILE"] == 1 and "open dimensions" in report["notes"][0]
    with pytest.raises(InputError):
        convert(source, source)


def test_what_tflite_micro_still_lacks_is_reported():
    result = convert(model(op("POW", [tensor([4]), tensor([4])], [tensor([4])])))
    assert not result.runs_on_tflm and "POW" in result.notes[-1]


def trained_with_rounding():
    weights, x, y = normal(6, 8, seed=1), tensor((1, 8)), tensor((1, 6))
    raw_x, rounded_x = tensor((1, 8), "uint8", 8 / 255, 128), tensor((1, 8))
    raw = tensor((6, 8), "int8", np.abs(weights).max(axis=1) / 127)
    rounded = tensor((6, 8))
    return model(
        op("QUANTIZE", [x], [raw_x]),
        op("DEQUANTIZE", [raw_x], [rounded_x]),
        op("QUANTIZE", [const(weights)], [raw]),
        op("DEQUANTIZE", [raw], [rounded]),
        op("FULLY_CONNECTED", [rounded_x, rounded, None], [y]),
    )


def test_the_float_file_of_aware_training_runs_quantizes_and_is_a_twin():
    twin, x = trained_with_rounding(), normal(64, 8)
    assert_matches(twin, [x[:, None]], run_litert)
    content = quantize(twin, x).content
    assert sqnr(real_outputs(content, x), real_outputs(twin, x, run=run_litert)) > 35
    report = validate(content, x, twin)
    assert report.verdict == "pass" and not any("matched" in note for note in report.notes)


@pytest.mark.parametrize(
    "case", [*sorted(ZOO.glob("keras_*")), *sorted(ZOO.glob("flex_*"))], ids=lambda path: path.name
)
def test_the_zoo_runs_as_in_keras(case):
    name = json.loads((case / "case.json").read_text())["data"]
    x = np.load(ZOO / "data" / f"{name}_test.npz")["x"][:, None]
    want = np.load(case / "expected.npz")["out0"]
    (got,) = Session.compile(read_model(case / "model.tflite")).run_many([x])
    np.testing.assert_allclose(got.reshape(want.shape), want, atol=0.002)
    (got,) = run_tflm(convert(case / "model.tflite").content, [x[:8]], reset=True)
    np.testing.assert_allclose(got.reshape(want[:8].shape), want[:8], atol=0.002)
