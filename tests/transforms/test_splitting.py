"""An operator that takes its tensors in parts gives LiteRT's result for the whole."""

import numpy as np
import pytest

from luci_py.compiler import resolve
from luci_py.formats import read_model
from luci_py.graph import Graph
from luci_py.graph.editor import Editor
from luci_py.ops.axes import AxisWindow, Split
from luci_py.ops.node import Operands
from luci_py.runtime.session import Session
from luci_py.transforms.splitting import emit_parts, split_window
from tests.support.making import const, ints, model, op, tensor
from tests.support.oracles import run_litert

SHAPE = (2, 4, 6, 2)
RNG = np.random.default_rng(0)
WINDOW = {"padding": "VALID", "stride_h": 1, "stride_w": 1}


def floats(*shape):
    return const(RNG.normal(size=shape), "float32")


# Each has the operator, its inputs, its outputs' shapes, its options, and the axes that it can
# split. None stands for the tensor that comes in parts.
CASES = [
    ("TANH", [None], [SHAPE], {}, {0, 1, 2, 3}),
    ("MUL", [None, None], [SHAPE], {}, {0, 1, 2, 3}),
    ("ADD", [floats(6, 1), None], [SHAPE], {}, {0, 1, 3}),
    ("SOFTMAX", [None], [SHAPE], {"beta": 1.0}, {0, 1, 2}),
    ("RESHAPE", [None, ints([2, 24, 2])], [(2, 24, 2)], {}, {0, 1, 3}),
    ("TRANSPOSE", [None, ints([2, 0, 3, 1])], [(6, 2, 2, 4)], {}, {0, 1, 2, 3}),
    ("REVERSE_V2", [None, ints([1])], [SHAPE], {}, {0, 2, 3}),
    ("PAD", [None, ints([[0, 0], [0, 0], [1, 0], [0, 0]])], [(2, 4, 7, 2)], {}, {0, 1, 3}),
    ("MEAN", [None, ints([1])], [(2, 6, 2)], {}, {0, 2, 3}),
    ("SUM", [None, ints([0, 2])], [(1, 4, 1, 2)], {"keep_dims": True}, {1, 3}),
    ("CUMSUM", [None, const(2, "int32")], [SHAPE], {}, {0, 1, 3}),
    ("CONCATENATION", [None, None], [(2, 8, 6, 2)], {"axis": 1}, {0, 2, 3}),
    ("CONCATENATION", [None, floats(2, 1, 6, 2)], [(2, 5, 6, 2)], {"axis": 1}, set()),
    ("PACK", [None, None], [(2, 4, 2, 6, 2)], {"axis": 2, "values_count": 2}, {0, 1, 2, 3}),
    ("UNPACK", [None], [(4, 6, 2)] * 2, {"axis": 0, "num": 2}, {1, 2, 3}),
    ("SPLIT", [const(2, "int32"), None], [(2, 4, 2, 2)] * 3, {"num_splits": 3}, {0, 1, 3}),
    ("SLICE", [None, ints([0, 1, 0, 0]), ints([2, 2, 6, 2])], [(2, 2, 6, 2)], {}, {0, 2, 3}),
    (
        "STRIDED_SLICE",
        [None, ints([1, 0, 5]), ints([2, 4, 0]), ints([1, 1, -2])],
        [(4, 3, 2)],
        {"shrink_axis_mask": 1, "end_mask": 4},
        {1, 3},
    ),
    ("GATHER", [None, ints([[3, 0], [1, 1]])], [(2, 2, 2, 6, 2)], {"axis": 1}, {0, 2, 3}),
    ("GATHER", [None, const(1, "int32")], [(2, 6, 2)], {"axis": 1}, {0, 2, 3}),
    ("FULLY_CONNECTED", [None, floats(3, 12), floats(3)], [(8, 3)], {}, {0}),
    (
        "FULLY_CONNECTED",
        [None, floats(3, 2), floats(3)],
        [(2, 4, 6, 3)],
        {"keep_num_dims": True},
        {0, 1, 2},
    ),
    ("CONV_2D", [None, floats(3, 2, 2, 2), floats(3)], [(2, 3, 5, 3)], WINDOW, {0}),
]


@pytest.mark.parametrize(
    ("kind", "inputs", "shapes", "options", "axes"),
    CASES,
    ids=lambda v: v if isinstance(v, str) else "",
)
def test_parts_give_the_whole(kind, inputs, shapes, options, axes):
    x, values = tensor(SHAPE), RNG.normal(size=SHAPE).astype("f")
    content = model(op(kind, [t or x for t in inputs], [*map(tensor, shapes)], **options))
    wanted, whole = run_litert(content, [values[None]]), resolve(read_model(content)).main
    found = set()
    for axis in range(len(SHAPE)):
        editor, split = Editor(whole.copy()), Split(axis, 2)
        node, splits = Operands(*editor.take_operators(), whole), {whole.inputs[0]: split}
        if (window := split_window(node, splits)) is None:
            continue
        found.add(axis)
        editor.tensors[whole.inputs[0]].shape = split.shape(SHAPE)
        emit_parts(editor, node, splits, window.output, 1)
        session = Session.compile(Graph([editor.subgraph]))
        parts = [session.run([part]) for part in np.split(values, 2, axis)]
        for got, want in zip(zip(*parts, strict=True), wanted, strict=True):
            np.testing.assert_allclose(np.concatenate(got, window.output.axis), want[0], atol=1e-5)
    assert found == axes


def test_a_filter_gives_its_window_along_an_axis():
    options = {**WINDOW, "padding": "SAME", "stride_w": 2, "dilation_w_factor": 2}
    conv = op("CONV_2D", [tensor([1, 4, 7, 2]), floats(3, 1, 3, 2), None], [tensor([])], **options)
    main = resolve(read_model(model(conv))).main
    window = split_window(Operands(main.operators[0], main), {main.inputs[0]: Split(2, 7)})
    assert window == AxisWindow(Split(2, 4), extent=5, stride=2, pad=2)
