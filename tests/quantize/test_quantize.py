"""`quantize`, measured in TFLite Micro."""

import numpy as np
import pytest

from luci_py import Builder, InputError, Interpreter, LuciError
from luci_py.formats import read_model, serialize
from luci_py.graph import Graph, Signature
from luci_py.quantize import FineTuning, quantize
from tests.quantize.subjects import (
    KERAS3,
    TEST,
    TRAIN,
    TRAIN_SET,
    accuracy,
    end_types,
    gru_model,
    kinds,
    must_not_begin,
    normal,
    real_outputs,
    sqnr,
)
from tests.support.corpus import Case, cases, each_case, needs_corpus
from tests.support.examples import FLOAT, INT8, luci, luci_json
from tests.support.making import const, model, op, subgraph, tensor
from tests.support.oracles import run_litert

LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"


@each_case(where=lambda case: case.name.startswith("digits_keras"))
def test_keras_loops_keep_their_accuracy(case):
    data = case.load("dataset.npz")
    wanted = accuracy(case.model_path.read_bytes(), data)
    trials = [("int8", "int8", 0.02)] + [("int16x8", "int16", 0.01)] * ("lstm" in case.name)
    for types, dtype, allowed in trials:
        result = quantize(case.model_path, case.folder / "train.npz", types=types)
        assert result.passed and end_types(result.content) == [dtype, dtype]
        assert (LSTM in kinds(result.content)) == ("lstm" in case.name)
        assert accuracy(result.content, data) >= wanted - allowed


@needs_corpus
def test_error_is_no_larger_than_the_converters():
    ratios = {}
    for case in cases():
        twin, theirs = case.folder / "float_twin.tflite", case.model_path
        if LSTM not in case.info["operators"] or not twin.exists() or "sick" in case.name:
            continue
        if case.info["oracle"] != "tflm" or "converter" not in case.info["source"]:
            continue
        if (case.folder / "train.npz").exists():
            fitted, measured = (case.load(f"{name}.npz")["x"] for name in ("train", "dataset"))
        else:
            # These have no data set, so draw from the values that the recorded inputs hold.
            main, [recorded] = read_model(theirs).main, case.inputs
            grid = main.tensors[main.inputs[0]].quantization
            pool = (grid.dequantize(recorded) if grid else recorded).ravel()
            fitted, measured = np.random.default_rng(0).choice(pool, (2, 128, *recorded.shape[1:]))
        want = real_outputs(twin.read_bytes(), measured, run=run_litert)
        contents = quantize(twin, {"x": fitted}).content, theirs.read_bytes()
        errors = [np.mean((real_outputs(c, measured) - want) ** 2) for c in contents]
        ratios[case.name] = np.sqrt(errors[0] / errors[1])
    # Its mismatched scales would flatter us.
    del ratios["keras_lstm_bidirectional_int8"]
    assert len(ratios) >= 8 and np.mean(np.log([*ratios.values()])) <= 0


def test_the_command_writes_a_model_for_both_runtimes(tmp_path):
    path = tmp_path / "out.tflite"
    printed = luci_json("quantize", KERAS3, "--data", TRAIN_SET, "-o", path)
    assert printed["verdict"] == "pass" and "Reset before each sample" in printed["notes"][0]
    content, want = path.read_bytes(), real_outputs(KERAS3.read_bytes(), TEST["x"], run=run_litert)
    assert accuracy(content, TEST) >= 0.9725 - 0.01
    assert sqnr(real_outputs(content, TEST["x"], run=run_litert), want) > 30
    names = [
        [(s.key, *s.inputs, *s.outputs) for s in read_model(m).signatures] for m in (path, KERAS3)
    ]
    assert names[0] == names[1] != []


@pytest.mark.parametrize(
    ("types", "wild"), [("int8", 900), ("int8", 3e38), ("int16x8", 1e5), ("int16x8", 1e9)]
)
def test_one_wild_sample_does_not_set_the_range(types, wild):
    x = TRAIN["x"].copy()
    x[7, 3, 1] = wild
    assert accuracy(quantize(FLOAT, {"x": x}, types=types).content, TEST) >= 0.9725 - 0.02


