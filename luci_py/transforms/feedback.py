"""Rewrites a model whose caller carries its state, so that it keeps the state in variables."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from luci_py.compiler import Settings, resolve
from luci_py.errors import InputError
from luci_py.formats.data.loading import signature_names
from luci_py.graph import Graph, Operator, Tensor
from luci_py.graph.editor import Editor
from luci_py.graph.values import encoding, is_per_channel
from luci_py.ops.elementwise.tables import emit_table
from luci_py.ops.node import Lowering
from luci_py.ops.registry import OperatorEntry, traits_of
from luci_py.ops.traits import UNKNOWN
from luci_py.transforms.embedding import is_convertible
from luci_py.transforms.variables import emit_handle, start_at_zero

_BEFORE_FIRST, AFTER_LAST = -1, -2
"""The sources of the operators that read the state, and of those that store it."""

_CONVERT = "CONVERT_STATE"
_CONTAINER = "luci-py feedback"


def resolve_feedback(graph: Graph, feedback: Mapping[Any, Any]) -> dict[int, int]:
    """Check pairs of an output and an input, each a number or a name, and give their numbers."""
    main, pairs = graph.main, {}
    for output, target in feedback.items():
        source, sink = _position(graph, output, "outputs"), _position(graph, target, "inputs")
        a, b = main.tensors[main.outputs[source]], main.tensors[main.inputs[sink]]
        if a.size != b.size:
            raise InputError(
                f"{graph.origin}: output {source} has the shape {list(a.shape)}, so it cannot be "
                f"fed back to input {sink}, which expects {list(b.shape)}"
            )
        pairs[source] = sink
    if len(set(pairs.values())) != len(feedback) or (pairs and len(pairs) == len(main.inputs)):
        raise InputError(
            f"{graph.origin}: feedback needs a different output and input in each pair, and must "
            f"leave an input for the data, but got {dict(feedback)}"
        )
    return pairs


def feedback_hint(graph: Graph, command: str) -> str:
    """An end for a message about missing data, if an input is shaped as state would be."""
    main = graph.main
    shapes = {main.tensors[i].shape for i in main.outputs}
    if len(main.inputs) < 2 or not any(main.tensors[i].shape in shapes for i in main.inputs):
        return ""
    return f"; if some inputs are state, `luci {command}` takes --feedback OUTPUT=INPUT for each"


def _position(graph: Graph, key: Any, side: str) -> int:
    indices: list[int] = getattr(graph.main, side)
    aliases = zip(indices, signature_names(graph, indices, side), strict=True)
    known = [[graph.main.tensors[i].name, *names] for i, names in aliases]
    for position, names in enumerate(known):
        if str(key) == str(position) or key in names:
            return position
    listed = ", ".join(f"{n} ({names[-1]!r})" for n, names in enumerate(known))
    raise InputError(f"{graph.origin}: feedback names {key!r}, but the {side} are {listed}")


def fed_back(
    graph: Graph,
    settings: Settings,
    feedback: Mapping[int, int],
    *,
    skips_reshapes: bool,
    is_for_file: bool = False,
) -> tuple[Graph, Settings]:
    """The graph without the inputs and outputs of `feedback`, and the settings to compile it with.

    `feedback` gives, by output, the input that it becomes at the next invoke. The outputs stay if
    there are no others. With `skips_reshapes`, a reshape at either end of the state is left out, so
    that streaming sees the variable go straight through a loop. With `is_for_file`, the graph gets
    only standard operators, and gives each variable its first value, so other runtimes can run it.
    """
    graph = graph.copy()
    graph.signatures = []
    graph = resolve(graph, settings)
    main, editor = graph.main, Editor(graph.main, "feedback/")
    sources = {output: main.outputs[output] for output in feedback}
    sinks = {output: main.inputs[sink] for output, sink in feedback.items()}
    if skips_reshapes:
        # The sinks come first, so that no source is followed through a reshape that is removed.
        sinks = {output: _remove_reshapes_of(editor, i) for output, i in sinks.items()}
        flow, is_reshape = editor.flow(), functools.partial(_is_reshape, editor)
        sources = {output: flow.source(i, is_reshape) for output, i in sources.items()}
    operators, handles = editor.take_operators(), {}
    editor.sources = (_BEFORE_FIRST,)
    for output, sink in feedback.items():
        if is_for_file:
            start_at_zero(graph, main.tensors[sinks[output]], str(sink), _CONTAINER)
        handles[output] = emit_handle(editor, str(sink), _CONTAINER)
        editor.add("READ_VARIABLE", [handles[output]], [sinks[output]])
    editor.extend(operators)
    editor.sources = (AFTER_LAST,)
    for output, sink in feedback.items():
        source, like = sources[output], sinks[output]
        if problem := _problem(main.tensors[source], main.tensors[like]):
            raise InputError(
                f"{graph.origin}: output {output} cannot be fed back to input {sink}: {problem}"
            )
        if is_for_file:
            source = editor.reshape(source, main.tensors[like].shape)
        state = _converted(editor, source, like, may_use_table=not is_for_file)
        editor.add("ASSIGN_VARIABLE", [handles[output], state], [])
    main.inputs = [i for n, i in enumerate(main.inputs) if n not in feedback.values()]
    main.outputs = [i for n, i in enumerate(main.outputs) if n not in feedback] or main.outputs
    entry = OperatorEntry(
        _CONVERT, lambda node: [node.input().shape], _lower_conversion, (), UNKNOWN, is_custom=True
    )
    own = {**settings.custom_operators, _CONVERT: entry}
    return graph, settings._replace(custom_operators=own, input_shapes={})


def _is_reshape(editor: Editor, op: Operator) -> bool:
    return traits_of(op).role == "reshape" and (
        encoding(editor.tensors[op.inputs[0]]) == encoding(editor.tensors[op.outputs[0]])
    )


def _remove_reshapes_of(editor: Editor, index: int) -> int:
    """Remove the reshapes that are a tensor's only use, and return their result."""
    flow = editor.flow()
    while flow.uses[index] == 1 and flow.readers[index]:
        (reader,) = flow.readers[index]
        if not _is_reshape(editor, reader) or reader.inputs[0] != index:
            break
        editor.remove([reader])
        index = reader.outputs[0]
    return index


