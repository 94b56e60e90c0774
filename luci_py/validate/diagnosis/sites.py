"""The kinds of place where a model is quantized. Each can be put, alone, into its float graph."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from luci_py.evaluation.cells import FusedCell
from luci_py.evaluation.examined import BodyPlace, ExaminedModel
from luci_py.evaluation.levels import Levels
from luci_py.evaluation.scoring import HUGE
from luci_py.graph import Array, Graph, Operator, Tensor
from luci_py.graph.editor import Editor
from luci_py.graph.resolved import annotated, annotations_of
from luci_py.graph.values import real_data
from luci_py.ops.registry import traits_of
from luci_py.validate.diagnosis.cell_parts import CellPart


@dataclass(frozen=True, eq=False)
class Site:
    """Where a quantization is, in the graph of `model`. `op` is None for an input."""

    model: ExaminedModel
    op: Operator | None
    tensor_index: int | None
    operand: str
    """What the tensor is to the operator: "input", "output", "weights" or "bias"."""
    part: CellPart | None = field(default=None, kw_only=True)
    """What it is to a recurrent layer, if it belongs to one."""

    @property
    def role(self) -> str:
        """As a finding gives it."""
        return self.part.role if self.part else self.operand

    @property
    def gate(self) -> str | None:
        """Its gate, if it belongs to just one."""
        return self.part.gate if self.part else None

    @property
    def op_index(self) -> int | None:
        """The number in the file's main subgraph of its operator, or of the loop that it is in."""
        return self.op.sources[0] if self.op else None

    @property
    def main_index(self) -> int | None:
        """Its tensor's index, if that is in the file's main subgraph."""
        return self.model.main_index(self.tensor_index)

    @property
    def in_loop(self) -> BodyPlace | None:
        """Its place in a loop's body, if it is in one."""
        return self.model.body_place(self.op, self.tensor_index)

    @property
    def tensor_name(self) -> str:
        """Such as "tensor 5"."""
        assert self.tensor_index is not None
        return self.model.name(self.tensor_index)

    @property
    def label(self) -> str:
        """Such as "the cell state of operator 0 (LSTM)"."""
        what = f"the {self.role.replace('_', ' ')}"
        if self.part is None:
            return (
                f"{what} of {self.model.describe(self.op)}"
                if self.op
                else f"{what} ({self.tensor_name})"
            )
        if isinstance(self.part.cell, FusedCell):
            return f"{what} of {self.part.cell.title}"
        step = "" if self.part.step is None else f", time step {self.part.step}"
        return f"{what} of {self.part.cell.title} ({self.tensor_name}{step})"

    def apply(self, editor: Editor) -> None:
        """Put this quantization into a copy of the float graph. `apply_sites` sorts that later."""
        raise NotImplementedError

    def _float_op(self, editor: Editor) -> Operator:
        assert self.op is not None
        return next(op for op in editor.subgraph.operators if op.outputs == self.op.outputs)

    def _annotate(self, editor: Editor, vector: str, levels: Levels) -> None:
        """Have the float form of a fused layer round one of its gates or states."""
        op, operators = self._float_op(editor), editor.subgraph.operators
        rounded = {**annotations_of(op).levels, vector: tuple(levels)}
        operators[operators.index(op)] = annotated(op, levels=rounded)


@dataclass(frozen=True, eq=False)
class ConstantSite(Site):
    """Weights or a bias, with the values that the integer kernel takes them for."""

    tensor_index: int
    values: Array
    step: Array
    """The scale of each value."""
    users: list[Operator]
    """Operators that add a shared bias at another scale get other values, and another site."""

    @property
    def chosen(self) -> Array:
        """True for the values of its gate, and for all if it has no one gate."""
        if not (self.part and self.gate and self.values.ndim):
            return np.ones(self.values.shape, bool)
        chosen, span = np.zeros(self.values.shape, bool), self.part.gates[self.gate]
        (chosen.T if self.part.what == "bias" else chosen)[span] = True
        return chosen

    def apply(self, editor: Editor) -> None:
        values = np.where(self.chosen, self.values, real_data(editor.tensors[self.tensor_index]))
        if self.operand != "bias":
            editor.tensors[self.tensor_index].data = values
            return
        outputs = {op.outputs[0] for op in self.users}
        readers = [op for op in editor.subgraph.operators if not outputs.isdisjoint(op.outputs)]
        editor.replace_uses(self.tensor_index, editor.constant(values, None), readers)