@pytest.mark.parametrize(
    ("biases", "time_major", "types"), [(3, False, "int8"), (4, True, "int16x8")]
)
def test_a_gru_becomes_standard_operators_that_keep_its_state(biases, time_major, types):
    content, _ = gru_model(biases, time_major)
    x = normal(64, 2, 3, 4)
    result = quantize(content, {"x": x}, types=types)
    assert not any(op.is_custom for op in read_model(result.content).main.operators)
    for reset in (True, False):
        want = Interpreter(model_content=content).run_many(x, reset=reset).reshape(64, -1)
        assert sqnr(real_outputs(result.content, x, reset=reset), want) > 33
    fused = quantize(content, {"x": x}, types=types, fused_gru=True)
    assert kinds(fused.content) == {"LUCI_GRU"} and fused.report.sqnr_db > 33


def surrounding_layers():
    x, side = tensor((1, 6, 6, 2)), tensor((1, 3))
    conv, deep, pooled = tensor((1, 6, 6, 4)), tensor((1, 6, 6, 4)), tensor((1, 3, 3, 4))
    added, bent, mean, squashed = (
        tensor(conv.shape),
        tensor(conv.shape),
        tensor((1, 4)),
        tensor((1, 3)),
    )
    joined, logits, y = tensor((1, 7)), tensor((1, 5)), tensor((1, 5))
    window = {"padding": "SAME", "stride_w": 1, "stride_h": 1}
    pool = {"padding": "VALID", "stride_w": 2, "stride_h": 2, "filter_width": 2, "filter_height": 2}
    return model(
        op("CONV_2D", [x, const(normal(4, 3, 3, 2) / 3), const(normal(4))], [conv], **window),
        op(
            "DEPTHWISE_CONV_2D",
            [conv, const(normal(1, 3, 3, 4) / 3), const(normal(4))],
            [deep],
            depth_multiplier=1,
            **window,
        ),
        op("ADD", [conv, deep], [added]),
        op("HARD_SWISH", [added], [bent]),
        op("MAX_POOL_2D", [bent], [pooled], **pool),
        op("MEAN", [pooled, const([1, 2], "int32")], [mean]),
        op("TANH", [side], [squashed]),
        op("CONCATENATION", [mean, squashed], [joined], axis=1),
        op("FULLY_CONNECTED", [joined, const(normal(5, 7) / 3), const(normal(5))], [logits]),
        op("SOFTMAX", [logits], [y], beta=1.0),
        inputs=[x, side],
        outputs=[y],
    )


@pytest.mark.parametrize("types", ["int8", "int16x8"])
def test_surrounding_layers(types):
    content, inputs = surrounding_layers(), (normal(64, 6, 6, 2), normal(64, 3))
    ours = quantize(content, inputs, types=types).content
    assert {t.dtype for t in read_model(ours).main.tensors} <= {"int8", "int16", "int32", "int64"}
    want = real_outputs(content, *inputs, run=run_litert)
    assert sqnr(real_outputs(ours, *inputs), want) > 28
    assert sqnr(real_outputs(ours, *inputs, run=run_litert), want) > 28


def simple_rnn(stops_on_data=False):
    """h = tanh(W h + x[t]) for four steps, as a WHILE loop."""

    def carried():
        return tensor((), "int32"), tensor((1, 3)), tensor((4, 1, 3))

    asked, goes_on, top = carried(), tensor((), "bool"), tensor(())
    tests = [op("LESS", [asked[0], const(4, "int32")], [goes_on])]
    if stops_on_data:
        tests = [
            op("REDUCE_MAX", [asked[1], const([0, 1], "int32")], [top]),
            op("LESS", [top, const(0.5, "float32")], [goes_on]),
        ]
    (t, h, xs), (next_t, next_h, _) = carried(), carried()
    x, product, total = (tensor((1, 3)) for _ in range(3))
    body = [
        op("GATHER", [xs, t], [x]),
        op("FULLY_CONNECTED", [h, const(normal(3, 3) / 2), const(normal(3))], [product]),
        op("ADD", [x, product], [total]),
        op("TANH", [total], [next_h]),
        op("ADD", [t, const(1, "int32")], [next_t]),
    ]
    sequence, results = tensor((4, 1, 3)), carried()
    start = [const(0, "int32"), const(np.zeros((1, 3), "f4")), sequence]
    loop = op("WHILE", start, results, cond_subgraph_index=1, body_subgraph_index=2)
    parts = (
        ([loop], [sequence], results[1:2]),
        (tests, asked, [goes_on]),
        (body, [t, h, xs], [next_t, next_h, xs]),
    )
    return serialize(Graph([subgraph(*part) for part in parts]))


