"""One test for each kind of fault that fuzzing has found."""

import json

import numpy as np
import pytest

from benchmarks import scaling
from luci_py import Interpreter, LuciError, ModelError
from luci_py.evaluation.levels import quantization_for
from luci_py.formats import saved_file, write_model
from tests.support.examples import INT8, luci, luci_json, luci_unchecked
from tests.support.making import const, model, op, tensor


@pytest.fixture
def sections(tmp_path, monkeypatch):
    monkeypatch.setenv("LUCI_PAL", "portable")
    Interpreter(INT8).save(tmp_path / "plan")
    return saved_file.split((tmp_path / "plan").read_bytes(), "plan")


def load_edited(sections, edit):
    cache = json.loads(sections.plan)
    edit(cache["plan"])
    edited = sections._replace(plan=json.dumps(cache).encode())
    return Interpreter(model_content=saved_file.join(edited))


def test_real_values_past_float32_are_infinite():
    ends = [tensor([1], "int8", 3e38) for _ in range(2)]
    it = Interpreter(model_content=model(op("RESHAPE", [ends[0], const([1], "int32")], ends[1:])))
    with np.errstate(all="raise"):
        assert it.run(np.int8([100]), dequantize=True) == np.inf


def test_scales_must_fit_the_true_shape():
    declared = tensor([2], "float32", [0.1, 0.2])
    with pytest.raises(ModelError, match=r"scales.*do not fit its shape \(3,\)"):
        Interpreter(model_content=model(op("ABS", [tensor([3])], [declared])))


@pytest.mark.parametrize("byte", [b"\x7f", b"\x80"])
def test_the_shifts_in_saved_constants_are_checked(sections, byte):
    edited = sections._replace(constants=byte * len(sections.constants))
    with pytest.raises(LuciError, match="multipliers are out of range"):
        Interpreter(model_content=saved_file.join(edited))


def test_a_saved_plan_must_have_the_inputs_of_its_model(sections):
    it = load_edited(sections, lambda plan: plan["kept"].clear())
    with pytest.raises(ModelError, match="not that of its model"):
        it.resize_tensor_input(0, [1, 24, 3])


@pytest.mark.parametrize(
    ("field", "value"),
    [(4, [0, 2**31, 2**31, 2**31]), (5, [[], [], 0]), (5, [[1e300], [0], 0])],
    ids=["vast and empty", "no scale", "infinite scale"],
)
def test_impossible_tensors_in_a_saved_plan(sections, field, value):
    with pytest.raises(ModelError, match="malformed"):
        load_edited(sections, lambda plan: plan["kept"][0][2].__setitem__(field, value))


def test_inspect_shows_a_subgraph_that_is_called_twice_once(tmp_path):
    write_model(scaling.loops(6), tmp_path / "m.tflite")
    assert len(luci_json("inspect", tmp_path / "m.tflite")["other_subgraphs"]) == 2


def test_validate_judges_an_input_with_a_scale_for_each_channel(tmp_path):
    source = tensor([2, 3], "int8", [0.1, 0.2])
    path = tmp_path / "m.tflite"
    path.write_bytes(model(op("RESHAPE", [source, const([6], "int32")], [tensor([6], "int8", 1)])))
    np.save(tmp_path / "x.npy", np.arange(30, dtype=np.int8).reshape(5, 2, 3))
    result = luci("validate", path, "--data", tmp_path / "x.npy", "--json", status=1)
    # The reshape copies raw values to a scale of 1.
    raw = np.arange(30).reshape(5, 2, 3)
    real = raw * np.array([[0.1], [0.2]])
    sqnr = 10 * np.log10((real**2).sum() / ((raw - real) ** 2).sum())
    assert json.loads(result.stdout)["sqnr_db"] == pytest.approx(sqnr, abs=0.01)


@pytest.mark.filterwarnings("error")
def test_a_signalling_nan_among_the_weights_raises_no_warning(tmp_path):
    weights = np.ones((2, 3), np.float32)
    weights.view(np.uint32)[0, 0] = 0x7F800001
    path = tmp_path / "m.tflite"
    path.write_bytes(model(op("FULLY_CONNECTED", [tensor([1, 3]), const(weights)], [tensor([2])])))
    np.save(tmp_path / "x.npy", np.ones((8, 1, 3)))
    result = luci("validate", path, "--float", path, "--data", tmp_path / "x.npy", status=2)
    assert "NaN" in result.stderr


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"])
@pytest.mark.parametrize("ends", [(-3.0, 0.0), (0.0, 5.0), (-3.0, 5.0)])
def test_a_range_of_any_integer_type_holds_its_ends(dtype, ends):
    grid = quantization_for(*ends, dtype)
    raw = grid.quantize(np.array(ends), dtype)
    np.testing.assert_allclose(grid.dequantize(raw), ends, atol=8 / 255)


@pytest.mark.filterwarnings("error")
def test_a_scale_mismatch_past_float32_is_named_and_mended(tmp_path):
    source, result = tensor([4], "int8", 0.004), tensor([4], "int8", 3e38)
    path = tmp_path / "m.tflite"
    path.write_bytes(model(op("RESHAPE", [source, const([4], "int32")], [result])))
    np.save(tmp_path / "x.npy", x := np.random.default_rng(0).uniform(-0.5, 0.5, (64, 4)))
    data, twin, out = ("--data", tmp_path / "x.npy"), tmp_path / "f.tflite", tmp_path / "o.tflite"
    assert luci_json("validate", path, *data, status=1)["findings"][0]["kind"] == "scale_mismatch"
    twin.write_bytes(model(op("RESHAPE", [tensor([4]), const([4], "int32")], [tensor([4])])))
    luci("repair", path, "--float", twin, *data, "-o", out)
    np.testing.assert_allclose(Interpreter(out).run_many(x, dequantize=True), x, atol=0.01)


