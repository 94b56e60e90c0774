"""The graph of nodes: order, shapes, errors, files and standard operators."""

import numpy as np
import pytest

from luci_py import InputError, Interpreter, LuciError
from luci_py.builder import Builder
from luci_py.formats import read_model
from tests.support.oracles import assert_matches, run_litert

X = np.arange(-6, 6, dtype=np.float32).reshape(1, 2, 2, 3)


def with_input(**parameters):
    builder = Builder()
    builder.add("input", "x", shape=X.shape, **parameters)
    return builder


def kinds(builder):
    return [op.kind for op in read_model(builder.to_bytes()).main.operators]


def test_nodes_come_in_any_order(tmp_path):
    builder = Builder()
    builder.add("sum", "total", ["halves:1", "bias", "halves"])
    builder.add("split", "halves", "x", parts=2, axis=1)
    builder.add("data", "bias", value=[1.0, 2.0, 3.0])
    builder.add("input", "x", shape=X.shape)
    assert builder.dependencies("total") == ["halves", "bias"]
    assert builder.dependencies("total", recursive=True) == ["x", "halves", "bias"]
    assert builder.shape("halves:1") == (1, 1, 2, 3)
    for format in ("tflite", "circle"):
        builder.save(path := tmp_path / f"m.{format}")
        it = Interpreter(path)
        assert read_model(path).format == format
        assert [d["name"] for d in it.get_input_details() + it.get_output_details()] == [
            "x",
            "total",
        ]
        np.testing.assert_array_equal(it.run(X), X.sum(axis=1, keepdims=True) + np.arange(1, 4))


def test_an_unknown_id_and_a_cycle_are_named():
    builder = with_input()
    builder.add("sum", "a", ["x", "later"])
    with pytest.raises(InputError, match="node 'a' reads 'later', but no node has"):
        builder.run(X)
    builder.add("RELU", "later", "b")
    builder.add("RELU", "b", "a")
    with pytest.raises(InputError, match="cycle: 'a' needs 'later' needs 'b' needs 'a'"):
        builder.to_bytes()
    assert builder.shape("x") == X.shape


def test_a_long_chain_needs_no_recursion():
    builder = Builder()
    for n in range(1500):
        builder.add("NEG", f"n{n}", f"n{n + 1}")
    builder.add("input", "n1500", shape=(2,))
    assert len(builder.dependencies("n0", recursive=True)) == 1500


@pytest.mark.parametrize("quantization", [None, (0.5, 7)])
def test_output_padding_is_real_zeros(quantization):
    builder, sides = with_input(quantization=quantization), [(0, 0), (1, 2), (0, 1), (0, 0)]
    builder.add("activation", "y", "x", function="relu", output_padding=sides)
    assert builder.shape("y") == (1, 5, 3, 3)
    np.testing.assert_array_equal(builder.run(X, dequantize=True), np.pad(X.clip(0), sides))


def test_reorder_changes_types():
    builder = with_input()
    builder.add("reorder", "bytes", "x", quantization=(0.5, 3))
    builder.add("reorder", "wide", "bytes", dtype="int16", quantization=0.25)
    builder.add("reorder", "real", "wide", dtype="float32")
    builder.add("reorder", "whole", "real", dtype=np.int32)
    builder.add("reorder", "same", "whole")
    builder.outputs = ["bytes", "wide", "same"]
    assert [y.tolist() for y in builder.run(X)] == [y.tolist() for y in (2 * X + 3, 4 * X, X)]
    assert_matches(builder.to_bytes(), [X[None]], run_litert)


@pytest.mark.parametrize("layer", ["convolution", "deconvolution", "fully_connected"])
def test_batch_norm_is_folded_unless_its_input_is_wanted(layer):
    rng, builder = np.random.default_rng(0), with_input()
    shape = (4, 3) if layer == "fully_connected" else (4, 2, 1, 3)
    builder.add(layer, "layer", "x", weights=rng.normal(size=shape), bias=rng.normal(size=4))
    mean, variance, gamma, beta = rng.random((4, 4)) + 0.5
    builder.add("batch_norm", "y", "layer", mean=mean, variance=variance, gamma=gamma, beta=beta)
    assert len(kinds(builder)) == 1
    folded, builder.outputs = builder.run(X), ["layer", "y"]
    before, apart = builder.run(X)
    wanted = (before - mean) / np.sqrt(variance + 1e-5) * gamma + beta
    np.testing.assert_allclose([folded, apart], [wanted, wanted], 1e-5, 1e-5)


def test_concatenation_is_in_place():
    builder = with_input()
    builder.add("concatenation", "y", [builder.add(k, k, "x") for k in ("NEG", "ABS")], axis=1)
    it = builder.interpreter()
    assert not any("copy" in step.kernel for step in it._session.plan.steps)
    np.testing.assert_array_equal(it.run(X), np.concatenate([-X, abs(X)], axis=1))


