"""State that operators name: resource variables, and CIRCULAR_BUFFER.

A variable's handle has no bytes. It takes the variable's name, which follows it into subgraphs.
"""

from __future__ import annotations

from dataclasses import replace

from luci_py.graph import Shape, Tensor
from luci_py.ops.copying import copy_bytes
from luci_py.ops.custom_options import custom_number
from luci_py.ops.node import Lowering, Node, Operands
from luci_py.ops.padding import real_zero
from luci_py.ops.registry import ANY_TYPE, operator
from luci_py.ops.views import require_one_type
from luci_py.plan.steps import Ref, scratch


def _name_handle(node: Node) -> list[Shape]:
    node.require_type(node.output(), "resource")
    container, name = node.option("container", None), node.option("shared_name", None) or ""
    node.output().name = f"{container}::{name}" if container else name
    return [()]


@operator("VAR_HANDLE", shapes=_name_handle, types="", is_pure=False)
def _lower_handle(node: Lowering) -> None:
    """Nothing is left to do at run time."""


def _first_use(node: Node, value: Tensor) -> Tensor:
    """The tensor that gave the variable its type and size."""
    node.require_type(node.input(), "resource")
    node.require_type(value, *ANY_TYPE.split())
    first = node.resolver.variables.setdefault(node.input().name, value)
    node.require_type(value, first.dtype)
    return first


def _read_shape(node: Node) -> list[Shape]:
    declared = node.output()
    first = _first_use(node, declared)
    return [declared.shape if declared.size == first.size else first.shape]


def _assign_shape(node: Node) -> list[Shape]:
    value = node.input(1)
    if (first := _first_use(node, value)).size != value.size:
        node.unsupported(
            f"variable {node.input().name!r} has shape {first.shape} and then {value.shape}, but "
            "shapes must be static; convert the model with fixed shapes"
        )
    return []


def _variable(node: Lowering, value: Tensor) -> Ref:
    name = node.input().name
    return node.program.state(name, replace(value, name=name, data=None), real_zero(value))


@operator("READ_VARIABLE", shapes=_read_shape, types="", is_pure=False)
def _lower_read(node: Lowering) -> None:
    node.alias(node.output(), _variable(node, node.output()))


@operator("ASSIGN_VARIABLE", shapes=_assign_shape, types=ANY_TYPE, typed_input=1, is_pure=False)
def _lower_assign(node: Lowering) -> None:
    value = node.input(1)
    copy_bytes(node, node.ref(value), _variable(node, value), value.nbytes)


def _circular_shape(node: Node) -> list[Shape]:
    require_one_type(node, node.input())
    newest, window = node.require_rank(node.input(), 4), node.require_rank(node.output(), 4)
    node.require(
        newest == (1, 1, *window[2:]) and window[0] == 1 and window[1] > 0,
        f"an input of shape {newest} is not one slot of shape {window}",
    )
    return [window]


def _period(node: Operands) -> int:
    """The rest of the model runs once in this many invokes."""
    if (stated := int(custom_number(node, "cycles_max", 0))) > 0:
        return stated
    # TFLite Micro guesses it for old files, in one case from the models that it loaded before.
    shape = node.output().shape
    if shape[1] in (5, 13, 25):
        return 1
    if shape[2:] == (2, 96):
        node.unsupported("its period is ambiguous; convert the model with the option cycles_max")
    return 2


@operator(
    "CIRCULAR_BUFFER",
    shapes=_circular_shape,
    types="int8",
    is_pure=False,
    is_custom=True,
    notes="batch 1; an invoke that it ends early leaves the outputs as they were",
)
def _lower_circular_buffer(node: Lowering) -> None:
    newest, window = node.input(), node.output()
    older = replace(window, shape=(1, window.shape[1] - 1, *window.shape[2:]))
    history = node.program.state((node.op, "history"), older, real_zero(window))
    copy_bytes(node, history, node.ref(window), older.nbytes)
    copy_bytes(node, node.ref(newest), node.ref(window) + older.nbytes, newest.nbytes)
    copy_bytes(node, node.ref(window) + newest.nbytes, history, older.nbytes)
    if (period := _period(node)) > 1:
        count = node.program.state((node.op, "count"), Tensor(f"{window.name}/count", "int32", ()))
        is_due = scratch(1)
        node.emit("count_period", count=count, is_due=is_due, period=period)
        node.jump(node.program.early_exit(), unless=is_due)
