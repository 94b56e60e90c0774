import json
import tracemalloc

import numpy as np
import pytest

from luci_py import InputError
from luci_py.formats import read_model, serialize
from luci_py.graph import Operator
from luci_py.validate import trace, validate
from tests.quantize.subjects import sqnr
from tests.support import networks as nets
from tests.support.making import const, op, tensor
from tests.support.networks import FLOAT, HEALTHY, SICK, TEST, by_the_peers
from tests.support.oracles import run_litert, run_tflm

with np.load(TEST) as archive:
    X, Y = archive["x"], archive["y"]


@pytest.mark.parametrize("stream", [False, True])
def test_the_figures_are_those_of_the_peers(stream):
    wanted, got = by_the_peers(read_model(SICK), read_model(FLOAT), X[:, None], not stream)
    report = validate(SICK, TEST, FLOAT, stream=stream, diagnosis_samples=50)
    classes = [output.argmax(-1).ravel() for output in (wanted, got)]
    assert [*report.accuracy.values()] == [np.mean(c == Y) for c in classes]
    assert report.agreement == np.mean(classes[0] == classes[1])
    assert report.sqnr_db == pytest.approx(sqnr(got, wanted), abs=0.01)
    assert report.largest_error == pytest.approx(np.abs(got - wanted).max(), abs=1e-4)
    errors = np.sum((got - wanted) ** 2, axis=(1, 2))
    assert [sample.index for sample in report.worst_samples] == [*np.argsort(-errors)[:8]]
    assert (report.samples, report.subsamples) == (400, {"layers": 50, "experiments": 50})


def test_layers_have_their_error_and_their_share_of_clipped_values():
    report = validate(SICK, TEST, FLOAT)
    source = read_model(SICK).main.tensors[0].quantization
    held = source.dequantize(source.quantize(X, "int8"))
    first, *_, last = report.operators
    assert [row.op_index for row in report.operators] == [None, 0, 1, 2, 3]
    assert first.sqnr_db == pytest.approx(sqnr(held, X), abs=0.01)
    assert first.clipped == pytest.approx(np.mean(np.abs(X - held) > source.scales[0]), abs=1e-3)
    assert last.sqnr_db == pytest.approx(report.sqnr_db, abs=0.01)
    assert len(report.lstms[0].gates["forget"].sqnr_db_by_step) == 24
    assert report.lstms[0].hidden_state.sqnr_db == pytest.approx(
        report.operators[1].sqnr_db, abs=0.01
    )
    json.dumps(report.to_dict(), allow_nan=False)


def test_a_missing_reset_is_a_finding_in_a_stream_and_otherwise_a_note():
    streamed = validate(HEALTHY, TEST, FLOAT, stream=True)
    assert (streamed.verdict, streamed.findings[0].kind) == ("fail", "state_carryover")
    fresh = validate(HEALTHY, TEST, FLOAT)
    assert (fresh.verdict, fresh.findings) == ("pass", [])
    assert "must reset" in fresh.notes[0]


@pytest.mark.parametrize(
    ("model", "options", "passes"),
    [
        (HEALTHY, {"max_accuracy_drop": 0, "min_accuracy": 0.9725}, True),
        (HEALTHY, {"min_accuracy": 0.99}, False),
        (HEALTHY, {"min_sqnr": 70}, False),
        (HEALTHY, {"max_error": 1e-4}, False),
        (SICK, {"max_accuracy_drop": 0.5}, True),
        (SICK, {"max_accuracy_drop": 0.5, "min_agreement": 0.9}, False),
    ],
)
def test_thresholds(model, options, passes):
    report = validate(model, TEST, FLOAT, diagnosis_samples=8, **options)
    assert report.passed == passes
    assert passes or [c.name for c in report.checks if not c.passed] == [[*options][-1]]
    assert all(finding.kind != "kernel_error" for finding in report.findings)


def test_regression_targets_and_a_single_score():
    rng = np.random.default_rng(0)
    twin = nets.graph_of([nets.dense(rng, tensor((1, 9)), 1)])
    (x,) = nets.samples_for(rng, twin)
    model, targets = nets.quantized(twin, (x,)), rng.normal(size=len(x))
    outputs = [output.ravel() for output in by_the_peers(model, twin, x)]
    report = validate(model, {"x": x, "y": targets}, twin)
    assert (report.verdict, report.accuracy, report.agreement) == ("pass", None, None)
    wanted = [np.sqrt(np.mean((output - targets) ** 2)) for output in outputs]
    assert [*report.rmse.values()] == pytest.approx(wanted)
    binary = validate(model, {"x": x, "y": targets > 0}, twin)
    assert [*binary.accuracy.values()] == [np.mean((o > 0) == (targets > 0)) for o in outputs]


