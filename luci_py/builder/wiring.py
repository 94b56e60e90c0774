"""Joins operators into a subgraph by their tensors, and checks nothing."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from luci_py.graph import ABSENT, Operator, Subgraph, Tensor


class Wiring:
    """A subgraph in the making. Tensors are numbered as they first appear."""

    def __init__(self) -> None:
        self.subgraph = Subgraph([], [], [], [])
        self._numbers: dict[Tensor, int] = {}

    def numbers(self, tensors: Iterable[Tensor | None]) -> list[int]:
        """Their indices; None is an input that is left out."""
        found = []
        for tensor in tensors:
            if tensor and tensor not in self._numbers:
                self._numbers[tensor] = self.subgraph.add_tensor(tensor)
            found.append(self._numbers[tensor] if tensor else ABSENT)
        return found

    def connect(
        self,
        kind: str,
        inputs: Sequence[Tensor | None],
        outputs: Sequence[Tensor],
        options: dict[str, Any],
        intermediates: Sequence[Tensor] = (),
        **fields: Any,
    ) -> None:
        """Append an operator; `fields` are more of `Operator`'s."""
        reads, writes, inner = map(self.numbers, (inputs, outputs, intermediates))
        self.subgraph.operators.append(Operator(kind, reads, writes, options, inner, **fields))

    def finish(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Subgraph:
        """The subgraph, with a name for each tensor."""
        self.subgraph.inputs, self.subgraph.outputs = self.numbers(inputs), self.numbers(outputs)
        for tensor, number in self._numbers.items():
            tensor.name = tensor.name or f"t{number}"
        return self.subgraph
