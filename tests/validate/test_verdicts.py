"""A verdict must not promise more than was established."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from luci_py import InputError
from luci_py.evaluation.dequantizing import dequantized
from luci_py.evaluation.scoring import Score
from luci_py.evaluation.tasks import Task
from luci_py.formats import serialize, write_model
from luci_py.graph import Operator
from luci_py.quantize import quantize, repair
from luci_py.validate import validate
from luci_py.validate.wording import effect
from tests.support import networks as nets
from tests.support.examples import luci, luci_unchecked
from tests.support.making import const, op, tensor
from tests.support.networks import FLOAT, HEALTHY, SICK, TEST, by_the_peers
from tests.support.oracles import run_tflm
from tests.validate.test_validation import X, Y

KERAS3 = nets.MODELS / "gestures_keras3_float.tflite"


def dense_pair(units=4):
    rng = np.random.default_rng(0)
    first = nets.dense(rng, tensor((1, 9)), 8)
    twin = nets.graph_of([first, nets.dense(rng, nets.result(first), units)])
    (x,) = nets.samples_for(rng, twin, 128)
    return nets.quantized(twin, (x,)), twin, x


def saved(folder, model, twin, **arrays):
    """The arguments that name these as files."""
    write_model(model, folder / "model.tflite")
    write_model(twin, folder / "twin.tflite")
    np.savez(folder / "data.npz", **arrays)
    return folder / "model.tflite", "--float", folder / "twin.tflite", "--data", folder / "data.npz"


def with_stale_shape():
    model, twin, x = dense_pair()
    model.main.tensors[model.main.outputs[0]].shape = (1, 2)
    return model, twin, x


def test_a_stale_shape_is_a_warning_at_the_top_and_fails_on_request(tmp_path):
    model, twin, x = with_stale_shape()
    assert run_tflm(serialize(model), [np.zeros((1, 1, 9), "int8")])[0].size == 2
    arguments = saved(tmp_path, model, twin, x=x)
    run = luci_unchecked("validate", *arguments)
    assert run.exit_code == 0
    assert run.output.splitlines()[2] == "runtime_mismatch (warning)"
    luci("validate", *arguments, "--runtime", "tflm", status=1)
    luci("validate", *arguments, "--runtime", "litert")
    mended = tmp_path / "out.tflite"
    luci("repair", "-o", mended, *arguments, "--runtime", "tflm")
    assert run_tflm(mended.read_bytes(), [np.zeros((1, 1, 9), "int8")])[0].size == 4
    first = json.loads(luci_unchecked("validate", *arguments, "--json").output)["findings"][0]
    assert (first["kind"], first["severity"], first["op_index"]) == (
        "runtime_mismatch",
        "warning",
        1,
    )
    report = validate(model, x, twin, runtime="tflm")
    assert [c.name for c in report.checks if not c.passed] == ["runtime_mismatch"]
    assert [(f.kind, f.severity) for f in report.findings] == [("runtime_mismatch", "error")]
    assert re.search("<h3>(.*)", report.to_html())[1] == "Cause: runtime mismatch"


def test_a_named_runtime_is_checked_and_its_arithmetic_is_not_claimed():
    report = validate(HEALTHY, TEST, FLOAT, runtime="litert", diagnosis_samples=4)
    assert report.passed and report.checks[-1].name == "runtime_mismatch"
    assert "arithmetic of tflm" in report.notes[-1]
    for tool, files in ((validate, [HEALTHY, TEST]), (quantize, [FLOAT, TEST])):
        with pytest.raises(InputError, match="no runtime 'micro'"):
            tool(*files, runtime="micro")


def test_what_is_written_fails_if_tflite_micro_refuses_it(tmp_path):
    model, twin, x = dense_pair()
    for main in (model.main, twin.main):
        # TFLite Micro transposes at most five axes.
        for kind, operand, shape in (
            ("RESHAPE", (1, 1, 1, 1, 2, 2), (1, 1, 1, 1, 2, 2)),
            ("TRANSPOSE", (5, 4, 3, 2, 1, 0), (2, 2, 1, 1, 1, 1)),
        ):
            result = replace(main.tensors[main.outputs[0]], shape=shape)
            second, output = map(main.add_tensor, (const(operand, "int32"), result))
            main.operators.append(Operator(kind, [main.outputs[0], second], [output], {}))
            main.outputs = [output]
    for result in (quantize(twin, x), repair(model, x, twin)):
        assert result.report.runtime_mismatch.evidence["outcome"] == "refused"
        assert [c.name for c in result.report.checks if not c.passed] == ["runtime_mismatch"]
        assert not any("can go further" in note for note in result.notes)
    assert quantize(twin, x, runtime="litert").passed
    assert quantize(twin, x, tmp_path / "for_one.circle").passed


def test_a_fused_gru_that_was_asked_for_is_only_a_warning():
    graph, x = nets.quantized_gru()
    twin = dequantized(graph)
    result = quantize(twin, x, fused_gru=True)
    assert result.passed and result.report.runtime_mismatch.severity == "warning"
    assert repair(result.content, x, twin).passed
    assert not quantize(twin, x, fused_gru=True, runtime="tflm").passed


def test_the_sizes_before_and_after_are_printed(tmp_path):
    model, _, twin, *data = saved(tmp_path, *dense_pair()[:2], x=dense_pair()[2])
    out = tmp_path / "out.tflite"
    for command, source, *more in (("quantize", twin), ("repair", model, "--float", twin)):
        arguments = command, source, *more, *data, "-o", out
        printed = luci_unchecked(*arguments).output
        sizes = source.stat().st_size, out.stat().st_size
        assert "{:,} bytes before, {:,} after".format(*sizes) in printed
        result = json.loads(luci_unchecked(*arguments, "--json").output)
        assert (result["bytes_before"], result["bytes"]) == sizes


def test_the_spread_of_the_targets_ignores_each_channels_offset():
    y, score = np.random.default_rng(0).normal([0, 1e8], [1, 2], (100, 2)), Score(Task())
    for part in np.split(y, 4):
        score.add([part[:, None]], [part[:, None]], part)
    assert score.target_spread == pytest.approx(np.sqrt(y.var(axis=0).mean()))


def test_a_regression_fails_if_its_error_grows_by_a_tenth(tmp_path):
    _, twin, x = dense_pair(2)
    model = nets.quantized(twin, (x,), {twin.main.outputs[0]: 5})
    wanted, got = (output[:, 0].astype(float) for output in by_the_peers(model, twin, x))
    noise = np.random.default_rng(1).normal(size=wanted.shape) * (got - wanted).std()
    y = wanted + noise
    growth = np.sqrt(np.mean((got - y) ** 2) / np.mean(noise**2)) - 1
    report = validate(model, {"x": x, "y": y}, twin)
    (missed,) = (check for check in report.checks if not check.passed)
    assert (missed.name, missed.value) == ("max_error_growth", pytest.approx(growth, abs=1e-3))
    assert report.findings[0].kind == "activation_resolution"
    assert validate(model, {"x": x, "y": wanted + 4 * noise}, twin).passed
    arguments = saved(tmp_path, model, twin, x=x, y=y)
    luci("validate", *arguments, "--max-error-growth", growth + 0.01)


def test_a_growth_that_is_small_beside_the_targets_passes():
    model, twin, x = dense_pair(1)
    wanted, got = (output.ravel() for output in by_the_peers(model, twin, x))
    y = wanted + np.random.default_rng(1).normal(0, 0.01 * wanted.std(), wanted.shape)
    before, after = (np.sqrt(np.mean((output - y) ** 2)) for output in (wanted, got))
    assert 1.1 * before < after < before + 0.01 * y.std()
    assert validate(model, {"x": x, "y": y}, twin).passed


@pytest.mark.parametrize("command", ["quantize", "repair"])
def test_the_growth_is_judged_in_what_is_written(tmp_path, command):
    model, twin, x = dense_pair()
    files = saved(tmp_path, model, twin, x=x, y=by_the_peers(model, twin, x)[0][:, 0])
    arguments = command, *files[2 * (command == "quantize") :], "-o", tmp_path / "out.tflite"
    for flags in ([], ["--max-error-growth", 1e9]):
        checks = json.loads(luci_unchecked(*arguments, *flags, "--json").output)["validation"][
            "checks"
        ]
        assert checks[0]["name"] == "max_error_growth"
        assert (checks[0]["limit"] == 1e9) == bool(flags)
    np.savez(tmp_path / "data.npz", x=x)
    assert "needs regression targets" in luci_unchecked(*arguments, "--max-error-growth", 1).output


@pytest.mark.parametrize("stream", [False, True])
def test_a_model_whose_twin_has_no_state_is_always_told_to_reset(stream):
    order = np.argsort(Y, kind="stable")
    model = quantize(KERAS3, X[:16]).content
    for data in ({"x": X[order], "y": Y[order]}, X[:1]):
        report = validate(model, data, KERAS3, stream=stream, diagnosis_samples=32)
        assert "must reset it before each sample" in report.reset_warning
        assert not any("validate with --stream" in note for note in report.notes)


@pytest.mark.parametrize(("runs", "advice"), [(1, "sorted by class"), (2, "with --stream")])
def test_sorted_classes_are_no_evidence_of_a_stream(runs, advice):
    # This LSTM averages its noisy input, so it gains from what the last sample left.
    layer = nets.lstm(np.random.default_rng(0), tensor((1, 1, 1)), 1)
    for position, value in zip(
        (*range(1, 9), 12, 13, 14, 15), [0, 0, 1, *[0] * 6, 2, 0, 3], strict=True
    ):
        layer[1][position].data[:] = value + 1e-3
    twin = nets.graph_of([layer])
    y = np.tile(np.repeat([0, 1], 100), runs)
    x = np.random.default_rng(0).normal(y - 0.5, 1).astype("float32").reshape(-1, 1, 1, 1)
    model = nets.quantized(twin, (x,))
    end = model.main.tensors[model.main.outputs[0]]
    for graph, last in (
        (twin, tensor(end.shape)),
        (model, tensor(end.shape, "int8", 1 / 256, -128)),
    ):
        main = graph.main
        main.operators.append(Operator("LOGISTIC", main.outputs, [main.add_tensor(last)], {}))
        main.outputs = [*main.operators[-1].outputs]
    notes = validate(model, {"x": x, "y": y}, twin).notes
    assert [advice in note for note in notes if "Accuracy rises" in note] == [True]


def test_an_unbounded_error_is_not_printed_as_a_measurement(tmp_path):
    rng = np.random.default_rng(0)
    layer = nets.dense(rng, tensor((1, 9)), 4)
    # An output that is zero in float, because its two halves cancel.
    other = nets.dense(rng, layer[1][0], 4)
    for ours, theirs in zip(other[1][1:], layer[1][1:], strict=True):
        ours.data = -theirs.data
    add = op("ADD", [nets.result(layer), nets.result(other)], [tensor((1, 4))])
    twin = nets.graph_of([layer, other, add])
    (x,) = nets.samples_for(rng, twin)
    add[1][1] = add[1][0]
    model = nets.quantized(nets.graph_of([layer, other, add]), (x,), {3: 0.5})
    model.main.operators[2].inputs = twin.main.operators[2].inputs
    page = tmp_path / "page.html"
    printed = luci_unchecked(
        "validate", *saved(tmp_path, model, twin, x=x), "-v", "--html", page
    ).output
    assert "minus infinity" in printed and "dwarf the output" in " ".join(printed.split())
    assert "-150" not in printed + page.read_text()
    score = Score(Task())
    score.add([np.ones((1, 1, 1))], [np.full((1, 1, 1), np.nan)], None)
    assert "infinity or NaN" in effect(score)


def test_repair_does_not_advise_itself():
    assert "`luci repair`" in validate(SICK, X[:64], FLOAT).findings[0].fix
    result = repair(SICK, X[:64], FLOAT, min_sqnr=90)
    assert result.report.findings and result.before.findings
    assert "luci repair" not in json.dumps(result.to_dict())
    assert result.before.findings[0].fix.endswith("in the same units and scaling.")
