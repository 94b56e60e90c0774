"""A damaged layer on the matrix core runs or is refused; nothing else may happen."""

import contextlib

import numpy as np
import pytest

from luci_py.errors import LuciError
from luci_py.formats import read_model, serialize
from luci_py.graph import Quantization
from luci_py.limits import Limits
from luci_py.runtime.session import Session
from tests.support import layers
from tests.support.layers import pick
from tests.support.making import random_values
from tests.support.oracles import seeded

MAKERS = [
    *layers.MAKERS.values(),
    layers.random_transpose_conv,
    layers.random_batch_matmul,
    layers.random_svdf,
]
TYPES = ["float32", "int8", "uint8", "int16", "int32", "int64", "bool"]
LIMITS = Limits(arena_bytes=1 << 22, constant_bytes=1 << 22, work=10**7)


def _damage(rng, subgraph):
    (operator,), victim = subgraph.operators, pick(rng, subgraph.tensors)
    way = rng.integers(7)
    if way == 0:
        victim.dtype = pick(rng, TYPES)
    elif way == 1:
        victim.shape = tuple(pick(rng, [0, 1, 2, 3]) for _ in range(rng.integers(6)))
    elif way == 2:
        victim.shape = tuple(pick(rng, [n, n, n, 0, 1, n + 1]) for n in victim.shape)
    elif way == 3:
        scales = [pick(rng, [0, -1, 1e-38, 3e38, np.nan, 1, 1])] * pick(rng, [1, 1, 2])
        victim.quantization = pick(
            rng, [None, Quantization.of(scales, pick(rng, [0, 300, -(2**40)]))]
        )
    elif way == 4:
        numbers = [name for name, value in operator.options.items() if type(value) is int]
        operator.options |= {
            name: pick(rng, [-1, 0, 7, 999, 2**31 - 1]) for name in numbers[rng.integers(4) :][:1]
        }
    elif way == 5:
        operator.inputs[rng.integers(len(operator.inputs))] = pick(rng, [-1, *operator.inputs])
    elif victim.data is not None:
        victim.data = None
        subgraph.inputs.append(subgraph.tensors.index(victim))
    if victim.data is not None and way < 3:
        victim.data = random_values(rng, victim.shape, victim.dtype)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("make", MAKERS)
@seeded
def test_damaged_layer(seed, make):
    rng = np.random.default_rng(seed)
    forms = [("int8", None), ("float32", None), ("float32", "int8")]
    if make not in MAKERS[-2:]:
        forms += [("uint8", None), ("int16", None), ("int16", "int16")]
    dtype, weights_dtype = pick(rng, forms)
    sound = read_model(make(rng, dtype, weights_dtype=weights_dtype))
    for _ in range(4):
        graph = sound.copy()
        _damage(rng, graph.main)
        with contextlib.suppress(LuciError):
            session = Session.compile(read_model(serialize(graph)), limits=LIMITS)
            slots = session.plan.main.inputs
            session.run([random_values(rng, slot.shape, slot.dtype) for slot in slots])
