"""Faults that are planted in GRUs, integer loops and one-step cells are named, and mended."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from luci_py import Builder, InputError
from luci_py.cli import main
from luci_py.formats import read_model, serialize
from luci_py.graph import Quantization
from luci_py.graph.flow import Flow
from luci_py.quantize import quantize, repair
from luci_py.validate import trace, validate
from tests.quantize import looped
from tests.recognize import networks
from tests.recognize.networks import UNITS
from tests.support import dtln
from tests.support.step_cells import FORMS, StepModel
from tests.validate import planting
from tests.validate.planting import body_of, one_step, operators, rescale, rescale_rows, sequence

GRU_GATES, LSTM_GATES = ["update", "reset", "candidate"], ["input", "forget", "cell", "output"]
STRICT = {"min_sqnr": 28}


def cause(layer, graph, kind, role, gate=None, mends=True):
    """Check the first finding, and that repair brings the model back."""
    assert layer.validate(**STRICT).passed
    report = layer.validate(graph, **STRICT)
    found = report.findings[0]
    assert (found.kind, found.tensor_role, found.gate) == (kind, role, gate), found.message
    assert not report.passed and found.time_step is not None
    if mends:
        result = layer.repair(graph, **STRICT)
        assert result.passed and result.changes[0].kind == kind, result.changes
    return found


@pytest.mark.parametrize(
    ("layer", "kind", "form", "gates", "steps"),
    [
        (lambda: sequence("gru", fused=True), "GRU", "fused", GRU_GATES, networks.STEPS),
        (lambda: sequence("gru_before", fused=True), "GRU", "fused", GRU_GATES, networks.STEPS),
        (lambda: sequence("gru"), "GRU", "loop", GRU_GATES, networks.STEPS),
        (lambda: sequence("gru_before"), "GRU", "loop", GRU_GATES, networks.STEPS),
        (lambda: sequence("lstm_peephole"), "LSTM", "loop", LSTM_GATES, networks.STEPS),
        (lambda: sequence("rnn"), "RNN", "loop", [], networks.STEPS),
        (lambda: one_step("gru"), "GRU", "step", GRU_GATES, planting.STEPS),
        (lambda: one_step("packed lstm"), "LSTM", "step", LSTM_GATES, planting.STEPS),
    ],
)
def test_a_healthy_layer_is_measured_by_gate_and_step(layer, kind, form, gates, steps):
    report = layer().validate()
    assert report.passed and not report.lstms
    assert [f.kind for f in report.findings if f is not report.runtime_mismatch] == []
    [cell] = report.cells
    assert (cell.kind, cell.form, [*cell.gates]) == (kind, form, gates)
    for errors in cell.vectors().values():
        assert len(errors.sqnr_db_by_step) == steps and 25 < errors.sqnr_db < 100
    assert bool(report.loop_operators) == (form == "loop")
    assert f"Gates by time step: {cell.title}" in report.to_html()
    assert json.loads(json.dumps(report.to_dict()))["cells"][0]["form"] == form


@pytest.mark.parametrize("gate", range(3))
@pytest.mark.parametrize(("position", "role"), [(1, "input"), (2, "recurrent")])
def test_a_gate_s_scale_in_a_fused_gru(gate, position, role):
    layer = sequence("gru", fused=True)
    graph = layer.graph()
    [op] = operators(graph.main, "LUCI_GRU")
    rescale_rows(graph.main, op, position, 4, slice(gate * UNITS, (gate + 1) * UNITS))
    name = GRU_GATES[gate]
    found = cause(layer, graph, "scale_mismatch", f"{role}_to_{name}_weights", name, gate == 0)
    assert found.evidence["factor"] == pytest.approx(4, rel=0.02)
    assert found.tensor_index == op.inputs[position]


def test_a_bias_scale_in_a_fused_gru():
    layer = sequence("gru", fused=True)
    graph = layer.graph()
    bias = graph.main.tensors[operators(graph.main, "LUCI_GRU")[0].inputs[4]]
    rescale(bias, 1 / 8)
    bias.data = bias.data * 8
    cause(layer, graph, "scale_mismatch", "candidate_gate_bias", "candidate")


@pytest.mark.parametrize(
    ("factor", "kind"), [(1 / 4, "hidden_clipping"), (16, "hidden_resolution")]
)
def test_the_range_of_a_fused_gru(factor, kind):
    layer = sequence("gru_before", fused=True)
    graph = layer.graph()
    flow = Flow(graph.main)
    [output] = operators(graph.main, "LUCI_GRU")[0].outputs
    for index in flow.following([output]):
        rescale(graph.main.tensors[index], factor)
    cause(layer, graph, kind, "hidden_state")


@pytest.mark.medium(quick=1)
@pytest.mark.parametrize("fused", [True, False])
def test_a_weight_outlier(fused):
    layer = sequence("gru_before", fused=fused)
    graph = layer.graph()
    if fused:
        weights = graph.main.tensors[operators(graph.main, "LUCI_GRU")[0].inputs[2]]
    else:
        body = body_of(graph)[1]
        weights = body.tensors[operators(body, "FULLY_CONNECTED")[1].inputs[1]]
    planting.add_outlier(weights, UNITS + 1, 50)
    found = layer.validate(graph, **STRICT).findings[0]
    assert found.kind == "weight_outlier" and found.tensor_role.startswith("recurrent_")
    assert found.gate == "reset" and found.evidence["position"] == [UNITS + 1, 0]
    assert layer.repair(graph, **STRICT).passed


def cancelling_gru(biases, steps):
    """The state settles near 1, and then the update gate is 20 - 18."""
    W, R, b = np.full((3, 4, 2), 0.3), np.zeros((3, 4, 4)), np.zeros((biases, 4))
    b[0], b[2], R[0] = -20, 1, np.eye(4) * 28
    builder = Builder()
    builder.add("input", "x", shape=(1, steps, 2))
    builder.add("gru", "y", "x", W=W, R=R, b=b, linear_before_reset=biases == 4)
    return builder.to_bytes()


@pytest.mark.parametrize(
    ("shape", "run"), [((8, 20, 2), {"steps": 20}), ((64, 2), {"stream": True})]
)
def test_the_recurrent_half_takes_the_state_of_the_invoke_before(shape, run):
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    result = quantize(cancelling_gru(3, 1), x, types="int16x8", fused_gru=True, min_sqnr=40, **run)
    assert result.report.findings[0].evidence["recurrent_half"][1] > 19


@pytest.mark.parametrize("biases", [3, 4])
def test_halves_that_cancel_in_a_fused_gru(biases):
    x = np.random.default_rng(0).normal(size=(32, 1, 20, 2)).astype(np.float32)
    twin = cancelling_gru(biases, 20)
    found = quantize(twin, x, types="int16x8", fused_gru=True, min_sqnr=40).report.findings[0]
    assert (found.kind, found.gate) == ("gate_saturation", "update")
    assert found.evidence["input_half"][0] < -19 and found.evidence["recurrent_half"][1] > 19
    assert quantize(twin, x, types="int16x8", min_sqnr=35).passed and "--fused-gru" in found.fix


def test_a_loop_s_int16_state_is_not_advised_to_be_int16():
    found = sequence("gru").validate(min_sqnr=70).findings
    fixes = [finding.fix for finding in found if finding.kind == "hidden_resolution"]
    assert fixes and all("but this copy of it has 8 bits" in fix for fix in fixes)


def test_a_gate_s_scale_in_a_loop():
    layer = sequence("gru")
    graph = layer.graph()
    loop, body = body_of(graph)
    dense = operators(body, "FULLY_CONNECTED")[1]
    rescale(body.tensors[dense.inputs[1]], 6, slice(UNITS))
    found = cause(layer, graph, "scale_mismatch", "recurrent_to_update_weights", "update")
    assert (found.op_index, found.tensor_index) == (graph.main.operators.index(loop), None)
    assert graph.subgraphs[found.in_loop.subgraph] is body
    assert body.operators[found.in_loop.op_index] is dense
    assert found.in_loop.tensor_index == dense.inputs[1]


@pytest.mark.medium
def test_a_bias_scale_in_a_loop():
    layer = sequence("gru")
    graph = layer.graph()
    body = body_of(graph)[1]
    bias = body.tensors[operators(body, "FULLY_CONNECTED")[-1].inputs[2]]
    rescale(bias, 1 / 4)
    bias.data = bias.data * 4
    cause(layer, graph, "scale_mismatch", "candidate_gate_bias", "candidate")


@pytest.mark.medium(quick=1)
@pytest.mark.parametrize(
    ("factor", "kind"), [(1 / 8, "hidden_clipping"), (2**12, "hidden_resolution")]
)
def test_the_state_of_a_loop(factor, kind):
    layer = sequence("gru")
    graph = layer.graph()
    planting.rescale_loop_state(graph, factor)
    cause(layer, graph, kind, "hidden_state")


def test_a_state_that_changes_its_scale_between_turns():
    layer = sequence("gru")
    graph = layer.graph()
    body = body_of(graph)[1]
    [state] = (i for i in body.inputs if len(body.tensors[i].shape) == 2)
    planting.rescale_activation(body, [state], 1 / 2)
    found = layer.validate(graph, **STRICT).findings[0]
    assert found.kind == "scale_mismatch" and f"tensor {state} of subgraph" in found.fix
    assert layer.repair(graph, **STRICT).passed


@pytest.mark.medium
def test_two_faults_in_a_loop_are_both_mended():
    layer = sequence("gru")
    graph = layer.graph()
    body = body_of(graph)[1]
    planting.rescale_loop_state(graph, 1 / 64)
    rescale(body.tensors[operators(body, "FULLY_CONNECTED")[1].inputs[1]], 6, slice(UNITS))
    result = layer.repair(graph, **STRICT)
    assert result.passed
    assert {"hidden_clipping", "scale_mismatch"} <= {change.kind for change in result.changes}


@pytest.mark.medium(quick=1)
@pytest.mark.parametrize(
    ("factor", "kind"), [(1 / 32, "gate_saturation"), (2**12, "gate_resolution")]
)
@pytest.mark.parametrize("is_loop", [True, False])
def test_the_range_of_a_gate_s_sum(is_loop, factor, kind):
    layer = sequence("gru") if is_loop else one_step("gru")
    graph = layer.graph()
    subgraph = body_of(graph)[1] if is_loop else graph.main
    planting.rescale_activation(subgraph, operators(subgraph, "TANH")[0].inputs, factor)
    found = cause(layer, graph, kind, "candidate_gate_sum", "candidate")
    assert found.evidence["damage_after"] < 1e-4


@pytest.mark.medium(quick=1)
@pytest.mark.parametrize("form", FORMS)
def test_a_gate_s_scale_in_one_step(form):
    """The second block of rows is an LSTM's cell gate, and a GRU's update gate."""
    layer = one_step(form)
    graph, gate = layer.graph(), "cell" if "lstm" in form else "update"
    dense = operators(graph.main, "FULLY_CONNECTED")[1]
    rescale_rows(graph.main, dense, 1, 4, slice(8, 16))
    found = cause(layer, graph, "scale_mismatch", f"recurrent_to_{gate}_weights", gate)
    assert found.time_step >= 1, "the state is 0 at the first step"


@pytest.mark.medium(quick=1)
@pytest.mark.parametrize("form", ["lstm", "packed lstm", "gru"])
def test_a_clipped_state_in_one_step(form):
    layer = one_step(form)
    graph = layer.graph()
    planting.rescale_activation(graph.main, [graph.main.inputs[-1], graph.main.outputs[-1]], 1 / 16)
    kind = (
        ("cell_saturation", "cell_state") if "lstm" in form else ("hidden_clipping", "hidden_state")
    )
    found = cause(layer, graph, *kind)
    assert ("both lie in" in found.message) == ("packed" in form)
    assert [f.kind for f in layer.validate(graph).findings].count(kind[0]) == 1


def test_the_sums_of_a_cell_that_int8_cannot_hold():
    model = StepModel("packed lstm", gain=300)
    # Inputs of 0 and 1 are exact in int8, so all the error comes from the cell.
    x = (one_step("lstm").x > 0).astype(np.float32)
    options = {"steps": planting.STEPS, "feedback": model.feedback, "min_sqnr": 40}
    result = quantize(model.content, x, **options)
    assert not result.passed
    ranges = [f for f in result.report.findings if "damage_after" in f.evidence]
    assert any(f.gate for f in ranges) and all("--types auto" in f.fix for f in ranges)
    again = repair(result.content, x, model.content, **options)
    assert not again.passed and any("still fails" in note for note in again.notes)


def test_coarse_steps_beside_clipping_are_not_said_to_fit():
    builder = Builder()
    builder.add("input", "x", shape=(1, 16))
    builder.add("fully_connected", "y", "x", weights=np.eye(16)[1:] * 1.0)
    twin, rng = builder.to_bytes(), np.random.default_rng(0)
    x = (rng.normal(size=(200, 1, 16)) * [100, *[1] * 15]).astype(np.float32)
    graph = read_model(quantize(twin, x).content)
    graph.main.tensors[graph.main.inputs[0]].quantization = Quantization.of(1.0)
    found = next(f for f in validate(graph, x, twin).findings if f.kind == "input_resolution")
    assert found.evidence["clipped"] > 0.005
    assert "clipped too" in found.message and "fits" not in found.fix


@pytest.mark.medium
def test_an_unrolled_gru():
    steps = 6
    layer = planting.unrolled_gru(steps)
    [cell] = layer.validate().cells
    assert (cell.kind, cell.form) == ("GRU", "unrolled")
    assert (cell.first_step, len(cell.hidden_state.sqnr_db_by_step)) == (1, steps - 1)
    graph = layer.graph()
    planting.rescale_activation(graph.main, operators(graph.main, "TANH")[-2].inputs, 1 / 64)
    found = cause(layer, graph, "gate_saturation", "candidate_gate_sum", "candidate")
    assert found.time_step == steps - 2


def test_a_gate_that_is_clipped_at_all_unrolled_steps_makes_one_finding():
    layer = planting.unrolled_gru(6)
    graph = layer.graph()
    sums = [op.inputs[0] for op in operators(graph.main, "TANH")[1:]]
    planting.rescale_activation(graph.main, sums, 1 / 16)
    [found] = layer.validate(graph, **STRICT).findings
    assert (found.kind, found.gate, found.time_step) == ("gate_saturation", "candidate", 1)
    assert "4 more tensors" in found.message


@pytest.mark.parametrize("style", ["lstm", "gru"])
def test_the_weights_of_a_hybrid_loop(style):
    """As the converter writes it: the twin's own loop, with int8 weights."""
    twin = looped.sequence(style)
    graph, [x] = read_model(twin), looped.samples(twin)
    body = body_of(graph)[1]
    weights = body.tensors[operators(body, "FULLY_CONNECTED")[0].inputs[1]]
    weights.quantization = Quantization.of(np.abs(weights.data).max() / 127)
    weights.dtype, weights.data = "int8", weights.quantization.quantize(weights.data, "int8")
    assert validate(serialize(graph), x, twin).passed
    rescale(weights, 3)
    found = validate(serialize(graph), x, twin).findings[0]
    assert found.kind == "scale_mismatch" and found.in_loop and found.gate


