"""Sharing memory never changes a result, and saves what it should."""

import numpy as np
import pytest

from luci_py.compiler import Settings, compile_graph
from luci_py.formats import read_model
from tests.support.making import const, model, op, tensor
from tests.support.oracles import assert_matches, seeded


def random_network(rng):
    """Branches, joins, views and in-place operators over vectors."""
    values, ops = [tensor([1, rng.integers(1, 9)]) for _ in range(2)], []
    inputs = list(values)
    for _ in range(rng.integers(3, 25)):
        x = values[-min(rng.geometric(0.5), len(values))]
        width = x.shape[1]
        same = [v for v in values if v.shape == x.shape]
        kind = rng.choice(["TANH", "ADD", "CONCATENATION", "FULLY_CONNECTED", "SLICE", "RESHAPE"])
        operands, options = [x], {}
        if kind == "ADD":
            operands.append(same[rng.integers(len(same))])
        elif kind == "CONCATENATION":
            operands += [values[-min(rng.geometric(0.5), len(values))] for _ in range(2)]
            width, options = sum(v.shape[1] for v in operands), {"axis": 1}
        elif kind == "FULLY_CONNECTED":
            width = rng.integers(1, 20)
            operands.append(const(rng.normal(size=(width, x.shape[1])) / x.shape[1], "float32"))
        elif kind == "SLICE":
            start = rng.integers(width)
            width = rng.integers(1, width - start + 1)
            operands += [const([0, start], "int32"), const([1, width], "int32")]
        elif kind == "RESHAPE":
            operands.append(const([1, width], "int32"))
        values.append(tensor([1, width]))
        ops.append(op(str(kind), operands, [values[-1]], **options))
    outputs = [v for v in values[2:-1] if rng.random() < 0.15] + values[-1:]
    return model(*ops, inputs=inputs, outputs=outputs)


@pytest.mark.parametrize("keep_inputs", [True, False])
@pytest.mark.parametrize("variation", range(3))
@seeded
def test_random_networks(seed, variation, keep_inputs):
    rng = np.random.default_rng([seed, variation])
    assert_matches(random_network(rng), rng, tolerance=1e-4, keep_inputs=keep_inputs)


def plan_of(content, **settings):
    return compile_graph(read_model(content), Settings(**settings))


def test_a_chain_of_elementwise_operators_needs_one_buffer():
    values = [tensor([1000]) for _ in range(6)]
    content = model(*(op("TANH", [values[n]], [values[n + 1]]) for n in range(5)))
    assert plan_of(content, keep_inputs=False).arena_bytes == 4000
    assert plan_of(content).arena_bytes == 8000


def test_concatenation_is_in_place():
    x, a, b = (tensor([1, 100]) for _ in range(3))
    join = op("CONCATENATION", [a, b], [tensor([1, 200])], axis=1)
    content = model(op("TANH", [x], [a]), op("LOGISTIC", [x], [b]), join)
    plan = plan_of(content)
    assert plan.arena_bytes == 1200
    assert "copy" not in [step.kernel for step in plan.steps]
    assert_matches(content, np.random.default_rng(0))


@pytest.mark.parametrize("keep_inputs", [True, False])
def test_concatenation_of_the_front_of_a_larger_buffer(keep_inputs):
    """The second part may not be computed where the rest of that buffer still lies."""
    x, y, wide, first, second = (tensor([1, n]) for n in (128, 32, 128, 64, 32))
    content = model(
        op("TANH", [y], [second]),
        op("TANH", [x], [wide]),
        op("SLICE", [wide, const([0, 0], "int32"), const([1, 64], "int32")], [first]),
        op("CONCATENATION", [first, second], [tensor([1, 96])], axis=1),
    )
    assert_matches(content, np.random.default_rng(0), keep_inputs=keep_inputs)


def test_thousands_of_buffers_alive_at_once():
    x, parts = tensor([1]), [tensor([1]) for _ in range(1500)]
    ops = [op("ADD", [x, const([n], "float32")], [part]) for n, part in enumerate(parts)]
    content = model(*ops, outputs=parts)
    assert_matches(
        content, [np.array([[0.5]], "f")], lambda _, xs: [xs[0] + n for n in range(1500)]
    )