@dataclass(frozen=True, eq=False)
class RangeSite(Site):
    """A value that is rounded and clipped as it is computed."""

    levels: Levels

    def unrounded(self) -> RangeSite:
        """The same site with its clipping, but without rounding."""
        return replace(self, levels=self.levels._replace(step=0.0))


@dataclass(frozen=True, eq=False)
class FusedSite(RangeSite):
    """A gate of a fused layer, or a state of a fused LSTM."""

    def apply(self, editor: Editor) -> None:
        self._annotate(editor, self.gate or self.role, self.levels)


@dataclass(frozen=True, eq=False)
class ActivationSite(RangeSite):
    """An input, or an operator's output."""

    tensor_index: int
    tensor: Tensor
    others: tuple[ActivationSite, ...] = ()
    """Sites that are tried and reported with this one, such as its likes at other time steps."""
    columns: range | None = None
    """If only some positions along the last axis are to be quantized."""

    def unrounded(self) -> ActivationSite:
        others = tuple(other.unrounded() for other in self.others)
        return replace(self, levels=self.levels._replace(step=0.0), others=others)

    def apply(self, editor: Editor) -> None:
        exact, result = self.tensor_index, editor.like(self.tensor_index)
        editor.replace_uses(exact, result)
        rounded = result if self.columns is None else editor.like(exact)
        if self.levels.step:
            raw = editor.like(exact, dtype=self.tensor.dtype, quantization=self.tensor.quantization)
            editor.add("QUANTIZE", [exact], [raw])
            editor.add("DEQUANTIZE", [raw], [rounded])
        else:
            raised = editor.like(exact)
            editor.add("MAXIMUM", [exact, _scalar(editor, self.levels.low)], [raised])
            editor.add("MINIMUM", [raised, _scalar(editor, self.levels.high)], [rounded])
        if self.columns is not None:
            chosen = editor.constant(np.isin(range(self.tensor.shape[-1]), self.columns), "bool")
            editor.add("SELECT_V2", [chosen, rounded, exact], [result])
        if self.op and traits_of(self.op).recurrent:
            # A GRU's recurrent products read its clipped output. Its state is not rounded to that.
            self._annotate(editor, "hidden_state", self.levels._replace(step=0.0))
        for other in self.others:
            other.apply(editor)


@dataclass(frozen=True, eq=False)
class MismatchSite(Site):
    """Raw values that were written at one scale and zero point and are read at another."""

    op: Operator
    tensor_index: int
    written_index: int | None
    """None if the kernel assumes a scale of its own."""
    written: Tensor
    read: Tensor
    positions: tuple[int, ...] = ()
    """The inputs that are misread; with none, the whole output is."""

    def apply(self, editor: Editor) -> None:
        op = self._float_op(editor)
        offset = (self.written.zero_point - self.read.zero_point) * self.read.scale
        exact = op.inputs[self.positions[0]] if self.positions else self.tensor_index
        scaled, result = editor.like(exact), editor.like(exact)
        if not self.positions:
            editor.replace_uses(exact, result)
        for position in self.positions:
            op.inputs[position] = result
        editor.add("MUL", [exact, _scalar(editor, self.read.scale / self.written.scale)], [scaled])
        editor.add("ADD", [scaled, _scalar(editor, offset)], [result])


def _scalar(editor: Editor, value: float) -> int:
    return editor.constant(np.clip(value, -HUGE, HUGE), "float32")


def apply_sites(float_graph: Graph, sites: Sequence[Site]) -> Graph:
    """A copy of the float graph with those quantizations, which come in the model's order."""
    graph = float_graph.copy()
    editor, count = Editor(graph.main), len(graph.main.operators)
    # Going backwards, each site still finds its tensor under the model's index.
    for site in reversed(sites):
        site.apply(editor)
    # Sorting only delays operators. With the new ones in front, the model's keep their order.
    operators = editor.take_operators()
    editor.extend([*operators[count:], *operators[:count]])
    editor.sort()
    return graph
