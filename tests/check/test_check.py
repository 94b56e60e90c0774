import json
import re

import numpy as np
import pytest

from luci_py import InputError
from luci_py.check import RUNTIMES
from luci_py.graph import Graph, Operator, Subgraph, Tensor
from luci_py.peers.tflm import TYPES
from luci_py.validate import check
from tests.support.corpus import ROOT, Case, needs_corpus
from tests.support.examples import luci, luci_unchecked
from tests.support.lstms import random_lstm
from tests.support.making import const, model, op, tensor

EXAMPLE = ROOT / "models" / "gestures_int8.tflite"


def kinds(report):
    return {(problem.severity, problem.kind) for problem in report.findings}


def test_a_sound_model_passes_with_its_resolver():
    result = luci_unchecked("check", EXAMPLE)
    assert result.exit_code == 0
    assert re.findall(r"Resolver<(\d+)>|\.Add(\w+)\(\);", result.output) == [
        ("4", ""),
        ("", "FullyConnected"),
        ("", "Softmax"),
        ("", "StridedSlice"),
        ("", "UnidirectionalSequenceLSTM"),
    ]


def test_every_fault_of_a_model_that_luci_cannot_run_is_listed(tmp_path):
    x, y, z = (tensor((2,), "uint8", 0.5) for _ in range(3))
    path = tmp_path / "odd.tflite"
    path.write_bytes(model(op("SIGN", [x], [y]), op("ADD", [y, y], [z])))
    result = luci_unchecked("check", path, "--json")
    report = json.loads(result.output)
    assert (result.exit_code, report["verdict"], report["outcome"]) == (1, "fail", "refused")
    found = [(problem["op_index"], problem["kind"]) for problem in report["findings"]]
    assert found == [(0, "unsupported_operator"), (1, "unsupported_type")]
    assert "SIGN #0" in luci_unchecked("check", path).output


def test_warnings_fail_only_when_strict():
    statuses = [
        luci_unchecked("check", EXAMPLE, "--runtime", "cmsis-nn", *x).exit_code
        for x in ([], ["--strict"])
    ]
    assert statuses == [0, 1]


def test_bad_input(tmp_path):
    (tmp_path / "junk").write_bytes(b"no model")
    luci("check", tmp_path / "junk", status=2)
    with pytest.raises(InputError, match="tflm, cmsis-nn"):
        check(EXAMPLE, "tvm")


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_operators_without_operands_give_a_report(runtime):
    operators = [Operator(kind, [-1] * n, []) for kind in (*TYPES, "LSTM") for n in (0, 3)]
    graph = Graph([Subgraph([Tensor("x", "int8", ())], operators, [0], [0])])
    assert check(graph, runtime).notes[0].startswith("Shapes are taken on trust")


def test_a_wrong_declared_shape_matters_where_shapes_are_not_worked_out():
    content = model(op("MUL", [tensor((2, 4)), const(2, "float32")], [tensor((1, 4))]))
    assert [check(content, name).outcome for name in ("tflm", "litert")] == ["wrong", "right"]


@needs_corpus
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("keras_lstm_bidirectional_int8", {("warning", "scale_mismatch")}),
        ("lstm_int8_cell_scale_not_pow2", {("warning", "cell_scale")}),
        ("digits_healthy", set()),
        ("kws_int8", set()),
    ],
)
def test_faults_of_the_model_are_warnings(name, expected):
    assert kinds(check(Case(name).model_path)) == expected


@pytest.mark.parametrize(("steps", "severity"), [(1, "wrong"), (5, "warning")])
@pytest.mark.parametrize("runtime", ["cmsis-nn", "one"])
def test_lost_state(runtime, steps, severity):
    content = random_lstm(np.random.default_rng(0), "int8", size=(2, steps, 3, 4))
    assert (severity, "state_lost") in kinds(check(content, runtime))


@needs_corpus
def test_ones_start_from_raw_zero_is_called_wrong():
    case = Case("lstm_int8_zero_points_high_low")
    assert np.abs(case.arrays["one_out0"][0].astype(int) - case.outputs[0][0]).max() > 10
    assert ("wrong", "wrong_result") in kinds(check(case.model_path, "one"))


def test_a_maximum_along_an_axis_does_not_rescale():
    x, y = tensor((1, 4), "int16", 0.5), tensor((1,), "int16", 0.25)
    maximum = model(op("REDUCE_MAX", [x, const([1], "int32")], [y]))
    assert ("warning", "scale_mismatch") in kinds(check(maximum, "tflm"))
