"""One test for each kind of fault that fuzzing has found."""

import json

import numpy as np
import pytest

from benchmarks import scaling
from luci_py import Interpreter, LuciError, ModelError
from luci_py.formats import saved_file, write_model
from tests.support.examples import INT8, luci, luci_json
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