@pytest.mark.filterwarnings("error")
def test_repair_takes_a_bias_whose_scale_is_below_float32(tmp_path):
    weights = const([[127, 5], [3, 127]], "int8", [0.01, 1e-44])
    operands = [tensor([1, 2], "int8", 1e-3), weights, const([9, 9], "int32", 1e-5)]
    path, twin, out = (tmp_path / f"{name}.tflite" for name in ("m", "twin", "out"))
    path.write_bytes(model(op("FULLY_CONNECTED", operands, [tensor([1, 2], "int8", 1e-4)])))
    real = [tensor([1, 2]), const([[1.27, 0.05], [0, 0]], "float32"), const([9e-5, 0], "float32")]
    twin.write_bytes(model(op("FULLY_CONNECTED", real, [tensor([1, 2])])))
    x = np.random.default_rng(0).uniform(-0.1, 0.1, (64, 1, 2)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    data = "--data", tmp_path / "x.npy"
    luci("repair", path, "--float", twin, *data, "-o", out, "--min-sqnr", 200, status=1)
    got = Interpreter(out).run_many(x, dequantize=True)
    np.testing.assert_allclose(got[:, 0, 0], x[:, 0] @ [1.27, 0.05], atol=0.003)


@pytest.mark.parametrize("command", ["validate", "repair"])
def test_a_broken_operator_that_nothing_reads_is_named(tmp_path, command):
    source, unread, result = (tensor([1, n], "int8", 0.01) for n in (2, 3, 2))
    operands = [source, const(np.ones((3, 2)), "int8", [0.1] * 3), const([1, 2], "int32", 1e-3)]
    operators = op("FULLY_CONNECTED", operands, [unread]), op("RELU", [source], [result])
    path, twin = tmp_path / "m.tflite", tmp_path / "twin.tflite"
    path.write_bytes(model(*operators, outputs=[result]))
    twin.write_bytes(model(op("RELU", [tensor([1, 2])], [tensor([1, 2])])))
    np.save(tmp_path / "x.npy", np.random.default_rng(0).uniform(-1, 1, (64, 1, 2)))
    options = ["--float", twin, "-o", tmp_path / "out.tflite"] * (command == "repair")
    refusal = luci(command, path, "--data", tmp_path / "x.npy", *options, status=2)
    assert "its bias has 2 values, not 3" in refusal.stderr


@pytest.mark.filterwarnings("error")
def test_fine_tuning_passes_an_empty_tensor(tmp_path):
    rng = np.random.default_rng(0)
    weights = rng.uniform(-1, 1, (3, 4))
    hidden, nothing = tensor([1, 3]), tensor([1, 0])
    path, out = tmp_path / "m.tflite", tmp_path / "out.tflite"
    operators = (
        op("FULLY_CONNECTED", [tensor([1, 4]), const(weights, "float32")], [hidden]),
        op("SLICE", [hidden, const([0, 0], "int32"), const([1, 0], "int32")], [nothing]),
        op("CONCATENATION", [hidden, nothing], [tensor([1, 3])], axis=1),
    )
    path.write_bytes(model(*operators))
    x = rng.uniform(-1, 1, (64, 1, 4)).astype(np.float32)
    np.savez(tmp_path / "d.npz", x=x, y=x @ weights.T)
    luci("quantize", path, "--data", tmp_path / "d.npz", "-o", out, "--finetune", "--epochs", 1)
    got = Interpreter(out).run_many(x, dequantize=True)
    np.testing.assert_allclose(got, x @ weights.T, atol=0.05)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan, 3e38])
@pytest.mark.parametrize("operand", [1, 2])
@pytest.mark.parametrize("twin_activation", ["NONE", "RELU"])
def test_constants_that_overflow_draw_no_warning(tmp_path, twin_activation, operand, value):
    def dense(name, activation):
        arrays = {1: np.arange(6.0).reshape(3, 2), 2: np.ones(3)}
        arrays[operand].flat[0] = value
        operands = [tensor([1, 2]), *(const(array, "float32") for array in arrays.values())]
        layer = op(
            "FULLY_CONNECTED", operands, [tensor([1, 3])], fused_activation_function=activation
        )
        (tmp_path / name).write_bytes(model(layer))
        return tmp_path / name

    np.save(tmp_path / "x.npy", np.random.default_rng(0).uniform(-3, 3, (32, 1, 2)))
    models = dense("m.tflite", "NONE"), "--float", dense("twin.tflite", twin_activation)
    result = luci_unchecked("validate", *models, "--data", tmp_path / "x.npy")
    assert result.output.startswith(("PASS", "FAIL", "Error"))


@pytest.mark.filterwarnings("error")
def test_an_infinite_bound_is_the_same_in_its_twin(tmp_path):
    """The NaN makes the constant differ from its twin, so that it is examined."""
    bounds = const([[np.inf, np.nan, -np.inf]], "float32")
    path = tmp_path / "m.tflite"
    path.write_bytes(model(op("LESS_EQUAL", [tensor([1, 3]), bounds], [tensor([1, 3], "bool")])))
    np.save(tmp_path / "x.npy", np.random.default_rng(0).uniform(-3, 3, (32, 1, 3)))
    report = luci_json("validate", path, "--float", path, "--data", tmp_path / "x.npy")
    assert report["findings"] == []