def _problem(source: Tensor, sink: Tensor) -> str | None:
    if source.size != sink.size:
        return f"their shapes are {list(source.shape)} and {list(sink.shape)}"
    if is_per_channel(source) or is_per_channel(sink):
        return "state must have one scale for the whole tensor"
    if encoding(source) != encoding(sink) and not all(map(is_convertible, (source, sink))):
        return (
            f"they are {source.dtype} and {sink.dtype}, and only floats and quantized values of "
            "8 or 16 bits are converted; give them the same type and scale"
        )
    return None


def _converted(editor: Editor, source: int, like: int, *, may_use_table: bool) -> int:
    """The real values of `source`, in the type and scale of `like`.

    A QUANTIZE between two integer types would round differently, so the values go through floats.
    """
    old, new = editor.tensors[source], editor.tensors[like]
    if encoding(old) == encoding(new):
        return source
    source = editor.reshape(source, new.shape)
    if may_use_table and old.itemsize == new.itemsize == 1:
        table = Operator(_CONVERT, [source], [editor.like(like)], {}, is_custom=True)
        return editor.append(table).outputs[0]
    if old.dtype != "float32":
        source = editor.emit("DEQUANTIZE", [source], Tensor("", "float32", new.shape))
    if new.dtype != "float32":
        source = editor.add("QUANTIZE", [source], [editor.like(like)]).outputs[0]
    return source


def _lower_conversion(node: Lowering) -> None:
    """A table of the 256 results spares the device all floating point."""
    source, output = node.input(), node.output()
    assert source.quantization is not None and output.quantization is not None
    node.require(0 < output.scale < np.inf and 0 < source.scale < np.inf, "a scale is not positive")
    real = source.quantization.dequantize(np.arange(256, dtype=np.uint8).view(source.dtype))
    emit_table(node, output.quantization.quantize(real, output.dtype))