def test_a_model_that_gives_the_class_itself():
    graphs = [read_model(path) for path in (SICK, FLOAT)]
    for graph in graphs:
        main, graph.signatures = graph.main, []
        axis, chosen = map(main.add_tensor, (const(1, "int32"), tensor((1,), "int32")))
        options = {"output_type": "int32"}
        main.operators.append(Operator("ARG_MAX", [main.outputs[0], axis], [chosen], options))
        main.outputs = [chosen]
    report = validate(graphs[0], TEST, graphs[1], diagnosis_samples=64)
    assert report.accuracy == {"float": 0.9725, "quantized": 0.5325}
    assert report.findings[0].kind == "input_clipping"


def test_a_detector_that_rightly_stays_silent_passes():
    rng = np.random.default_rng(0)
    layer = nets.dense(rng, tensor((1, 9)), 1)
    layer[1][2].data -= 12
    twin = nets.graph_of([layer, op("LOGISTIC", [nets.result(layer)], [tensor((1, 1))])])
    data = nets.samples_for(rng, twin)
    report = validate(nets.quantized(twin, data), data, twin)
    assert (report.verdict, report.sqnr_db, report.findings) == ("pass", 0, [])


def explicit_rnn(rng):
    """state' = tanh(A x + B state) and y = C state'; x and the state have one shape."""
    a, b = (nets.dense(rng, tensor((1, 8)), 8) for _ in range(2))
    b[1][1].data *= 0.4
    add = op("ADD", [nets.result(a), nets.result(b)], [tensor((1, 8))])
    tanh = op("TANH", [nets.result(add)], [tensor((1, 8))])
    head = nets.dense(rng, nets.result(tanh), 8)
    return nets.graph_of([a, b, add, tanh, head], outputs=[nets.result(head), nets.result(tanh)])


def test_a_twin_is_matched_whatever_its_names_and_orders():
    rng = np.random.default_rng(1)
    twin = explicit_rnn(rng)
    data = nets.samples_for(rng, twin)
    model = nets.quantized(twin, data, {twin.main.inputs[1]: 0.2})
    plain = validate(model, data, twin)
    twin.main.operators[:2] = twin.main.operators[1::-1]
    report = validate(model, data, nets.shuffled(twin, rng))
    assert report.twin_operators == {0: 1, 1: 0, 4: 4}
    assert (report.sqnr_db, report.notes) == (plain.sqnr_db, [])
    first = report.findings[0]
    assert (first.kind, first.tensor_index) == ("input_clipping", model.main.inputs[1])


def test_many_outputs_of_one_shape_are_matched_in_any_order():
    rng, source = np.random.default_rng(0), tensor((1, 9))
    heads = [nets.dense(rng, source, 4) for _ in range(6)]
    twin = nets.graph_of(heads, outputs=[*map(nets.result, heads)])
    data = nets.samples_for(rng, twin)
    report = validate(nets.quantized(twin, data), data, nets.shuffled(twin, rng))
    assert (report.verdict, report.notes) == ("pass", [])


def test_raw_values_reach_an_input_with_a_scale_for_each_channel():
    content, raw = nets.per_channel_input()
    report = validate(content, raw)
    assert (report.verdict, report.largest_error) == ("pass", 0)


@pytest.mark.parametrize(
    "data",
    [{"x": X[0], "y": Y[0]}, {"x": X[Y == 2], "y": Y[Y == 2]}, np.zeros_like(X[:3])],
    ids=["one sample", "one class", "zeros"],
)
def test_scant_data_gives_a_whole_report(data):
    report = validate(HEALTHY, data, FLOAT, min_sqnr=200)
    assert (report.agreement, report.verdict) == (1, "fail")
    assert report.findings and report.to_html()
    json.dumps(report.to_dict(), allow_nan=False)


@pytest.mark.parametrize("options", [{"steps": 10}, {"stream": True}])
def test_state_that_is_fed_back(options):
    rng = np.random.default_rng(2)
    twin = explicit_rnn(rng)
    model = nets.quantized(twin, nets.samples_for(rng, twin), {twin.main.inputs[1]: 1.5})
    x = rng.uniform(-1, 1, (5, 10, 1, 8)).astype("float32")

    def unrolled(graph, run):
        tensors, content = graph.main.tensors, serialize(graph)
        ins, outs = (
            [tensors[i].quantization for i in side]
            for side in (graph.main.inputs, graph.main.outputs)
        )
        results = []
        for sequence in x if "steps" in options else [x.reshape(50, 1, 8)]:
            state = np.zeros((1, 1, 8), "float32")
            for row in sequence:
                fed = [
                    q.quantize(v, "int8") if q else v
                    for q, v in zip(ins, (row[None], state), strict=True)
                ]
                y, state = (
                    q.dequantize(v) if q else v
                    for q, v in zip(outs, run(content, fed), strict=True)
                )
                results.append(y)
        return np.array(results)

    data = x if "steps" in options else x.reshape(50, 8)
    with pytest.raises(InputError, match="--feedback"):
        validate(model, data, twin, **options)
    report = validate(model, data, twin, feedback={1: 1}, **options)
    wanted = sqnr(unrolled(model, run_tflm), unrolled(twin, run_litert))
    assert report.sqnr_db == pytest.approx(wanted, abs=0.01)
    assert report.passed
    assert [(f.kind, f.severity) for f in report.findings] == [("scale_mismatch", "warning")]


