"""Loops, padding and slopes, where TFLite Micro is right or wrong by a small difference."""

import itertools

import numpy as np
import pytest
from click.testing import CliRunner

from luci_py import Interpreter
from luci_py.cli import main
from luci_py.formats import read_model, serialize
from luci_py.graph import Graph
from luci_py.validate import check
from tests.support.making import const, ints, model, op, random_inputs, subgraph, tensor


def seen(peer, content, oracle="litert", timeout=300):
    """What TFLite Micro makes of a model. Our own kernels are the oracle where bits matter."""
    graph = read_model(content)
    arrays = random_inputs(np.random.default_rng(0), graph)
    samples, count = [*map(list, zip(*arrays, strict=True))], len(graph.main.outputs)
    results = peer.run("tflm", content, samples, count, timeout)
    if isinstance(results, str):
        return "hung" if results == "hung" else "refused"
    if oracle == "litert":
        wanted = peer.run("litert", content, samples, count)
    else:
        wanted = [[Interpreter(content).run(*sample)] for sample in samples]
    pairs = zip(itertools.chain(*results), itertools.chain(*wanted), strict=True)
    same = all(a.size == b.size and np.allclose(a.ravel(), b.ravel(), 0, 1.1) for a, b in pairs)
    return "right" if same else "wrong"


def loop(step, dtype="int16", steps=6, stated_steps=None):
    """A WHILE in which `step` makes the next buffer from the position, the input and the buffer."""

    def t(*shape):
        return tensor(shape, dtype, None if dtype == "float32" else 0.01)

    def carried(length=steps):
        return [tensor((), "int32"), t(length, 4), t(steps, 4)]

    i, _, _ = cond_inputs = carried(stated_steps or steps)
    cond = subgraph([op("LESS", [i, ints(steps)], [tensor((), "bool")])], cond_inputs)
    i, x, buffer = body_inputs = carried()
    following, result = tensor((), "int32"), t(steps, 4)
    body = subgraph(
        [op("ADD", [i, ints(1)], [following]), *step(t, i, following, x, buffer, result)],
        body_inputs,
        [following, x, result],
    )
    start, outputs = t(steps, 4), carried()
    start.data = np.zeros(start.shape, dtype)
    operands = [ints(0), t(steps, 4), start]
    call = op("WHILE", operands, outputs, cond_subgraph_index=1, body_subgraph_index=2)
    return serialize(Graph([subgraph([call], outputs=outputs[2:]), cond, body]))


def pair(first, second):
    both = tensor((2,), "int32")
    return both, op("PACK", [first, ints(second)], [both], values_count=2)


def updating(size):
    def step(t, i, _, x, buffer, result):
        (at, packing), row, twice = pair(i, 0), t(1, 4), t(1, 4)
        return [
            packing,
            op("SLICE", [x, at, ints(size)], [row]),
            op("ADD", [row, row], [twice]),
            op("DYNAMIC_UPDATE_SLICE", [buffer, twice, at], [result]),
        ]

    return step


def rejoining(t, i, following, x, buffer, result):
    """As Keras's loops are converted: the rows before, the new row, and the rows after."""
    (at, a), (size, b), (rest, c) = pair(i, 0), pair(i, -1), pair(following, 0)
    before, row, after = t(1, 4), t(1, 4), t(1, 4)
    before.shape_signature = after.shape_signature = (-1, 4)
    return [
        *(a, b, c),
        op("SLICE", [x, at, ints([1, 4])], [row]),
        op("SLICE", [buffer, ints([0, 0]), size], [before]),
        op("SLICE", [buffer, rest, ints([-1, -1])], [after]),
        op("CONCATENATION", [before, row, after], [result], axis=0),
    ]


@pytest.mark.parametrize("dtype", ["int16", "int8", "float32"])
@pytest.mark.parametrize("size", [[1, 4], [1, -1]])
def test_a_loop_of_static_shapes_passes(peer, dtype, size):
    content = loop(updating(size), dtype)
    assert seen(peer, content) == "right"
    assert [check(content, name).findings for name in ("tflm", "cmsis-nn")] == [[], []]


def test_a_loop_whose_subgraph_states_another_shape_is_refused(peer):
    content = loop(updating([1, 4]), stated_steps=1)
    assert check(content).outcome == seen(peer, content) == "refused"


@pytest.mark.medium
def test_a_loop_of_changing_shapes_may_hang(peer, tmp_path):
    (tmp_path / "loop.tflite").write_bytes(content := loop(rejoining, "float32", steps=100))
    assert seen(peer, content, timeout=10) != "right"
    found = [(problem.op_index, problem.kind) for problem in check(content).findings]
    assert found == [(5, "memory_overrun"), (6, "memory_overrun")]
    result = CliRunner().invoke(main, ["check", str(tmp_path / "loop.tflite")])
    assert result.exit_code == 1 and "may hang" in result.output.splitlines()[0]


