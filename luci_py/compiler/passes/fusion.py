"""Joins an operator with the only reader of its result, where one kernel can do both exactly."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from luci_py.compiler.passes import graph_pass
from luci_py.graph import Graph, Operator, Subgraph, Tensor
from luci_py.ops.node import Operands
from luci_py.ops.padding import margins
from luci_py.ops.slicing import static_box
from luci_py.plan.settings import Settings

_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")
_CLAMPING = (*_CONVOLUTIONS, "TRANSPOSE_CONV", "FULLY_CONNECTED", "ADD", "SUB", "MUL")


@graph_pass("optimize", order=20)
def fuse_operators(graph: Graph, settings: Settings) -> None:
    """Each rule edits the two operators, and returns the one that is no longer needed."""
    for subgraph in graph.subgraphs:
        _fuse(subgraph, settings)


def _fuse(subgraph: Subgraph, settings: Settings) -> None:
    readers = Counter(i for op in subgraph.operators for i in op.inputs)
    readers.update(subgraph.outputs)
    writers: dict[int, Operator] = {}
    absorbed = set()
    for op in subgraph.operators:
        if op.is_custom or len(op.outputs) != 1:
            continue
        writers[op.outputs[0]] = op
        rule = _RULES.get(op.kind)
        writer = writers.get(op.inputs[0]) if rule else None
        if rule is None or writer is None or readers[op.inputs[0]] != 1:
            continue
        if gone := rule(Operands(writer, subgraph, settings), Operands(op, subgraph, settings)):
            survivor = op if gone is writer else writer
            survivor.sources += gone.sources
            writers[op.outputs[0]] = survivor
            absorbed.add(gone)
    subgraph.operators = [op for op in subgraph.operators if op not in absorbed]


def _same_numbers(first: Tensor, second: Tensor) -> bool:
    """Whether a raw value means the same in both."""
    counts = {t.quantization.scales.size if t.quantization else 0 for t in (first, second)}
    numbers = {(t.dtype, t.scale, t.zero_point) for t in (first, second)}
    return len(numbers) == 1 and counts in ({0}, {1})


def _fuse_padding(pad: Operands, conv: Operands) -> Operator | None:
    if pad.kind not in ("PAD", "PADV2"):
        return None
    source = pad.input()
    # State could change between the two operators.
    if source.is_variable or not source.size or not _same_numbers(source, pad.output()):
        return None
    batch, y, x, channel = margins(pad, 1, "padding", 4)
    if any(batch + channel) or (source.dtype == "int16" and source.zero_point):
        return None
    if value := pad.optional(2):
        if value.data is None or value.is_variable or value.dtype != source.dtype:
            return None
        if value.size != 1 or value.data.item() != source.zero_point:
            return None
    conv.op.inputs[0] = pad.op.inputs[0]
    conv.op.options["fused_padding"] = (y, x)
    return pad.op


def _fuse_activation(writer: Operands, relu: Operands) -> Operator | None:
    source = relu.input()
    if writer.kind not in _CLAMPING or writer.option("fused_activation_function", "NONE") != "NONE":
        return None
    # An activation between different scales rounds a second time.
    if not _same_numbers(source, relu.output()) or source.dtype == "int32":
        return None
    writer.op.outputs = [*relu.op.outputs]
    writer.op.options["fused_activation_function"] = relu.kind
    return relu.op


def _keep_last_step(lstm: Operands, cut: Operands) -> None:
    """Both stay, but the slice is left with nothing to do except to name the shape."""
    if lstm.kind != "UNIDIRECTIONAL_SEQUENCE_LSTM":
        return
    sequence = cut.input()
    last = [range(length) for length in sequence.shape]
    time_axis = 0 if lstm.option("time_major", False) else 1
    last[time_axis] = last[time_axis][-1:]
    if static_box(cut) == last:
        lstm.op.options["last_step_only"] = True
        sequence.shape = (sequence.shape[1 - time_axis], sequence.shape[2])
        cut.op.kind, cut.op.inputs, cut.op.options = "RESHAPE", cut.op.inputs[:1], {}


_RULES: dict[str, Callable[[Operands, Operands], Operator | None]] = {
    **dict.fromkeys(_CONVOLUTIONS, _fuse_padding),
    **dict.fromkeys(("RELU", "RELU6"), _fuse_activation),
    **dict.fromkeys(("SLICE", "STRIDED_SLICE"), _keep_last_step),
}
