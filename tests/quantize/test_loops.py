"""Loops stay loops, and the peers compute them as we do."""

import functools

import numpy as np
import pytest

from luci_py import LimitError, Limits, UnsupportedError
from luci_py.check import check
from luci_py.export import emulate_model, export_model
from luci_py.formats import read_model, serialize
from luci_py.quantize import FineTuning, quantize, repair
from luci_py.validate import validate
from tests.export.host import needs_arm
from tests.quantize.looped import MODELS, as_data, raw, samples, sequence
from tests.quantize.subjects import kinds, must_not_begin, real_outputs, sqnr
from tests.recognize import networks
from tests.recognize.networks import UNITS, Cell, Network
from tests.support.making import const, ints, tensor
from tests.support.oracles import assert_matches, run_litert, run_tflm
from tests.transforms.test_streaming import run_in_steps


@functools.cache
def quantized(name, types="int8"):
    content = MODELS[name]()
    return content, quantize(content, as_data(samples(content)), types=types)


def matches_its_twin(report):
    return not any("could not all be matched" in note for note in report.notes)


@pytest.mark.medium(quick=6)
@pytest.mark.parametrize(("types", "least"), [("int8", 28), ("int16x8", 33)])
@pytest.mark.parametrize("name", MODELS)
def test_the_peers_run_it(name, types, least):
    content, result = quantized(name, types)
    assert "WHILE" in kinds(result.content) and matches_its_twin(result.report)
    xs = samples(content, 12, seed=1)
    # Without resets, so that a state lasts just where it does in float.
    wanted = real_outputs(content, *xs, run=run_litert, reset=False)
    for peer in (run_tflm, run_litert):
        assert sqnr(real_outputs(result.content, *xs, run=peer, reset=False), wanted) > least
    assert_matches(result.content, raw(result.content, xs))
    assert check(result.content).findings == []


@pytest.mark.medium(quick=1)
@pytest.mark.parametrize("name", ["gru", "stacked", "masked lstm", "encoder and decoder"])
def test_the_file_does_not_grow_with_the_steps(name, monkeypatch):
    short = quantized(name)[1].content
    monkeypatch.setattr(networks, "STEPS", 300)
    content = MODELS[name]()
    xs = samples(content, 16)
    long = quantize(content, as_data(xs)).content
    # Other ranges may take one conversion more, but that is far from a byte for each step.
    assert len(long) < min(len(short) + 200, 16_000)
    assert sqnr(real_outputs(long, *xs), real_outputs(content, *xs, run=run_litert)) > 25


def test_an_export_does_not_store_the_empty_sequence(monkeypatch):
    short = export_model(quantized("rnn")[1].content)
    monkeypatch.setattr(networks, "STEPS", 300)
    content = sequence("rnn")
    long = export_model(quantize(content, samples(content, 8)[0]).content)
    assert long.constant_bytes <= short.constant_bytes + 16


def test_only_the_last_step_is_kept_if_no_other_is_read():
    for name in ("last rnn step", "last gru step"):
        graph = read_model(quantized(name)[1].content)
        assert "DYNAMIC_UPDATE_SLICE" not in {
            op.kind for s in graph.subgraphs for op in s.operators
        }


def test_a_slow_state_does_not_stall(monkeypatch):
    """Each step moves it by a 200th of the way, which 8 bits would mostly round to nothing."""
    monkeypatch.setattr(networks, "STEPS", 300)

    def leak(s, x, h):
        change = s.add("SUB", s.dense(x, np.eye(UNITS, 3)), h)
        return (s.add("ADD", h, s.add("MUL", change, const(0.005, "float32"))),)

    n = Network()
    content = n.finish(n.loop(leak, n.x, n.zeros(Cell("rnn")))[1][0])
    x = np.repeat(samples(content, 32)[0][:, :, :1], 300, axis=2)
    wanted = np.pad(x[:, 0, 0], [(0, 0), (0, 1)]) * (1 - 0.995**300)
    assert sqnr(real_outputs(quantize(content, x).content, x), wanted) > 33


def test_a_sum_before_a_tanh_saturates_where_that_is_flat():
    content = sequence("rnn")
    body = read_model(quantize(content, 500 * samples(content)[0]).content).subgraphs[2]
    [squash] = (op for op in body.operators if op.kind == "TANH")
    assert body.tensors[squash.inputs[0]].scale * 2**15 <= 16


@pytest.mark.parametrize(
    "name", ["rnn", "gru", "gru, reset first", "last gru step", "stacked", "stateful gru"]
)
def test_it_streams(name):
    content, result = quantized(name)
    xs, reset = raw(result.content, samples(content, 4)), "stateful" not in name
    timeline, outputs = run_in_steps(read_model(result.content), xs, reset)
    assert timeline.steps == networks.STEPS
    np.testing.assert_array_equal(outputs[0], run_tflm(result.content, xs)[0])