@pytest.mark.parametrize("style", ["gru", "gru_before"])
def test_the_traces_of_a_gru_follow_its_formula(style):
    """The integer loop, the fused operator and the twin's own loop also show the same gates."""
    loop, fused = sequence(style), sequence(style, fused=True)
    cells = [trace(model, loop.x).cells[0] for model in (loop.twin, loop.content, fused.content)]
    assert [cell.form for cell in cells] == ["loop", "loop", "fused"]
    for cell in cells:
        z, n, h = (
            v.real for v in (cell.gates["update"], cell.gates["candidate"], cell.hidden_state)
        )
        assert h.shape == (len(loop.x), 1, networks.STEPS, UNITS)
        np.testing.assert_allclose(n, np.tanh(cell.before_activation["candidate"].real), atol=2e-3)
        np.testing.assert_allclose(
            h[:, :, 1:], (n + z * (np.roll(h, 1, 2) - n))[:, :, 1:], atol=2e-3
        )
        for name in GRU_GATES:
            np.testing.assert_allclose(cell.gates[name].real, cells[0].gates[name].real, atol=0.05)
    assert cells[1].hidden_state.raw.dtype == cells[2].hidden_state.raw.dtype == np.int16


def test_the_trace_of_one_step_continues_over_the_invokes():
    layer = one_step("packed lstm")
    seen = trace(layer.content, layer.x, **layer.options)
    [cell] = seen.cells
    i, f, g, o = (cell.gates[name].real for name in LSTM_GATES)
    c = cell.cell_state.real
    assert c.shape == (32, 1, planting.STEPS, 8)
    np.testing.assert_allclose(c[:, :, 1:], (f * np.roll(c, 1, 2) + i * g)[:, :, 1:], atol=2e-3)
    np.testing.assert_allclose(cell.hidden_state.real, o * np.tanh(c), atol=2e-3)
    assert seen.tensor(layer.graph().main.inputs[0]).real.shape == layer.x.shape


