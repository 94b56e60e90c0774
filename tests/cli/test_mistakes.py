"""A newcomer's slips get a message with the way out."""

import numpy as np
import pytest

import luci_py
from tests.support.examples import INT8, luci


@pytest.mark.parametrize(
    ("shape", "is_swapped"), [((3, 24), True), ((5, 3, 24), True), ((5, 20, 3), False)]
)
def test_swapped_axes(tmp_path, shape, is_swapped):
    np.save(tmp_path / "x.npy", np.zeros(shape))
    assert ("transpose" in luci("run", INT8, tmp_path / "x.npy", status=2).stderr) == is_swapped


def test_data_in_place_of_the_model(tmp_path):
    (tmp_path / "x.csv").write_text("ax,ay,az\n0.1,0.2,0.3\n")
    assert "the model comes first" in luci("run", tmp_path / "x.csv", INT8, status=2).stderr


def test_an_operator_that_is_not_registered(tmp_path):
    luci_py.register_operator("Forgotten", Copy)
    try:
        b = luci_py.Builder()
        b.add("input", "x", shape=(3,))
        b.add("custom", "y", "x", code="Forgotten")
        b.save(tmp_path / "own.tflite")
    finally:
        luci_py.unregister_operator("Forgotten")
    assert "luci --operators FILE.py" in luci("run", tmp_path / "own.tflite", status=2).stderr


def test_operators_after_the_command():
    assert "before the command" in luci("inspect", INT8, "--operators", "own.py", status=2).stderr


class Copy(luci_py.CustomOperator):
    def forward(self, inputs, outputs):
        outputs[0][...] = inputs[0]