@needs_arm
@pytest.mark.parametrize("streaming", [False, True])
def test_an_export_gives_the_same_bits(streaming):
    content, result = quantized("stacked")
    xs = raw(result.content, samples(content, 4))
    run = emulate_model(result.content, xs, streaming=streaming)
    assert run.bit_exact and run.warnings == ""
    np.testing.assert_array_equal(run.outputs[0], run_tflm(result.content, xs)[0])


@pytest.mark.medium(quick=1)
@needs_arm
@pytest.mark.parametrize(
    ("name", "streaming"),
    [("stateful gru", True), ("returned states", True), ("bidirectional", False)],
)
def test_chosen_types_validate_and_export(name, streaming):
    content, result = quantized(name, "auto")
    xs = samples(content, 8, seed=1)
    report = validate(result.content, as_data(xs), content, stream=True)
    assert report.passed and matches_its_twin(report)
    xs = raw(result.content, xs)
    run = emulate_model(result.content, xs, streaming=streaming)
    for got, wanted in zip(run.outputs, run_tflm(result.content, xs, reset=True), strict=True):
        np.testing.assert_array_equal(got, wanted)


def test_a_bidirectional_layer_cannot_stream():
    with pytest.raises(UnsupportedError, match="needs the whole sequence; export it whole"):
        export_model(quantized("bidirectional", "auto")[1].content, streaming=True)


@pytest.mark.parametrize("options", [{"stream": True}, {"fused_gru": True}], ids=str)
def test_auto_meets_any_threshold_that_int16_meets(options):
    content = MODELS["stateful gru"]()
    [x] = samples(content)
    widest = quantize(content, x, types="int16x8", **options).report.sqnr_db
    assert quantize(content, x, types="auto", min_sqnr=widest - 0.01, **options).passed


def test_a_stream_calibrates_the_state_that_lasts():
    content = MODELS["stateful rnn"]()
    [x] = samples(content)
    result = quantize(content, x, stream=True)
    wanted = real_outputs(content, x, run=run_litert, reset=False)
    assert result.passed and sqnr(real_outputs(result.content, x, reset=False), wanted) > 28


@pytest.mark.medium(quick=1)
@pytest.mark.parametrize("name", ["gru", "masked lstm"])
def test_fine_tuning_learns_through_the_loop(name):
    """The labels come from other weights, and the model has no layer outside its loop."""
    content = MODELS[name]()
    teacher = read_model(content)
    for t in teacher.subgraphs[2].tensors:
        if t.data is not None and t.dtype == "float32":
            t.data = t.data * np.float32(0.8)
    xs = samples(content, 128)
    labels = run_litert(serialize(teacher), xs)[0].reshape(128, -1)
    data = {**as_data(xs), "y": labels}
    errors = [
        np.std(
            real_outputs(quantize(content, data, finetune=how).content, *xs)[:, : labels.shape[1]]
            - labels
        )
        for how in (False, FineTuning(epochs=10, learning_rate=0.02))
    ]
    assert errors[1] < errors[0] / 2


@pytest.mark.medium
def test_repair_mends_a_loop():
    content, result = quantized("stacked")
    graph, [x] = read_model(result.content), samples(content, 64)
    body = graph.subgraphs[2]
    product = next(op for op in body.operators if op.kind == "FULLY_CONNECTED")
    narrowed = body.tensors[product.outputs[0]]
    narrowed.quantization = narrowed.quantization.of(narrowed.scale / 64)
    report = validate(graph, x, content)
    assert not report.passed and matches_its_twin(report)
    mended = repair(graph, x, content)
    assert mended.passed and matches_its_twin(mended.report)
    assert len(mended.content) <= 1.1 * len(result.content)
    assert sqnr(real_outputs(mended.content, x), real_outputs(content, x, run=run_litert)) > 25


def test_a_loop_around_a_fused_layer_is_unrolled():
    """The inner layer keeps a state that is none of the loop's operands."""

    def cell(s, x, _):
        gates = [const(np.full((UNITS, depth), 0.3), "float32") for depth in [3] * 4 + [UNITS] * 4]
        biases, states = [const(np.zeros(UNITS), "float32")] * 4, [tensor((1, UNITS)) for _ in "hc"]
        for state in states:
            state.is_variable = True
        step = s.add("RESHAPE", x, ints([1, 1, 3]), shape=(1, 1, 3))
        operands = [step, *gates, *[None] * 3, *biases, None, None, *states, *[None] * 4]
        options = {"fused_activation_function": "TANH", "shape": (1, 1, UNITS)}
        y = s.add("UNIDIRECTIONAL_SEQUENCE_LSTM", *operands, **options)
        return (s.add("RESHAPE", y, ints([1, UNITS]), shape=(1, UNITS)),)

    n = Network()
    content = n.finish(n.loop(cell, n.x, n.zeros(Cell("rnn")))[1][0])
    [x] = samples(content)
    result = quantize(content, x)
    assert "WHILE" not in kinds(result.content) and "one by one" in result.notes[0]
    assert result.report.sqnr_db > 25
    with pytest.raises(LimitError, match="unrolling its loops"):
        quantize(content, x, limits=Limits(operators=30), progress=must_not_begin)
