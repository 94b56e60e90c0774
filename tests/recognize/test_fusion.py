"""A fused model, written out, computes what LiteRT computes from the original."""

import numpy as np
import pytest

from luci_py import Interpreter
from luci_py.formats import read_model, serialize
from luci_py.graph import Signature
from luci_py.recognize import fuse_loops
from luci_py.runtime.session import Session
from tests.recognize.networks import UNITS, Cell, Network
from tests.support.corpus import ROOT, each_case
from tests.support.making import const, random_inputs, tensor
from tests.support.oracles import run_litert, run_tflm

LSTM, GRU = "UNIDIRECTIONAL_SEQUENCE_LSTM", "LUCI_GRU"
STYLES = ("lstm", "lstm_joined", "gru_after", "gru_before", "gru_flipped")
each_form = pytest.mark.parametrize("form", [Network.loop, Network.unrolled])


def assert_fuses(content, layers):
    original = read_model(content)
    before = serialize(original)
    fusion = fuse_loops(original)
    assert serialize(original) == before
    assert (len(fusion.layers), fusion.notes) == (layers, [])
    fused = serialize(fusion.graph)
    graph = read_model(fused)
    kinds = [op.kind for op in graph.main.operators]
    assert len(graph.subgraphs) == 1
    assert kinds.count(LSTM) + kinds.count(GRU) == layers
    assert not {"LOGISTIC", "READ_VARIABLE", "VAR_HANDLE"} & {*kinds}
    used = {i for op in graph.main.operators for i in (*op.inputs, *op.outputs)}
    assert used >= {*range(len(graph.main.tensors))}
    assert names(graph) == names(original)

    inputs = random_inputs(np.random.default_rng(0), original)
    reset = not any(layer.was_stateful for layer in fusion.layers)
    results = [Session.compile(graph).run_many(inputs, reset=reset)]
    results += [] if GRU in kinds else [run_litert(fused, inputs, reset)]
    for outputs in results:
        for got, want in zip(outputs, run_litert(content, inputs), strict=True):
            assert got.shape == want.shape
            np.testing.assert_allclose(got, want, atol=2e-5)
    return kinds


def names(graph):
    sides = (side for s in graph.signatures for side in (s.inputs, s.outputs))
    return [{key: graph.main.tensors[i].name for key, i in side.items()} for side in sides]


@each_case(where=lambda case: case.name.startswith(("digits_keras", "keras_while")))
def test_the_converters_loops(case):
    assert_fuses(case.model_path.read_bytes(), 1 + ("bidirectional" in case.name))


@each_case(where=lambda case: case.name in ("keras_unrolled_gru_int8", "keras_unrolled_lstm_int8"))
def test_the_converters_unrolled_layers(case):
    assert_fuses((case.folder / "float_twin.tflite").read_bytes(), 1)


def test_the_example_takes_the_form_that_keras_2_gives():
    kinds = assert_fuses((ROOT / "models/gestures_keras3_float.tflite").read_bytes(), 1)
    assert kinds == [LSTM, "STRIDED_SLICE", "FULLY_CONNECTED", "SOFTMAX"]


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize(
    ("form", "style"),
    # Unrolled layers are found by having one matrix for x and one for h.
    [(Network.loop, style) for style in STYLES]
    + [(Network.unrolled, style) for style in STYLES if style != "lstm_joined"],
)
def test_each_spelling(form, style, batch):
    net = Network(batch)
    sequence, states = form(net, Cell(style), net.x)
    kinds = assert_fuses(net.finish(net.swap(sequence), states[0]), 1)
    assert kinds[1:] == ["STRIDED_SLICE"]


@each_form
@pytest.mark.parametrize("batch", [1, 2])
def test_stacked_on_bidirectional(form, batch):
    net = Network(batch)
    forward, _ = form(net, Cell("lstm", 1), net.x)
    backward, _ = form(net, Cell("gru_after", 2), net.reverse(net.x))
    shape = (*forward.shape[:2], 2 * UNITS)
    both = net.add("CONCATENATION", forward, net.reverse(backward), shape=shape, axis=2)
    sequence, _ = form(net, Cell("gru_before", 3, 2 * UNITS), both)
    _, states = form(net, Cell("lstm", 4, UNITS), sequence)
    assert_fuses(net.finish(states[0]), 4)


@each_form
def test_one_layer_used_twice(form):
    net, cell = Network(), Cell("lstm")
    ends = [form(net, cell, x)[1][0] for x in (net.x, net.add("ABS", net.x))]
    assert_fuses(net.finish(*ends), 2)


def test_a_loop_that_counts_down():
    net = Network(2)
    assert_fuses(net.finish(net.loop(Cell("lstm"), net.x, counts_down=True)[0]), 1)


