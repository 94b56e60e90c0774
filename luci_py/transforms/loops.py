"""Tells what a WHILE loop does whatever the data: how often it turns, and with which indices."""

from __future__ import annotations

from typing import NamedTuple

from luci_py.graph import ABSENT, Array, Graph, Operator, Subgraph
from luci_py.graph.calls import callees
from luci_py.graph.editor import extract
from luci_py.graph.flow import Flow, is_builtin
from luci_py.graph.resolved import ResolvedGraph
from luci_py.graph.values import is_real
from luci_py.limits import MAX_RANK, Limits
from luci_py.ops.registry import traits_of
from luci_py.transforms.running import CompiledGraph


class Turns(NamedTuple):
    """How a counted loop counts."""

    indices: list[dict[int, Array]]
    """For each turn, the values of the body's small integer tensors that follow the counters."""
    last: dict[int, Array]
    """By position, each counter's value when the loop ends."""

    def is_backward(self, index: int) -> bool | None:
        """Whether a tensor holds the steps from the last down, and not from the first up.

        None unless it holds one of those two, followed only by zeros.
        """
        if index not in self.indices[0] or any(v[index].flat[1:].any() for v in self.indices):
            return None
        steps = [int(values[index].flat[0]) for values in self.indices]
        forward = [*range(len(steps))]
        return False if steps == forward else True if steps == forward[::-1] else None


class StepAccess(NamedTuple):
    """An operator that reads or writes one step of a sequence at each turn, and so covers it."""

    op: Operator
    is_backward: bool


class Loop:
    """A WHILE operator. Its operands go by position, and tensors by their index in the body."""

    def __init__(
        self, graph: ResolvedGraph, caller: Subgraph, op: Operator, limits: Limits
    ) -> None:
        self.op = op
        self._origin, self._limits = graph.origin, limits
        self.condition, self.body = (Flow(graph.subgraphs[n]) for n in callees(op).values())
        self.taken, self.given = self.body.subgraph.inputs, self.body.subgraph.outputs
        operands = (caller.tensors[i] for i in op.inputs)
        self.initial = [None if tensor.is_variable else tensor.data for tensor in operands]
        """The value of each operand that starts as a constant."""
        positions = range(len(self.taken))
        self.invariants = {p for p in positions if self.taken[p] == self.given[p]}
        """The operands that the body hands on untouched."""
        unknown = [p for p in positions if self.initial[p] is None]
        self.from_data = _from_data(self.body, unknown, is_repeated=True)
        """The tensors that depend on the model's inputs or state, at some turn."""
        data = [p for p in positions if self.taken[p] in self.from_data]
        self.counters = sorted({*positions} - {*data} - self.invariants)
        """The operands that change, but in the same way whatever the data."""
        self.from_counters = self.body.following(self.taken[p] for p in self.counters)
        self.from_counters -= self.from_data
        """The tensors that depend on the turn alone."""
        answer = self.condition.subgraph.outputs[0]
        self.is_counted = answer not in _from_data(self.condition, data, is_repeated=False)
        """Whether the number of turns is the same whatever the data."""

    def turns(self, most: int) -> Turns | None:
        """Run the counters of a counted loop. None if it turns more than `most` times."""
        assert self.is_counted
        tensors = self.body.tensors
        indices = [
            i
            for i in sorted(self.from_counters)
            if tensors[i].size <= 2 * MAX_RANK and not is_real(tensors[i])
        ]
        goes_on = self._compile(self.condition, self.condition.subgraph.outputs)
        advance = self._compile(self.body, [*(self.given[p] for p in self.counters), *indices])
        values = [value for p in self.counters if (value := self.initial[p]) is not None]
        turns: list[dict[int, Array]] = []
        while goes_on.run(values)[0].all():
            if len(turns) == most:
                return None
            work = (len(turns) + 1) * (goes_on.work + advance.work)
            self._limits.check("work", work, f"{self._origin}: counting a loop's turns")
            results = advance.run(values)
            values = results[: len(values)]
            turns.append(dict(zip(indices, results[len(values) :], strict=True)))
        return Turns(turns, dict(zip(self.counters, values, strict=True)))

    def step_reads(self, turns: Turns) -> list[StepAccess]:
        """The operators that step along the first axis of an operand that the loop hands on."""
        sequences, found = {self.taken[p] for p in self.invariants}, []
        for op in self.body.operators:
            if _cuts_first_axis(self.body, op) and op.inputs[0] in sequences:
                whole, part = (self.body.tensors[i] for i in (op.inputs[0], op.outputs[0]))
                is_backward = turns.is_backward(op.inputs[1])
                is_step = whole.shape[0] == len(turns.indices) == whole.size / max(part.size, 1)
                if is_step and is_backward is not None:
                    found.append(StepAccess(op, is_backward))
        return found

    def step_writes(self, turns: Turns) -> dict[int, StepAccess]:
        """By operand, the operator that fills it step by step, if nothing else uses it."""
        body, found = self.body, {}
        for position, (taken, given) in enumerate(zip(self.taken, self.given, strict=True)):
            op, shape = body.made_by(given, "DYNAMIC_UPDATE_SLICE"), body.tensors[taken].shape
            if (
                op is not None
                and op.inputs[0] == taken
                and body.uses[taken] == body.uses[given] == 1
                and shape[:1] == (len(turns.indices),)
                and body.tensors[op.inputs[1]].shape == (1, *shape[1:])
                and (is_backward := turns.is_backward(op.inputs[2])) is not None
            ):
                found[position] = StepAccess(op, is_backward)
        return found

    def _compile(self, flow: Flow, outputs: list[int]) -> CompiledGraph:
        inputs = [flow.subgraph.inputs[p] for p in self.counters]
        part, _ = extract(flow.subgraph, flow.leading_to(outputs), inputs, outputs)
        return CompiledGraph(Graph([part], origin=self._origin), self._limits)


def _cuts_first_axis(body: Flow, op: Operator) -> bool:
    """Whether `op` keeps values in their order, from the place that its second input gives."""
    options = op.options
    if is_builtin(op, "GATHER"):
        is_one = body.tensors[op.inputs[1]].size == 1
        return is_one and not options.get("axis") and not options.get("batch_dims")
    if is_builtin(op, "STRIDED_SLICE"):
        strides = body.tensors[op.inputs[3]].data
        is_plain = not options.get("ellipsis_mask") and not options.get("new_axis_mask")
        has_begin = not options.get("begin_mask", 0) & 1
        return is_plain and has_begin and strides is not None and bool((strides == 1).all())
    return is_builtin(op, "SLICE")


def _from_data(flow: Flow, positions: list[int], is_repeated: bool) -> set[int]:
    """The tensors that depend on those inputs or on state. A body's outputs are its next inputs."""
    subgraph = flow.subgraph
    next_inputs: dict[int, list[int]] = {}
    if is_repeated:
        for given, taken in zip(subgraph.outputs, subgraph.inputs, strict=True):
            next_inputs.setdefault(given, []).append(taken)
    waiting = [subgraph.inputs[p] for p in positions]
    waiting += [i for i, tensor in enumerate(flow.tensors) if tensor.is_variable]
    waiting += [i for op in flow.operators if not traits_of(op).is_pure for i in op.outputs]
    found = {ABSENT}
    while waiting:
        if (index := waiting.pop()) not in found:
            found.add(index)
            waiting += next_inputs.get(index, ())
            waiting += [i for op in flow.readers[index] for i in op.outputs]
    return found - {ABSENT}
