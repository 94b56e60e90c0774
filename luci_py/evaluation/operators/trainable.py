"""Which layers of an integer model fine-tuning can train. Findings ask before they advise it."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from luci_py.evaluation.operators.moves import is_static_move, moved_inputs
from luci_py.evaluation.operators.products import integer_products, is_symmetric
from luci_py.evaluation.operators.support import extra_sequences
from luci_py.evaluation.runner import Routine
from luci_py.graph import Operator, Subgraph
from luci_py.graph.flow import fused_activation
from luci_py.graph.values import is_real
from luci_py.ops.registry import traits_of
from luci_py.ops.traits import LOOP_ENDS
from luci_py.transforms.open_loops.schedule import Invocation, Key, schedule

_ACTIVATIONS = ("RELU", "RELU6", "RELU_N1_TO_1", "TANH", "LOGISTIC", "SOFTMAX")
"""Those that `rnn.Activation` has gradients for."""


def allows_training(routine: Routine) -> bool:
    """Fine-tuning takes one invoke from fresh state for each sample."""
    return not routine.stream and routine.steps == 1


def gradient_inputs(main: Subgraph, op: Operator) -> list[int] | None:
    """The inputs that a gradient of `op` reaches; None if fine-tuning has no gradient for it."""
    kind, traits = op.kind, traits_of(op)
    if traits.recurrent:
        return op.inputs[:1] if _has_weights(main, op) and not extra_sequences(op) else None
    if fused_activation(op) not in ("NONE", *_ACTIVATIONS):
        return None
    if kind in (*LOOP_ENDS, "SELECT_V2"):
        return op.inputs
    if kind in ("ADD", "SUB", "MUL"):
        return op.inputs[:2]
    if (
        (kind == "FULLY_CONNECTED" and _has_weights(main, op))
        or (kind in _ACTIVATIONS and op.options.get("beta", 1.0) == 1.0)
        or (kind == "MEAN" and main.tensors[op.inputs[0]].size)
        or kind in ("ABS", "RSQRT")
        or traits.role == "convert"
    ):
        return op.inputs[:1]
    return moved_inputs(main, op) if is_static_move(main, op) else None


def _has_weights(main: Subgraph, op: Operator) -> bool:
    weights = [main.tensors[i] for p in integer_products(main, op) for i in p.weights]
    return bool(weights) and all(map(is_symmetric, weights))


def gradient_path(main: Subgraph, outputs: Iterable[int]) -> list[Invocation]:
    """The calls that gradients reach from `outputs`, in order, with only their `gradient_inputs`.

    A call is left out if any way from it to an output leads through one without a gradient.
    """
    path: list[Invocation] = []
    inputs_of = functools.cache(functools.partial(gradient_inputs, main))
    wanted, blocked = set[Key](outputs), set[Key]()
    for call in reversed([*schedule(main)]):
        op, is_blocked = call.op, not blocked.isdisjoint(call.outputs)
        if not is_blocked and wanted.isdisjoint(call.outputs):
            continue
        if is_blocked or (inputs := inputs_of(op)) is None:
            blocked.update(call.inputs)
            continue
        if op.kind not in LOOP_ENDS:
            call = call._replace(inputs=[call.inputs[op.inputs.index(i)] for i in inputs])
        path.append(call)
        wanted.update(call.inputs)
    return path[::-1]


def trainable_layers(main: Subgraph, routine: Routine) -> set[int]:
    """The outputs of the layers that `--finetune` would train, in a model with open loops."""
    if not allows_training(routine):
        return set()
    path = gradient_path(main, (i for i in main.outputs if is_real(main.tensors[i])))
    return {op.outputs[0] for op in {call.op for call in path} if _has_weights(main, op)}
