"""Gives static shapes to the way that converted Keras loops write one step of a sequence.

concatenate(buffer[:i], step, buffer[i + n:])  ->  dynamic_update_slice(buffer, step, i)
"""

from __future__ import annotations

from collections import Counter

import numpy as np

from luci_py.compiler.passes import graph_pass
from luci_py.graph import ABSENT, Graph, Operator, Shape, Subgraph, Tensor
from luci_py.ops.index_terms import TRACED_KINDS, IndexTracer, Term
from luci_py.plan.settings import Settings


@graph_pass("before_shapes")
def rewrite_sequence_writes(graph: Graph, settings: Settings) -> None:
    """Replace each such concatenation, and drop what only it needed."""
    for subgraph in graph.subgraphs:
        if not any(op.kind == "SLICE" for op in subgraph.operators):
            continue
        tracer = IndexTracer(subgraph)
        operators, released = [], []
        for op in subgraph.operators:
            replacement = _as_update(op, subgraph, tracer)
            operators += replacement or [op]
            released += op.inputs if replacement else []
        subgraph.operators = operators
        _drop_unused(subgraph, set(released))


def _is(op: Operator, kind: str) -> bool:
    has_operands = len(op.inputs) == 3 and len(op.outputs) == 1 and ABSENT not in op.inputs
    return op.kind == kind and not op.is_custom and has_operands


def _fixed_shape(tensor: Tensor) -> Shape:
    return tensor.shape_signature or tensor.shape


def _as_update(join: Operator, subgraph: Subgraph, tracer: IndexTracer) -> list[Operator] | None:
    if not _is(join, "CONCATENATION"):
        return None
    head, tail = (tracer.producers.get(index) for index in join.inputs[::2])
    if not (head and tail and _is(head, "SLICE") and _is(tail, "SLICE")):
        return None
    buffer, step = head.inputs[0], join.inputs[1]
    shape, step_shape = (_fixed_shape(subgraph.tensors[index]) for index in (buffer, step))
    bounds = [tracer.terms(index) for index in (*head.inputs[1:], *tail.inputs[1:])]
    axis = join.options.get("axis", 0)
    if (
        tail.inputs[0] != buffer
        or join.options.get("fused_activation_function", "NONE") != "NONE"
        or any(len(entries) != len(shape) for entries in (step_shape, *bounds))
        or not -len(shape) <= axis < len(shape)
        or len({(t.scale, t.zero_point) for t in _tensors(subgraph, buffer, step, *join.outputs)})
        > 1
    ):
        return None
    axis %= len(shape)
    for position, (head_begin, head_size, tail_begin, tail_size) in enumerate(
        zip(*bounds, strict=True)
    ):
        zero, rest = Term(None, 0), Term(None, -1)
        if position == axis:
            after = Term(head_size.base, head_size.offset + step_shape[axis])
            fits = (
                head_size.base and step_shape[axis] > 0 and (tail_begin, tail_size) == (after, rest)
            )
        else:
            fits = tail_begin == zero and {head_size, tail_size} <= {
                rest,
                Term(None, shape[position]),
            }
        if head_begin != zero or not fits:
            return None

    # The head's size is i along the axis, so zeroing its other entries gives the update's corner.
    size = subgraph.tensors[head.inputs[2]]
    others = np.array([0 if term.base else term.offset for term in bounds[1]], size.dtype)
    name = subgraph.tensors[join.outputs[0]].name
    excess = subgraph.add_tensor(Tensor(f"{name}/excess", size.dtype, others.shape, data=others))
    corner = subgraph.add_tensor(Tensor(f"{name}/corner", size.dtype, others.shape))
    return [
        Operator("SUB", [head.inputs[2], excess], [corner], sources=join.sources),
        Operator(
            "DYNAMIC_UPDATE_SLICE", [buffer, step, corner], join.outputs, sources=join.sources
        ),
    ]


def _tensors(subgraph: Subgraph, *indices: int) -> list[Tensor]:
    return [subgraph.tensors[index] for index in indices]


def _drop_unused(subgraph: Subgraph, released: set[int]) -> None:
    uses = Counter(
        [*subgraph.outputs, *(index for op in subgraph.operators for index in op.inputs)]
    )
    kept = []
    for op in reversed(subgraph.operators):
        is_unused = op.outputs and all(i in released and not uses[i] for i in op.outputs)
        if is_unused and op.kind in ("SLICE", *TRACED_KINDS) and not op.is_custom:
            uses.subtract(op.inputs)
            released.update(op.inputs)
        else:
            kept.append(op)
    subgraph.operators = kept[::-1]