def test_standard_operators():
    builder = with_input()
    builder.add("data", "filter", value=np.arange(6.0).reshape(2, 1, 1, 3))
    builder.add("data", "bias", value=[1.0, 2.0])
    builder.add("data", "axis", value=3)
    builder.add("CONV_2D", "c", ["x", "filter", "bias"], fused_activation_function="RELU")
    builder.add("UNPACK", "parts", "c", num=2, axis=3)
    builder.add("LESS", "less", ["parts:0", "parts:1"])
    builder.add("SELECT", "least", ["less", "parts:0", "parts:1"])
    builder.add("SHAPE", "shape", "c")
    builder.add("BROADCAST_TO", "spread", ["bias", "shape"])
    builder.add("ARG_MAX", "best", ["x", "axis"])
    assert builder.shape("spread") == (1, 2, 2, 2)
    assert_matches(builder.to_bytes(), [X[None]], run_litert)


def test_shapes_follow_a_branch_that_has_changed():
    branch, main = with_input(), with_input()
    main.add("input", "flag", shape=(1,), dtype="bool")
    branch.add("NEG", "negated", "x")
    main.add("IF", "y", ["flag", "x"], then_subgraph_index=branch, else_subgraph_index=branch)
    assert main.shape("y") == X.shape
    branch.add("reshape", "flat", "negated", shape=(-1,))
    assert main.shape("y") == (12,)


def test_a_loop_and_a_variable():
    condition, body, main = Builder(), Builder(), Builder("doubled")
    for builder in (condition, body, main):
        builder.add("input", "x", shape=(1,))
    condition.add("LESS", "goes_on", ["x", condition.add("data", "limit", value=[100.0])])
    body.add("ADD", "twice", ["x", "x"])
    main.add("VAR_HANDLE", "total", shared_name="total")
    main.add("ADD", "sum", ["x", main.add("READ_VARIABLE", "old", "total", shape=(1,))])
    main.add("ASSIGN_VARIABLE", "store", ["total", "sum"])
    main.add("WHILE", "doubled", "sum", cond_subgraph_index=condition, body_subgraph_index=body)
    assert main.interpreter().run_many([[3.0], [2.0]], reset=False).tolist() == [[192], [160]]


@pytest.mark.parametrize(
    ("type", "inputs", "parameters", "message"),
    [
        ("convolusion", "x", {}, "did you mean 'convolution'"),
        ("convolution", "x", {"wieghts": 1}, "weights"),
        ("convolution", "x", {"weights": np.ones((2, 1, 1, 2))}, "does not fit 3 input channels"),
        ("convolution", "q", {"weights": np.ones((2, 1, 1, 3))}, "needs a range"),
        ("convolution", "x", {"weights": [[[[np.nan]]]]}, "NaN"),
        ("pooling", "x", {"size": 0}, "size needs whole numbers"),
        ("pooling", "x", {"mode": "least"}, "choose from max"),
        ("reshape", "x", {"shape": (5,)}, "cannot give shape"),
        ("reshape", "x:1", {"shape": (12,)}, "has 1 outputs"),
        ("reshape", [X], {"shape": (12,)}, "type 'data'"),
        ("view", "x", {"index": 4}, "out of bounds"),
        ("permute", "x", {"order": 3}, "not iterable"),
        ("softmax", "x", {"axis": 4}, "no axis 4"),
        ("softmax", "x", {"output_padding": [(1, 1)]}, "each of 4 axes"),
        ("data", [], {"value": [300], "dtype": "int8"}, "does not fit"),
        ("input", [], {"shape": (2,), "quantization": (1, 200)}, "zero point"),
        ("lrn", "q", {"size": 3}, "but not int8"),
        ("ADD", ["x", "x"], {"activation": "RELU"}, "no option 'activation'"),
        ("ADD", ["x", "x"], {"fused_activation_function": "relu"}, "choose from NONE, RELU"),
        ("custom", "x", {"code": "Nobody", "options": {"a": object()}}, "plain numbers"),
        ("ADD", ["x", "q"], {}, "int8"),
        ("LEAKY_RELU", "x", {"alpha": np.ones(3)}, "alpha is one number"),
        ("VAR_HANDLE", [], {"shared_name": 1}, "shared_name is text"),
        ("scale", "x", {"factor": np.array([1j])}, "real numbers"),
        ("scale", "q", {"bias": 3e38}, "too large or too small"),
        ("UNPACK", "x", {"num": 2**30}, "would take tensors="),
        ("split", "huge", {"parts": 2**20, "axis": 1}, "would take tensors="),
        ("scale", "huge", {"axis": 0}, "would take constant_bytes="),
        ("prior_box", "huge", {"image_size": 9, "min_sizes": 3}, "would take constant_bytes="),
        ("rnn", "long", {"W": [[1]], "R": [[1]]}, "would take operators="),
        ("custom", "x", {"code": "Nobody"}, "register_operator"),
    ],
)
def test_a_faulty_node_is_named(type, inputs, parameters, message):
    builder = with_input()
    builder.add("input", "q", shape=X.shape, quantization=0.1)
    builder.add("input", "huge", shape=(1, 2**20, 2**8, 1))
    builder.add("input", "long", shape=(1, 50_000, 1))
    with pytest.raises(LuciError, match=message) as caught:
        builder.add(type, "faulty", inputs, **parameters)
        builder.to_bytes()
    assert "'faulty'" in str(caught.value)
