"""A verdict covers only what was established. LiteRT and TFLite Micro play the device."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from luci_py import Interpreter
from luci_py.cli.compare import command
from luci_py.export import TARGETS, emulate_model
from luci_py.formats import read_model
from luci_py.validate import compare
from tests.compare.test_modelled import formula, layer_of_sums, rounded_once, rounded_twice
from tests.export.host import needs_cores
from tests.support.layers import sums_near_ties
from tests.support.making import const, model, op, tensor
from tests.support.oracles import run_litert, run_tflm

X = np.random.default_rng(1).integers(-128, 128, (64, 1, 8, 8, 3), np.int8)


def _network():
    """A convolution with a swish, a depthwise one with a shortcut, a mean and a classifier."""
    rng = np.random.default_rng(0)

    def operands(source, shape, axis=0):
        scales = rng.uniform(0.002, 0.004, shape[axis])
        bias = const(rng.integers(-999, 999, shape[axis]), "int32", scales * source.scale)
        return [source, const(rng.integers(-127, 128, shape), "int8", scales, 0, axis), bias]

    def image(scale, zero_point):
        return tensor((1, 8, 8, 8), "int8", scale, zero_point)

    x, gate = tensor(X.shape[1:], "int8", 0.021, 3), image(1 / 256, -128)
    a, b, c, d = image(0.043, -2), image(0.027, -90), image(0.019, 5), image(0.037, -40)
    mean, logits = tensor((1, 8), "int8", 0.011, -30), tensor((1, 6), "int8", 0.013, 1)
    window = {"padding": "SAME", "stride_h": 1, "stride_w": 1}
    return model(
        op("CONV_2D", operands(x, (8, 3, 3, 3)), [a], **window),
        op("LOGISTIC", [a], [gate]),
        op("MUL", [a, gate], [b]),
        op("DEPTHWISE_CONV_2D", operands(b, (1, 3, 3, 8), 3), [c], depth_multiplier=1, **window),
        op("ADD", [b, c], [d]),
        op("MEAN", [d, const([1, 2], "int32")], [mean]),
        op("FULLY_CONNECTED", operands(mean, (6, 8)), [logits]),
        op("SOFTMAX", [logits], [tensor((1, 6), "int8", 1 / 256, -128)], beta=1.0),
    )


NETWORK = _network()


def luci_compare(tmp_path, content, x, *arguments):
    (tmp_path / "model.tflite").write_bytes(content)
    np.save(tmp_path / "x.npy", x)
    files = [str(tmp_path / "model.tflite"), "--data", str(tmp_path / "x.npy")]
    return CliRunner().invoke(command, [*files, *arguments])


@pytest.mark.parametrize("against", ["litert", "one"])
def test_operators_that_are_not_modelled_give_no_verdict(tmp_path, against):
    run = luci_compare(tmp_path, NETWORK, X, "--against", against)
    assert run.exit_code == 1
    assert "INCONCLUSIVE" in run.output
    assert "SAME" not in run.output
    assert "CONV_2D" in run.output
    result = json.loads(luci_compare(tmp_path, NETWORK, X, "--against", against, "--json").output)
    assert (result["verdict"], result["same"]) == ("inconclusive", False)
    assert {0, 3, 6} <= {gap["op_index"] for gap in result["unmodelled"]}


def test_cmsis_nn_gets_a_verdict_only_for_what_it_is_known_to_compute():
    assert compare(NETWORK, X, against="cmsis-nn").verdict == "pass"
    a, b = (tensor((1, 4), "int16", 2**-15) for _ in "ab")
    softmax, x = model(op("SOFTMAX", [a], [b], beta=1.0)), np.zeros((2, 4), "int16")
    assert compare(softmax, x, against="cmsis-nn").verdict == "inconclusive"


def test_a_layer_that_xnnpack_declines_is_not_modelled():
    inputs = [tensor((1, 4), "int8", 0.1), tensor((3, 4), "int8", 0.1)]
    content = model(op("FULLY_CONNECTED", inputs, [tensor((1, 3), "int8", 0.1)]))
    data = np.zeros((2, 1, 4), "int8"), np.zeros((2, 3, 4), "int8")
    assert compare(content, data, against="litert-default").verdict == "inconclusive"
    assert compare(content, data, against="litert-reference").verdict == "pass"


@pytest.mark.parametrize(
    ("arithmetic", "kernels"), [("litert-default", "AUTO"), ("litert-reference", "BUILTIN_REF")]
)
def test_the_verdict_on_litert_is_what_litert_gives(tmp_path, arithmetic, kernels):
    (theirs,), (ours,) = run_litert(NETWORK, [X], kernels=kernels), run_tflm(NETWORK, [X])
    result = compare(NETWORK, X, against=arithmetic)
    assert (result.unmodelled, result.differing_samples) == ([], (theirs != ours).any((1, 2)).sum())
    assert compare(NETWORK, X, dump=theirs, arithmetic=arithmetic).same
    Interpreter(model_content=NETWORK, arithmetic=arithmetic).save(tmp_path / "saved.luci")
    np.testing.assert_array_equal(Interpreter(tmp_path / "saved.luci").run_many(X), theirs)


def test_a_dump_of_litert_is_recognised():
    cause = compare(NETWORK, X, dump=run_litert(NETWORK, [X], kernels="AUTO")[0]).cause
    assert (cause.kind, cause.arithmetic) == ("other_arithmetic", "litert-default")


def test_dumps_of_other_builds_of_tflm_are_recognised():
    a, b, c = np.float32([0.7312, 0.9133, 1.3377e6]).tolist()
    sums = sums_near_ties(a * b / c)
    content, (x,) = layer_of_sums("FULLY_CONNECTED", (a, b, c), sums)
    (dump,) = formula(rounded_twice, sums, float(np.float32(a * b)) / c, (1, len(sums)))()
    assert compare(content, x, dump=dump).cause.arithmetic == "tflm-older"

    sums = np.arange(-400, 400)
    content, (x,) = layer_of_sums("CONV_2D", (0.5, 0.5, 1.0), sums)
    (dump,) = formula(rounded_once, sums, 0.25, (1, 1, 1, len(sums)))()
    assert compare(content, x, dump=dump).cause.arithmetic == "tflm-single-rounding"


def test_a_rounding_that_is_not_modelled_is_told_from_a_fault():
    sums = np.arange(-400, 400)
    content, (x,) = layer_of_sums("CONV_2D", (0.5, 0.5, 1.0), sums)
    truncated = (sums // 4).astype("int8")
    assert compare(content, x, dump=truncated).cause.kind == "other_rounding"
    assert compare(content, x, dump=truncated + 2).cause.kind == "unknown"
    truncated[7] += 9
    assert compare(content, x, dump=truncated).cause.kind == "unknown"


def test_a_model_that_the_runtime_refuses_gets_a_warning_or_fails(tmp_path):
    content, x = model(op("POW", [a := tensor((1, 4)), a], [tensor((1, 4))])), np.ones((3, 4), "f")
    np.save(tmp_path / "dump.npy", run_litert(content, [x[:, None]])[0])
    dump = "--dump", str(tmp_path / "dump.npy")
    run = luci_compare(tmp_path, content, x, *dump)
    assert (run.exit_code, run.output.split(":")[0]) == (0, "Warning (runtime_mismatch)")
    assert luci_compare(tmp_path, content, x, *dump, "--runtime", "tflm").exit_code == 1
    assert luci_compare(tmp_path, content, x, *dump, "--runtime", "litert").exit_code == 0


def test_stale_shapes_are_seen_although_resolving_mends_them():
    source, flat = tensor((2, 3), "int8", 0.1), tensor((1, 3), "int8", 0.1)
    graph = read_model(model(op("MAXIMUM", [source, source], [flat])))
    x = np.zeros((1, 2, 3), "int8")
    result = compare(graph, x, dump=x)
    assert (result.verdict, result.to_dict()["warnings"][0]["kind"]) == ("pass", "runtime_mismatch")
    assert compare(graph, x, dump=x, runtime="tflm").verdict == "fail"
    assert compare(graph, x, dump=x + 50).cause.kind == "runtime_mismatch"


@pytest.mark.medium(quick=1)
@needs_cores
@pytest.mark.parametrize("target", TARGETS[1:])
@pytest.mark.parametrize(
    ("arithmetic", "kernels"),
    [
        ("litert-default", "AUTO"),
        pytest.param("litert-reference", "BUILTIN_REF", marks=pytest.mark.slow),
    ],
)
def test_an_export_has_the_bits_of_litert(arithmetic, kernels, target):
    interpreter = Interpreter(model_content=NETWORK, arithmetic=arithmetic)
    result = emulate_model(interpreter, [X[:8]], target=target)
    assert (result.self_test, result.warnings) == (0, "")
    np.testing.assert_array_equal(
        result.outputs[0], run_litert(NETWORK, [X[:8]], kernels=kernels)[0]
    )