def test_an_lstm_that_takes_one_step_an_invoke():
    whole, single = (
        nets.graph_of([nets.lstm(np.random.default_rng(3), tensor((1, steps, 4)), 6)])
        for steps in (7, 1)
    )
    (x,) = nets.samples_for(np.random.default_rng(3), whole)
    model = nets.quantized(whole, (x,))
    at_once = validate(model, x, whole)
    model.main.tensors[model.main.inputs[0]].shape = (1, 1, 4)
    stepped = validate(model, x, single, steps=7)
    by_step = at_once.lstms[0].hidden_state.sqnr_db_by_step
    assert stepped.output_sqnr_db_by_step == pytest.approx(by_step, abs=0.01)
    assert stepped.lstms[0].hidden_state.sqnr_db_by_step == pytest.approx(by_step, abs=0.01)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_samples():
    def peak(repeats):
        data = {"x": np.tile(X, (repeats, 1, 1)), "y": np.tile(Y, repeats)}
        tracemalloc.start()
        validate(SICK, data, FLOAT, diagnosis_samples=16)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    small = peak(20)
    assert peak(80) < 1.1 * small


def test_progress_reaches_the_end_of_each_stage():
    heard = {}
    validate(
        SICK, X[:20], FLOAT, progress=lambda done, total, stage: heard.update({stage: done / total})
    )
    assert heard == {"Running": 1, "Layers": 1, "Experiments": 1}


def retrained():
    twin, rng = read_model(FLOAT), np.random.default_rng(0)
    for t in twin.main.tensors:
        if t.data is not None and t.dtype == "float32":
            t.data = rng.permutation(t.data.ravel()).reshape(t.shape)
    return twin


def other_layers():
    rng = np.random.default_rng(0)
    return nets.graph_of([nets.dense(rng, tensor((1, 24, 3)), 4)])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": X[:, :20]}, r"expects the shape \[1, 24, 3\].*but got \[400, 20, 3\]"),
        ({"data": X.astype(str)}, "needs numbers, but got"),
        ({"data": np.where(X > 4, np.nan, X)}, r"NaN in sample \d+"),
        ({"data": {"x": X, "y": Y[:7]}}, "expected 400 labels.*but got 7"),
        ({"data": {"x": X, "y": Y + 1}}, "expected labels from 0 to 3, but they go from 1 to 4"),
        ({"data": {"x": X, "y": X[:, 0]}}, r"the labels are float32 \[400, 3\]"),
        ({"twin": retrained()}, "different network.*cosine"),
        ({"twin": other_layers()}, "different network: expected the layers.*FULLY_CONNECTED"),
        (
            {"twin": explicit_rnn(np.random.default_rng(0))},
            r"expected inputs of the shapes \[\[1, 24",
        ),
        ({"model": FLOAT, "twin": SICK}, "the quantized model comes first"),
        ({"model": FLOAT, "twin": None}, "expected a quantized model"),
        ({"max_accuracy_drop": 2}, "a share from 0 to 1"),
        ({"min_sqnr": float("nan")}, "a number"),
        ({"min_accuracy": "0.9"}, "a share"),
        ({"max_error": -1}, "from 0 up"),
        ({"data": X, "min_accuracy": 0.9}, "needs class labels"),
        ({"steps": 0}, "above 0"),
        ({"feedback": {0: 0}}, "--steps"),
        ({"feedback": {0: 0}, "stream": True}, "cannot be fed back"),
        ({"feedback": {0: "h"}, "stream": True}, "names 'h', but the inputs are 0"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(InputError, match=message):
        validate(**{"model": SICK, "data": TEST, "twin": FLOAT, **changes})


def test_a_floor_that_the_float_model_misses_blames_no_quantization():
    report = validate(HEALTHY, TEST, FLOAT, min_accuracy=0.99, diagnosis_samples=64)
    assert (report.verdict, report.findings) == ("fail", [])
    assert any("below --min-accuracy too" in note for note in report.notes)
    assert validate(SICK, TEST, FLOAT, min_accuracy=0.99).findings[0].severity == "error"


def test_a_missing_reset_is_placed_at_a_gru_too():
    graph, x = nets.quantized_gru()
    with_resets = trace(graph, x).operators[0][0].real
    found = validate(graph, {"x": x, "y": with_resets}, stream=True).findings[0]
    assert (found.kind, found.op_index) == ("state_carryover", 0)
