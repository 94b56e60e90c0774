"""A damaged recurrent operator either runs or gives a LuciError."""

import numpy as np

from luci_py.errors import LuciError
from luci_py.formats import read_model
from luci_py.graph import ABSENT, Quantization
from luci_py.plan.settings import ARITHMETICS
from luci_py.runtime.session import Session
from tests.support.cells import gru_graph, random_cell
from tests.support.lstms import VARIANTS, random_lstm
from tests.support.making import random_inputs
from tests.support.oracles import seeded

TYPES = ["float32", "int8", "int16", "int32", "int64", "uint8", "bool"]
EXTREMES = [0.0, -1.0, 1e-38, 1e-12, 1e-5, 300.0, 1e38, np.inf, np.nan]


def sound_graph(rng):
    dtype = str(rng.choice(TYPES[:3]))
    if rng.integers(3) == 0:
        values = random_cell(rng, (2, 2, 3, 4), 3, rng.integers(3, 5), rng.integers(2))
        return gru_graph(values, dtype, rng.integers(2))
    variants = [name for name in VARIANTS if dtype != "int16" and rng.integers(3) == 0]
    weights = "int8" if rng.integers(2) else None
    choices = {"size": (2, 2, 3, 4), "variants": variants, "weights": weights}
    return read_model(random_lstm(rng, dtype, cell_scale=2.0**-11, **choices))


def damage(rng, main):
    [node], tensor = main.operators, main.tensors[rng.integers(len(main.tensors))]
    kind = rng.integers(6)
    if kind == 0:
        tensor.dtype = str(rng.choice(TYPES))
    elif kind == 1:
        tensor.shape = tuple(map(int, rng.integers(0, 5, rng.integers(4))))
    elif kind in (2, 3):
        zero_point = rng.choice([0, 0, -128, 127, 32767, 2**40])
        tensor.quantization = Quantization.of(rng.choice(EXTREMES), zero_point)
    elif kind == 4:
        node.inputs[rng.integers(len(node.inputs))] = int(rng.integers(ABSENT, len(main.tensors)))
    else:
        node.options[rng.choice(["cell_clip", "proj_clip"])] = float(rng.choice(EXTREMES))
    if tensor.data is not None and kind < 2:
        tensor.data = np.ones(tensor.shape, tensor.dtype)


@seeded
def test_damage(seed):
    rng = np.random.default_rng(seed)
    sound = sound_graph(rng)
    for _ in range(20):
        graph = sound.copy()
        damage(rng, graph.main)
        arithmetic = str(rng.choice([*ARITHMETICS, "tflm", "tflm"]))
        try:
            session = Session.compile(graph, arithmetic=arithmetic, trace=bool(rng.integers(2)))
        except LuciError as error:
            assert graph.origin in str(error)
        else:
            [output] = session.run_many(random_inputs(rng, graph))
            assert output.dtype == graph.main.tensors[graph.main.inputs[0]].dtype