@each_form
@pytest.mark.parametrize("style", ["lstm", "gru_after"])
def test_stateful(form, style):
    net, cell = Network(2), Cell(style)
    handles, states = net.variables(cell)
    sequence, states = form(net, cell, net.x, states)
    net.assign(handles, states)
    assert_fuses(net.finish(sequence), 1)


@each_form
def test_a_clip_that_the_probes_do_not_reach_is_kept(form):
    net = Network()
    _, states = form(net, Cell("lstm"), net.x)
    clipped = net.add("MINIMUM", states[0], const(0.999, "float32"))
    assert "MINIMUM" in assert_fuses(net.finish(clipped), 1)


def test_a_second_signature():
    graph = read_model(ROOT / "models/gestures_keras3_float.tflite")
    graph.subgraphs.append(main := graph.main.copy())
    ends = {"x": main.inputs[0]}, {"y": main.outputs[0]}
    graph.signatures.append(Signature("second", len(graph.subgraphs) - 1, *ends))
    fused = fuse_loops(graph).graph
    assert [s.operators[0].kind for s in fused.subgraphs] == [LSTM, LSTM]
    x = random_inputs(np.random.default_rng(0), graph, 1)
    got = Interpreter(model_content=serialize(fused)).get_signature_runner("second")(x=x[0][0])
    np.testing.assert_allclose(got["y"], run_litert(serialize(graph), x)[0][0], atol=1e-5)


@each_case(where=lambda case: case.name == "keras_while_lstm_sequences_float32")
def test_fusing_mends_what_tflm_gets_wrong(case):
    fused = serialize(fuse_loops(case.model_path).graph)
    case.check(run_tflm(fused, case.inputs, reset=True))


def assert_left_alone(content, reason):
    fusion = fuse_loops(content)
    assert fusion.layers == []
    assert len(fusion.notes) == 1
    assert reason in fusion.notes[0]
    assert serialize(fusion.graph) == serialize(read_model(content))


@each_form
@pytest.mark.parametrize(
    ("style", "reason"),
    [("lstm_relu", "uses RELU"), ("lstm_peephole", "peephole"), ("lstm_linear", "another way")],
)
def test_other_cells_are_left_alone(form, style, reason):
    net = Network()
    assert_left_alone(net.finish(form(net, Cell(style), net.x)[0]), reason)


@each_form
def test_a_given_state_is_left_alone(form):
    net = Network()
    net.inputs.append(tensor((1, UNITS)))
    assert_left_alone(net.finish(form(net, Cell("gru_after"), net.x, net.inputs[1:])[0]), "given")


@each_form
def test_a_returned_cell_state_is_left_alone(form):
    net = Network()
    assert_left_alone(net.finish(*form(net, Cell("lstm"), net.x)[1]), "last cell state")


def test_other_counts_are_left_alone():
    net = Network()
    short = net.loop(Cell("lstm"), net.x, count=const(4, "int32"))
    assert_left_alone(net.finish(short[0]), "whole sequence")
    net = Network()
    net.inputs.append(tensor((), "int32"))
    assert_left_alone(net.finish(net.loop(Cell("lstm"), net.x, count=net.inputs[1])[0]), "the data")


@pytest.mark.parametrize(("start", "gain", "reason"), [(0.5, 1, "zeros"), (0, 0.5, "last state")])
def test_other_uses_of_variables_are_left_alone(start, gain, reason):
    net, cell = Network(), Cell("gru_after")
    handles, states = net.variables(cell, start)
    sequence, (h,) = net.loop(cell, net.x, states)
    net.assign(handles, [net.add("MUL", h, const(gain, "float32"))])
    assert_left_alone(net.finish(sequence), reason)


def test_a_loop_that_stays_is_renumbered():
    net = Network()
    sequence, _ = net.loop(Cell("lstm"), net.x)
    content = net.finish(net.loop(Cell("lstm_relu", 1, UNITS), sequence)[0])
    fusion = fuse_loops(content)
    assert (len(fusion.layers), len(fusion.notes), len(fusion.graph.subgraphs)) == (1, 1, 3)
    inputs = random_inputs(np.random.default_rng(0), fusion.graph, 1)
    got, want = (run_litert(form, inputs)[0] for form in (serialize(fusion.graph), content))
    np.testing.assert_allclose(got, want, atol=1e-5)


@pytest.mark.parametrize("batch", [1, 2])
def test_streaming_one_step_at_a_time(monkeypatch, batch):
    monkeypatch.setattr("tests.recognize.networks.STEPS", 1)
    net = Network(batch)
    sequence = net.x
    for cell in (Cell("lstm"), Cell("gru_after", 1, UNITS)):
        handles, states = net.variables(cell)
        sequence, states = net.loop(cell, sequence, states)
        net.assign(handles, states)
    assert_fuses(net.finish(sequence), 2)
