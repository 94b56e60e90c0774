"""`repair`, measured in TFLite Micro."""

import json
from dataclasses import replace

import numpy as np
import pytest

from luci_py import InputError, Interpreter, LuciError
from luci_py.check import check
from luci_py.convert import convert
from luci_py.formats import read_model, serialize
from luci_py.graph import Operator, Quantization
from luci_py.quantize import quantize, repair
from tests.quantize.subjects import (
    KERAS3,
    SICK,
    TEST,
    TRAIN,
    TRAIN_SET,
    accuracy,
    end_types,
    normal,
    real_outputs,
    sqnr,
)
from tests.support.corpus import Case, each_case, needs_corpus
from tests.support.examples import FLOAT, INT8, luci, luci_json
from tests.support.making import const, model, op, tensor
from tests.support.oracles import run_litert


@each_case(where=lambda case: case.name.startswith("digits_sick"))
def test_planted_faults_are_mended_in_int8(case):
    twin, data = case.folder / "float_twin.tflite", case.load("dataset.npz")
    result = repair(case.model_path, case.folder / "train.npz", twin)
    assert result.passed and not result.before.passed
    assert result.changes[0].kind == json.loads((case.folder / "fault.json").read_text())["kind"]
    main = read_model(result.content).main
    assert {main.tensors[i].dtype for op in main.operators for i in op.outputs} == {"int8"}
    assert accuracy(result.content, data) >= accuracy(twin.read_bytes(), data) - 0.02
    is_told = any("Input 0 now has scale" in note for note in result.notes)
    assert is_told == (result.changes[0].kind == "input_clipping")


def test_the_command_says_what_each_change_gained(tmp_path):
    path = tmp_path / "mended.tflite"
    said = luci("repair", SICK, "--float", KERAS3, "--data", TRAIN_SET, "-o", path).output
    for words in ("1. input_clipping", "2. hidden_clipping", "On 100 samples", "Input 0 now has"):
        assert words in said
    assert accuracy(path.read_bytes(), TEST) >= 0.9725 - 0.02


def test_an_output_that_is_named_as_c_is_said_to_be_a_model(tmp_path):
    path = tmp_path / "model.c"
    said = luci("repair", INT8, "--float", FLOAT, "--data", TRAIN_SET, "-o", path).output
    assert "For C, pass it to `luci export`" in said and path.read_bytes() == INT8.read_bytes()


def test_a_healthy_model_stays_as_it_is():
    result = repair(INT8, TRAIN, FLOAT)
    assert result.passed and not result.changes and result.content == INT8.read_bytes()


def test_a_model_that_beats_its_twin_is_not_made_worse():
    """The labels are the sick model's own answers, so each step toward the twin loses accuracy."""
    data = {"x": TRAIN["x"], "y": real_outputs(SICK.read_bytes(), TRAIN["x"]).argmax(axis=1)}
    result = repair(SICK, data, FLOAT, allow_16x8=True)
    assert result.content == SICK.read_bytes()
    assert "further from the held-out labels" in result.notes[0]
    assert result.notes[1].endswith("go further with --finetune.")


def test_whole_numbers_may_be_real_or_raw(tmp_path):
    np.save(data := tmp_path / "counts.npy", np.rint(TRAIN["x"]).astype(np.int8))
    command = "repair", SICK, "--float", FLOAT, "--data", data, "-o", tmp_path / "mended.tflite"
    assert "taken as already quantized" in luci_json(*command)["notes"][-1]
    assert luci_json(*command, "--values", "real")["changes"][0]["kind"] == "input_clipping"


@pytest.mark.medium(quick=1)
@pytest.mark.parametrize("fault", ["bias", "weight", "scale"])
def test_damage_is_undone(fault):
    graph = read_model(INT8)
    _, last_step, dense, _ = graph.main.operators
    source, weights, bias = (graph.main.tensors[i] for i in dense.inputs)
    if fault == "bias":
        bias.data = bias.data + np.array([40_000, 0, 0, -40_000], np.int32)
    elif fault == "weight":
        weights.data = weights.data.clip(-10, 10)
    else:
        assert dense.inputs[0] == last_step.outputs[0]
        source.quantization = Quantization.of(source.scale, 100)
    want, broken = real_outputs(FLOAT.read_bytes(), TEST["x"]), serialize(graph)
    result = repair(broken, TRAIN, FLOAT, min_sqnr=25)
    assert {"bias": "corrected", "weight": "quantized", "scale": "one range"}[
        fault
    ] in result.changes[0].message
    assert sqnr(real_outputs(broken, TEST["x"]), want) < 20
    assert sqnr(real_outputs(result.content, TEST["x"]), want) > 30


@needs_corpus
def test_the_converters_bidirectional_lstm_gets_one_scale():
    case = Case("keras_lstm_bidirectional_int8")
    twin, x = case.folder / "float_twin.tflite", normal(2, 128, 5, 4).clip(-2, 2)
    result = repair(case.model_path, x[0], twin)
    want = real_outputs(twin.read_bytes(), x[1], run=run_litert)
    old, new = (real_outputs(c, x[1]) for c in (case.model_path.read_bytes(), result.content))
    assert result.changes[0].kind == "scale_mismatch" and sqnr(new, want) > sqnr(old, want) + 6


