import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from luci_py.formats import read_model, write_model
from luci_py.graph import Tensor
from tests.support.corpus import ROOT
from tests.support.examples import INT8, MODELS, TEST_SET, luci, luci_json, raw_samples
from tests.support.making import model, op, tensor
from tests.support.oracles import run_tflm


@pytest.mark.parametrize("stream", [False, True])
def test_run_saves_outputs(tmp_path, stream):
    np.save(tmp_path / "x.npy", raw_samples(5))
    luci("run", INT8, tmp_path / "x.npy", "-o", tmp_path / "y.npz", *["--stream"] * stream)
    (expected,) = run_tflm(INT8.read_bytes(), [raw_samples(5)], reset=not stream)
    assert_array_equal(np.load(tmp_path / "y.npz")["out0"], expected)


def test_run_prints_values_and_accuracy():
    result = luci_json("run", INT8, TEST_SET, "--dequantize")
    scores = np.array(result["outputs"][0]["values"])
    assert result["accuracy"] == np.mean(scores.argmax(-1).ravel() == np.load(TEST_SET)["y"]) > 0.9
    assert f"{result['accuracy']:.2%}" in luci("run", INT8, TEST_SET).output


def test_run_without_inputs_takes_zeros():
    (expected,) = run_tflm(INT8.read_bytes(), [np.full((1, 1, 24, 3), -18, np.int8)])
    assert luci_json("run", INT8)["outputs"][0]["values"] == expected.tolist()


def test_run_never_overwrites_its_input(tmp_path):
    np.savez(tmp_path / "x.npz", x=raw_samples(1))
    result = luci("run", INT8, tmp_path / "x.npz", "-o", tmp_path / "x.npz", status=2)
    assert "also an input" in result.stderr


def test_inspect():
    described = luci_json("inspect", INT8)
    assert described["operators"][0]["kind"] == "UNIDIRECTIONAL_SEQUENCE_LSTM"
    assert described["inputs"][0]["shape"] == [1, 24, 3]
    ends = [block["offset"] + block["size"] for block in described["arena_map"]]
    assert 0 < max(ends) <= described["arena_bytes"]
    assert f"Arena: {described['arena_bytes']:,} bytes" in luci("inspect", INT8).output


def test_inspect_shows_a_model_that_cannot_run_and_keeps_names_text(tmp_path):
    x = tensor([1])
    x.name = "\x1b[2J[bold]x"
    (tmp_path / "m.tflite").write_bytes(model(op("SIGN", [x], [tensor([1])])))
    result = luci("inspect", tmp_path / "m.tflite", status=2)
    assert r"\x1b[2J[bold]x" in result.stdout
    assert "(SIGN): this operator is not supported" in result.stderr


def test_a_long_table_has_every_row_in_line(tmp_path):
    graph = read_model(INT8)
    for n in range(1000):
        graph.main.add_tensor(Tensor(f"{{{n}}}\a", "bool", (1,)))
    write_model(graph, tmp_path / "m.tflite")
    rows = [row for row in luci("inspect", tmp_path / "m.tflite").stdout.split("\n") if "{" in row]
    assert [row.split()[1] for row in rows] == [rf"{{{n}}}\x07" for n in range(1000)]
    assert len({row.index("bool") for row in rows}) == 1


@pytest.mark.parametrize(
    ("name", "kind"),
    [("gestures_int8", "UNIDIRECTIONAL_SEQUENCE_LSTM"), ("gestures_keras3_float", "WHILE")],
)
def test_bench_lists_each_operator_once(name, kind):
    arguments = ("bench", MODELS / f"{name}.tflite", "--seconds", 0.01)
    kinds = [row["kind"] for row in luci_json(*arguments)["operators"]]
    assert (kinds.count(kind), kinds[-1]) == (1, "SOFTMAX")
    assert "us per invoke" in luci(*arguments).output


@pytest.mark.parametrize("command", ["run", "inspect", "bench"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (INT8.read_bytes()[:900], "truncated"),
        (b"PK\3\4" * 9, "zip"),
    ],
    ids=["missing", "empty", "truncated", "foreign"],
)
def test_bad_models_exit_with_2(tmp_path, command, content, cause):
    path = tmp_path / "m.tflite"
    if content is not None:
        path.write_bytes(content)
    message = luci_json(command, path, status=2)["error"]
    assert str(path) in message
    assert cause in message.replace(str(path), "")


def test_bench_needs_a_time():
    assert "--seconds" in luci_json("bench", INT8, "--seconds", "nan", status=2)["error"]


def test_limits_are_flags():
    assert "--limit work=" in luci("run", INT8, "--limit", "work=10", status=2).stderr
    assert "NAME=NUMBER" in luci_json("run", INT8, "--limit", "x", status=2)["error"]


def test_as_a_process_there_is_no_traceback():
    command = [sys.executable, "-m", "luci_py", "run", "nothing.tflite"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