def test_the_command_prints_the_loop(tmp_path):
    layer = sequence("gru")
    graph = layer.graph()
    planting.rescale_loop_state(graph, 1 / 8)
    (tmp_path / "q.tflite").write_bytes(serialize(graph))
    np.save(tmp_path / "x.npy", layer.x)
    result = CliRunner().invoke(
        main, ["validate", f"{tmp_path}/q.tflite", "--data", f"{tmp_path}/x.npy"]
    )
    assert result.exit_code == 1
    assert "hidden_clipping" in result.output and "update gate" in result.output
    assert "Inside the GRU in the loop at operator" in result.output


@pytest.mark.parametrize("fused", [False, True])
def test_a_loop_with_other_weights_is_no_twin(fused):
    n = networks.Network()
    other = n.finish(n.swap(n.loop(networks.Cell("gru", 1), n.x)[0]))
    layer = sequence("gru", fused=fused)
    with pytest.raises(InputError, match="different network"):
        validate(layer.content, layer.x, other)


@pytest.mark.medium(quick=3)
@pytest.mark.parametrize("name", looped.MODELS)
def test_every_loop_is_examined(name):
    twin = looped.MODELS[name]()
    result = quantize(twin, looped.as_data(looped.samples(twin, 8)))
    loops = operators(read_model(result.content).main, "WHILE")
    assert len([cell for cell in result.report.cells if cell.form == "loop"]) == len(loops)


@pytest.mark.slow
@pytest.mark.skipif(not dtln.STAGES[0].exists(), reason="needs ../shared")
def test_dtln_in_int8():
    x = dtln.calibration_inputs(8)[0]
    findings = quantize(dtln.STAGES[0], x, steps=dtln.STEPS, feedback=dtln.FEEDBACK).report.findings
    assert len(findings) <= 5 and any(finding.gate for finding in findings)
    assert all("--types auto" in finding.fix for finding in findings)