@pytest.mark.parametrize(("types", "least"), [("int8", 28), ("int16x8", 42)])
def test_another_loop_stays_a_loop(types, least):
    content, x = simple_rnn(), normal(64, 4, 1, 3)
    result = quantize(content, x, types=types)
    assert "WHILE" in kinds(result.content) and not result.notes
    assert sqnr(real_outputs(result.content, x), real_outputs(content, x, run=run_litert)) > least


@needs_corpus
def test_state_that_is_fed_back_keeps_one_scale():
    twin = Case("keras_lstm_explicit_state_int8").folder / "float_twin.tflite"
    main = read_model(twin).main
    sizes = [[main.tensors[i].size for i in side] for side in (main.outputs, main.inputs)]
    outputs, inputs = ([n for n, size in enumerate(side) if size == 8] for side in sizes)
    [width] = {*sizes[1]} - {8}
    feedback = dict(zip(outputs, inputs, strict=False))
    ours = read_model(quantize(twin, normal(32, 5, width), steps=5, feedback=feedback).content).main
    for output, target in feedback.items():
        a, b = ours.tensors[ours.outputs[output]], ours.tensors[ours.inputs[target]]
        assert (a.scale, a.zero_point) == (b.scale, b.zero_point)


def with_nan(array):
    array = array.copy()
    array.flat[5] = np.nan
    return array


def dense(weights):
    return model(
        op("FULLY_CONNECTED", [tensor((1, 3)), const(weights), const(normal(2))], [tensor((1, 2))])
    )


def test_one_long_sequence_is_enough_to_calibrate_on():
    result = quantize(dense(normal(2, 3)), normal(1, 100, 3), steps=100)
    assert result.passed and not result.notes


@pytest.mark.parametrize(
    ("source", "x", "message"),
    [
        (FLOAT, TRAIN["x"][:3], "too few calibration samples: 3"),
        (FLOAT, np.ones((50, 24, 3), "f4"), "constant"),
        (FLOAT, with_nan(TRAIN["x"]), "NaN"),
        (INT8, TRAIN["x"], "already quantized"),
        (
            model(op("SIN", [tensor((3,))], [tensor((3,))])),
            normal(20, 3),
            r"\(SIN\) has no integer",
        ),
        (simple_rnn(stops_on_data=True), normal(20, 4, 1, 3), "WHILE.*depends on the data"),
        (dense(with_nan(normal(2, 3))), normal(20, 3), "FULLY_CONNECTED.*NaN"),
        (dense(normal(2, 3) * 1e20), normal(20, 3) * 1e25, "infinite on this data"),
        (FLOAT, TRAIN["x"][:1], "too few calibration samples: 1"),
        (FLOAT, TRAIN["x"] * 1e20, r"data that spans .*e\+20; check that it is scaled"),
    ],
    ids=[
        "few",
        "constant",
        "nan",
        "quantized",
        "operator",
        "loop",
        "weights",
        "overflow",
        "one",
        "huge",
    ],
)
def test_bad_input_is_named_and_leaves_no_file(source, x, message, tmp_path):
    with pytest.raises(LuciError, match=message):
        quantize(source, {"x": x}, tmp_path / "out.tflite")
    assert not [*tmp_path.iterdir()]


def test_an_input_file_is_never_overwritten(tmp_path):
    path = tmp_path / "float.tflite"
    path.write_bytes(FLOAT.read_bytes())
    assert (
        "also an input" in luci("quantize", path, "--data", TRAIN_SET, "-o", path, status=2).output
    )
    luci("repair", INT8, "--float", path, "--data", TRAIN_SET, "-o", path, status=2)
    assert path.read_bytes() == FLOAT.read_bytes()
    with pytest.raises(InputError, match="int8, int16x8, auto"):
        quantize(path, TRAIN, types="int4")


