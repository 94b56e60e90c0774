"""Questions about which operator feeds which."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable

from luci_py.graph import ABSENT, Operator, Subgraph

RESHAPES = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS")


class UnrecognizedError(Exception):
    """Why a loop is left alone, as the end of a sentence about it."""


def activation(op: Operator) -> str:
    """The function that is fused into an operator, or "NONE"."""
    return str(op.options.get("fused_activation_function", "NONE"))


def sliced(op: Operator) -> int:
    """The tensor that a slice or a split cuts; SPLIT has its axis first."""
    return op.inputs[1 if op.kind == "SPLIT" else 0]


class Flow:
    """An index of a resolved subgraph. Make a new one after an edit."""

    def __init__(self, subgraph: Subgraph) -> None:
        self.subgraph = subgraph
        self.tensors = subgraph.tensors
        self.producers = {i: op for op in subgraph.operators for i in op.outputs}
        self.positions = {op: n for n, op in enumerate(subgraph.operators)}

    def varying(self, op: Operator) -> list[int]:
        """The inputs that are not constants."""
        return [i for i in op.inputs if i != ABSENT and self.tensors[i].data is None]

    def made_by(self, tensor: int, *kinds: str) -> Operator | None:
        """The operator that writes a tensor, if it is a builtin of one of those kinds."""
        op = self.producers.get(tensor)
        return op if op and op.kind in kinds and not op.is_custom else None

    def unshaped(self, tensor: int) -> int:
        """The tensor that this one is only a reshaping of."""
        while op := self.made_by(tensor, *RESHAPES):
            tensor = op.inputs[0]
        return tensor

    def leading_to(self, ends: Iterable[int], stops: Collection[int] = ()) -> list[Operator]:
        """In order, the operators that compute `ends` from `stops`."""
        found: set[Operator] = set()
        waiting = [*ends]
        while waiting:
            tensor = waiting.pop()
            op = self.producers.get(tensor)
            if op and tensor not in stops and op not in found:
                found.add(op)
                waiting += op.inputs
        return sorted(found, key=self.positions.__getitem__)

    def following(
        self, starts: Iterable[int], through: Callable[[Operator], bool] = lambda _: True
    ) -> set[int]:
        """`starts`, and the tensors that are computed from them."""
        found = set(starts)
        for op in self.subgraph.operators:
            if not found.isdisjoint(op.inputs) and through(op):
                found.update(op.outputs)
        return found
