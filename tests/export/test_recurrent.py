"""The GRU and the general LSTM under QEMU."""

import numpy as np
import pytest

from luci_py.export import TARGETS, emulate_model
from luci_py.formats import read_model, serialize
from luci_py.runtime.session import Session
from tests.export.host import needs_cores
from tests.support.cells import gru_graph, random_cell
from tests.support.lstms import VARIANTS, random_lstm
from tests.support.making import random_inputs
from tests.support.oracles import slow_unless

pytestmark = needs_cores


def gru(dtype, biases, attends, time_major):
    return lambda rng: serialize(
        gru_graph(random_cell(rng, (5, 3, 7, 19), 3, biases, attends), dtype, time_major)
    )


def lstm(dtype, **choices):
    return lambda rng: random_lstm(rng, dtype, size=(2, 4, 7, 19), cell_scale=2.0**-12, **choices)


MODELS = {
    "int8 AUGRU": gru("int8", 3, True, True),
    "16x8 GRU, linear before reset": gru("int16", 4, False, False),
    "int8 LSTM with variants": lstm("int8", variants=VARIANTS),
    "float GRU": gru("float32", 3, False, True),
    "hybrid LSTM": lstm("float32", variants=VARIANTS[1:3], weights="int8"),
}
QUICK = {*zip(MODELS, TARGETS[2:], strict=False)}


@pytest.mark.parametrize(
    ("name", "target"),
    [slow_unless((name, core) in QUICK, name, core) for name in MODELS for core in TARGETS[1:]],
)
def test_a_device_computes_what_the_desktop_does(name, target, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "model.tflite"
    path.write_bytes(MODELS[name](rng))
    graph = read_model(path)
    inputs = random_inputs(rng, graph)
    result = emulate_model(path, inputs, target=target, reset=False)
    assert (result.matches, result.self_test, result.warnings) == (True, 0, "")
    [wanted] = Session.compile(graph).run_many(inputs, reset=False)
    np.testing.assert_allclose(result.outputs[0], wanted, 0, 1e-4)