def dilated(length, block, margins, crops, padding, zero_point):
    """A dilated convolution of three taps, in the form that the converter gives it."""

    def t(*shape):
        return tensor(shape, "int8", 0.1, zero_point)

    inner = (length + sum(margins)) // block
    outer = inner - 2 * (padding == "VALID")
    batches, image = t(block, inner, 2), t(block, 1, inner, 2)
    convolved, flat = t(block, 1, outer, 2), t(block, outer, 2)
    weights = const(np.full((2, 1, 3, 2), 10), "int8", 0.01)
    bias, y = const([0, 0], "int32", 0.001), t(1, outer * block - sum(crops), 2)
    return model(
        op("SPACE_TO_BATCH_ND", [t(1, length, 2), ints([block]), ints([margins])], [batches]),
        op("EXPAND_DIMS", [batches, ints(1)], [image]),
        op("CONV_2D", [image, weights, bias], [convolved], padding=padding, stride_w=1, stride_h=1),
        op("RESHAPE", [convolved, ints(flat.shape)], [flat]),
        op("BATCH_TO_SPACE_ND", [flat, ints([block]), ints([crops])], [y]),
    )


@pytest.mark.medium(quick=2)
@pytest.mark.parametrize("padding", ["VALID", "SAME"])
@pytest.mark.parametrize(("block", "margins"), [(2, (0, 1)), (4, (0, 3)), (4, (2, 1)), (3, (1, 0))])
def test_padding_matters_unless_it_is_cropped(peer, block, margins, padding):
    outcomes = set()
    for crops in itertools.product([0, margins[0], margins[0] + block], range(8)):
        # It pads with memory that it never wrote, which may hold one of these by chance.
        contents = [dilated(41, block, margins, crops, padding, zero) for zero in (-58, 40)]
        is_right = all(seen(peer, content, "luci") == "right" for content in contents)
        outcomes.add(outcome := "right" if is_right else "wrong")
        assert check(contents[0]).outcome == outcome, crops
    assert outcomes == {"right", "wrong"}


@pytest.mark.parametrize(
    ("dtype", "slopes", "scales", "rank", "outcome"),
    [
        ("int16", "int8", 0.01, 4, "right"),
        ("int16", "int16", 0.01, 4, "refused"),
        ("int8", "int8", 0.01, 5, "right"),
        ("float32", "float32", None, 5, "refused"),
    ],
)
def test_slopes(peer, dtype, slopes, scales, rank, outcome):
    x, y = (tensor((2,) * rank, dtype, scales) for _ in range(2))
    content = model(op("PRELU", [x, const([20, 50], slopes, scales)], [y]))
    assert check(content).outcome == seen(peer, content, "luci") == outcome


@pytest.mark.parametrize("kind", ["MUL", "SQUARED_DIFFERENCE", "BATCH_MATMUL", "CONCATENATION"])
def test_a_zero_point_on_the_second_int16_input(peer, kind):
    x, other = tensor((2, 2), "int16", 0.01), tensor((2, 2), "int16", 0.01, 5)
    y = tensor((4 if kind == "CONCATENATION" else 2, 2), "int16", 0.01)
    content = model(op(kind, [x, other], [y]))
    assert check(content).outcome == seen(peer, content) == "refused"


@pytest.mark.parametrize(
    ("kind", "outcome"), [("ADD", "refused"), ("SUB", "refused"), ("MAXIMUM", "right")]
)
def test_int32_with_a_scale(peer, kind, outcome):
    x, other, y = (tensor((2,), "int32", 0.1) for _ in range(3))
    content = model(op(kind, [x, other], [y]))
    assert check(content).outcome == seen(peer, content) == outcome


def test_an_int8_svdf_without_a_bias(peer):
    x, y = tensor((1, 2), "int8", 0.1), tensor((1, 4), "int8", 0.1)
    weights = const(np.ones((4, 2)), "int8", 0.01), const(np.ones((4, 3)), "int16", 0.01)
    state = tensor((1, 12), "int16", 0.001, is_variable=True)
    content = model(op("SVDF", [x, *weights, None, state], [y], rank=1))
    assert check(content).outcome == seen(peer, content) == "refused"


def test_ethos_u_needs_a_special_build(peer):
    graph = Graph([subgraph([op("ethos-u", [tensor((4,), "int8")], [tensor((4,), "int8")])])])
    graph.main.operators[0].is_custom = True
    content = serialize(graph)
    assert seen(peer, content) == "refused"
    [warning] = check(content).findings
    assert (warning.severity, warning.kind) == ("warning", "platform")
    assert "special build" in warning.message