def test_16x8_is_used_only_if_allowed():
    """A small signal rides on a large one that is taken away again."""
    x, large, total, y = (tensor((1, 4)) for _ in range(4))
    twin = model(op("ADD", [x, large], [total]), op("SUB", [total, large], [y]), inputs=[x, large])
    data = normal(200, 4), 100 * normal(200, 4, seed=1)
    narrow = quantize(twin, data).content
    kept = repair(narrow, data, twin)
    assert not kept.passed and "int16" not in {
        t.dtype for t in read_model(kept.content).main.tensors
    }
    wide = repair(narrow, data, twin, allow_16x8=True)
    assert wide.changes[-1].kind == "int16x8" and end_types(wide.content) == ["int8"] * 3
    assert sqnr(real_outputs(wide.content, *data), data[0]) > 28


def test_bad_input():
    with pytest.raises(InputError, match="computes in float"):
        repair(FLOAT, TRAIN, FLOAT)
    with pytest.raises(InputError, match="too few calibration samples: 20"):
        repair(SICK, TRAIN["x"][:20], FLOAT)


@pytest.mark.parametrize("value", [np.inf, 3e38])
def test_a_twins_weight_that_no_range_holds_is_named(value):
    twin = read_model(FLOAT)
    weights = twin.main.tensors[twin.main.operators[0].inputs[1]]
    weights.data = weights.data.copy()
    weights.data[0, 2] = value
    with pytest.raises(LuciError, match="infinity"):
        repair(INT8, TRAIN["x"][:32], twin)


def test_layers_may_share_a_bias():
    x, hidden, y = (tensor((1, 4)) for _ in range(3))
    constants = const(normal(4, 4) / 2), const(normal(4))
    layers = (op("FULLY_CONNECTED", [a, *constants], [b]) for a, b in ((x, hidden), (hidden, y)))
    twin, data = model(*layers), normal(64, 4)
    graph = read_model(sound := quantize(twin, data).content)
    first, second = graph.main.operators
    second.inputs[2] = first.inputs[2]
    mended, want = repair(graph, data, twin, min_sqnr=30).content, real_outputs(twin, data)
    assert sqnr(real_outputs(mended, data), want) > sqnr(real_outputs(sound, data), want) - 1


@pytest.mark.parametrize("is_sick", [False, True])
def test_raw_data_for_an_input_with_a_scale_for_each_channel(is_sick):
    constants = const(normal(4, 4)), const(normal(4))
    twin = model(op("FULLY_CONNECTED", [tensor((1, 4)), *constants], [tensor((1, 4))]))
    scales, zero_points = np.float32([0.03, 0.04, 0.05, 0.06]), np.array([0, 3, -5, 9])
    raw = (np.rint(normal(64, 4) / scales) + zero_points).clip(-128, 127).astype(np.int8)
    x = np.float32((raw - zero_points) * scales)
    graph = read_model(quantize(twin, x / 8 if is_sick else x).content)
    main, (inner,) = graph.main, graph.main.inputs
    by_channel = Quantization(scales, zero_points, 1)
    outer = main.add_tensor(replace(main.tensors[inner], name="raw", quantization=by_channel))
    real = main.add_tensor(replace(main.tensors[inner], dtype="float32", quantization=None))
    main.operators[:0] = [
        Operator("DEQUANTIZE", [outer], [real], version=2),
        Operator("QUANTIZE", [real], [inner]),
    ]
    main.inputs, graph.signatures = [outer], []
    result = repair(graph, raw, twin, min_sqnr=25)
    assert (result.before.passed, result.passed) == (not is_sick, True)
    got = Interpreter(result.content).run_many(raw, dequantize=True)
    assert sqnr(got.reshape(64, 4), real_outputs(twin, x, run=run_litert).reshape(64, 4)) > 25


def test_stale_shapes_are_corrected_by_repair_and_by_the_advice():
    middle, weights = tensor((2, 4)), const(np.eye(4), "float32")
    twin = model(
        op("FULLY_CONNECTED", [tensor((2, 4)), weights], [middle]),
        op("TANH", [middle], [tensor((2, 4))]),
    )
    x = np.random.default_rng(0).uniform(-1, 1, (64, 2, 4)).astype("float32")
    graph = read_model(quantize(twin, x).content)
    graph.main.tensors[graph.main.operators[0].outputs[0]].shape = (1, 4)
    stale = serialize(graph)
    assert "`luci convert`" in check(stale).findings[0].fix
    assert check(convert(stale).content).outcome == "right"
    result = repair(stale, x, twin, runtime="tflm")
    assert result.passed and not result.before.passed and not result.changes
    assert any("have been corrected" in note for note in result.notes)