@pytest.mark.parametrize("types", ["int8", "int16x8"])
def test_the_attention_of_a_gru_gets_a_range(types):
    rng, b = np.random.default_rng(0), Builder()
    b.add("input", "x", shape=(1, 5, 3))
    b.add("input", "attention", shape=(1, 5))
    weights = {"W": rng.normal(size=(3, 4, 3)) / 2, "R": rng.normal(size=(3, 4, 4)) / 2}
    b.add("gru", "h", ["x", "attention"], **weights)
    source = b.to_bytes("tflite")
    data = {"in0": rng.normal(size=(32, 5, 3)), "in1": rng.random((32, 5))}
    result = quantize(source, data, types=types, fused_gru=True)
    assert result.report.sqnr_db > 30
    looped = quantize(source, data, types=types)
    assert "WHILE" in kinds(looped.content) and looped.report.sqnr_db > 30


def test_an_input_that_never_changes_is_named():
    b = Builder()
    b.add("sum", "y", [b.add("input", name, shape=(1, 3)) for name in ("signal", "stuck")])
    data = {"in0": normal(20, 3), "in1": np.zeros((20, 3), "f4")}
    [note] = quantize(b.to_bytes("tflite"), data).notes
    assert "'stuck' is the same in every sample" in note


@pytest.mark.parametrize(("name", "message"), [("", "is a folder"), ("a/b.tflite", "no folder")])
def test_an_unusable_output_is_refused_before_the_work(name, message, tmp_path):
    with pytest.raises(InputError, match=message):
        quantize(FLOAT, TRAIN, tmp_path / name, progress=must_not_begin)


@pytest.mark.parametrize(
    "options", [{"max_accuracy_drop": 0.01}, {"finetune": FineTuning(targets="labels")}]
)
def test_missing_labels_are_refused_before_the_work(options):
    with pytest.raises(InputError, match="labels `y`, but the data has none"):
        quantize(FLOAT, TRAIN["x"], progress=must_not_begin, **options)


def test_an_input_may_have_the_name_of_the_labels():
    b = Builder()
    b.add("elementwise", "z", [b.add("input", name, shape=(1, 3)) for name in "xy"], mode="sub")
    x, y = normal(2, 20, 3)
    report = quantize(b.to_bytes(), {"x": x, "y": y, "labels": x - y}).report
    assert report.passed and report.rmse["float"] == 0


def test_other_signatures_are_left_out_with_a_note():
    graph = read_model(gru_model(3)[0])
    graph.subgraphs.append(main := graph.main.copy())
    graph.signatures.append(Signature("second", 1, {"x": main.inputs[0]}, {"y": main.outputs[0]}))
    result = quantize(graph, normal(16, 2, 3, 4))
    assert "['second'] are gone" in result.notes[-1]
    ours = read_model(result.content)
    assert not ours.signatures
    assert all(t.dtype != "float32" for part in ours.subgraphs for t in part.tensors)


@pytest.mark.parametrize(
    ("kind", "bound"), [("MINIMUM", 1e4), ("MAXIMUM", -1e9), ("MINIMUM", 0.5), ("MAXIMUM", 9.0)]
)
def test_a_bound_takes_no_range_unless_it_is_reached(kind, bound):
    content = model(op(kind, [tensor((1, 6)), const(bound, "float32")], [tensor((1, 6))]))
    x = normal(40, 6)
    want = getattr(np, kind.lower())(x, bound)
    np.testing.assert_allclose(real_outputs(quantize(content, x).content, x), want, 0, 0.05)


@pytest.mark.parametrize("types", ["int8", "int16x8"])
def test_the_padding_of_a_max_pool_takes_no_range(types):
    b, x = Builder(), normal(32, 5, 5, 2) - 2
    b.add("pooling", "y", b.add("input", "x", shape=(1, 5, 5, 2)), size=3, stride=2, padding=1)
    want = real_outputs(b.to_bytes(), x, run=run_litert)
    assert sqnr(real_outputs(quantize(b.to_bytes(), x, types=types).content, x), want) > 35
