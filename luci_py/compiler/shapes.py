"""Infers every tensor's shape, and folds constants by running the real kernels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from luci_py.compiler.linker import link
from luci_py.compiler.lowering import entry_subgraphs, lower
from luci_py.compiler.messages import located
from luci_py.compiler.range_check import start_machine
from luci_py.compiler.support import entry_for
from luci_py.errors import LuciError, ModelError, UnsupportedError
from luci_py.graph import ABSENT, Graph, Operator, Shape, Subgraph, Tensor
from luci_py.limits import MAX_RANK
from luci_py.ops.node import Node
from luci_py.ops.registry import ANY_TYPE
from luci_py.plan.settings import Settings
from luci_py.plan.steps import Source


def resolve_shapes(graph: Graph, settings: Settings) -> None:
    """Edit `graph` in place. Subgraphs that nothing calls lose their operators."""
    resolver = _Resolver(graph, settings)
    for index in entry_subgraphs(graph):
        subgraph = graph.subgraphs[index]
        shapes = [
            settings.input_shapes.get((index, i), subgraph.tensors[i].shape)
            for i in subgraph.inputs
        ]
        try:
            resolver.resolve(index, shapes)
            for i in (*subgraph.inputs, *subgraph.outputs):
                if (tensor := subgraph.tensors[i]).dtype not in ANY_TYPE.split():
                    raise UnsupportedError(
                        f"{tensor.name!r} is {tensor.dtype}, which is not supported"
                    )
        except LuciError as error:
            raise located(error, graph.origin, Source(index, (), "inputs and outputs")) from None
    for index, subgraph in enumerate(graph.subgraphs):
        if index not in resolver.input_shapes:
            subgraph.operators = []


class _Resolver:
    def __init__(self, graph: Graph, settings: Settings) -> None:
        self.graph = graph
        self.settings = settings
        self.input_shapes: dict[int, list[Shape]] = {}
        self._callers: list[int] = []
        self._folded_bytes = 0
        self._folded_work = 0

    def resolve(self, subgraph: int, input_shapes: Sequence[Shape]) -> Subgraph:
        if not 0 <= subgraph < len(self.graph.subgraphs):
            raise ModelError(f"it calls subgraph {subgraph}, which does not exist")
        if subgraph in self._callers:
            raise UnsupportedError(f"subgraph {subgraph} calls itself")
        body, shapes = self.graph.subgraphs[subgraph], list(input_shapes)
        if len(shapes) != len(body.inputs):
            raise ModelError(
                f"subgraph {subgraph} takes {len(body.inputs)} inputs, not {len(shapes)}"
            )
        if subgraph in self.input_shapes:
            if self.input_shapes[subgraph] != shapes:
                raise UnsupportedError(f"subgraph {subgraph} is called with two sets of shapes")
            return body
        self.settings.limits.check("nesting", len(self._callers), "the nesting of subgraphs")
        self.input_shapes[subgraph] = shapes
        self._callers.append(subgraph)
        self._walk(subgraph, shapes)
        self._callers.pop()
        return body

    def _walk(self, index: int, input_shapes: list[Shape]) -> None:
        subgraph = self.graph.subgraphs[index]
        tensors = subgraph.tensors
        for tensor in tensors:
            if tensor.dtype == "int4" and tensor.data is not None:
                tensor.dtype = "int8"
        for i, shape in zip(subgraph.inputs, input_shapes, strict=True):
            tensors[i].data, tensors[i].is_variable = None, False
            self._set_shape(tensors[i], shape)
        ready = {i for i, t in enumerate(tensors) if t.data is not None or t.is_variable}
        ready.update(subgraph.inputs, [ABSENT])
        remaining = []
        for op in subgraph.operators:
            try:
                self._check_order(op, subgraph, ready)
                if not self._resolve_operator(op, subgraph):
                    remaining.append(op)
            except LuciError as error:
                raise located(
                    error, self.graph.origin, Source(index, op.sources, op.kind)
                ) from None
        subgraph.operators = remaining
        for i in subgraph.outputs:
            if i not in ready:
                raise ModelError(f"nothing computes the output {tensors[i].name!r}")

    def _check_order(self, op: Operator, subgraph: Subgraph, ready: set[int]) -> None:
        for i in op.inputs:
            tensor = subgraph.tensors[i]
            if i not in ready and tensor.size:
                raise ModelError(f"it reads {tensor.name!r}, which has no value at that point")
            if i != ABSENT:
                self._set_shape(tensor, tensor.shape)
        ready.update(op.inputs)
        for i in op.outputs:
            if i in ready:
                raise ModelError(
                    f"it writes {subgraph.tensors[i].name!r}, which already has a value"
                )
            if subgraph.tensors[i].dtype == "int4":
                raise UnsupportedError("int4 is supported for constants only")
            ready.add(i)

    def _resolve_operator(self, op: Operator, subgraph: Subgraph) -> bool:
        """Returns whether the outputs have become constants."""
        entry = entry_for(op, self.settings)
        assert entry is not None
        node = Node(op, subgraph, self)
        shapes, outputs = entry.shapes(node), node.outputs()
        node.require(
            len(shapes) == len(outputs), f"it has {len(outputs)} outputs, not {len(shapes)}"
        )
        for tensor, shape in zip(outputs, shapes, strict=True):
            self._set_shape(tensor, shape)
        if not entry.is_pure:
            return False
        if all(tensor.data is not None for tensor in outputs):
            return True
        inputs = [subgraph.tensors[i] for i in op.inputs if i != ABSENT]
        if any(tensor.data is None or tensor.is_variable for tensor in inputs):
            return False
        self._fold(op, subgraph)
        return True

    def _fold(self, op: Operator, subgraph: Subgraph) -> None:
        limits = self.settings.limits
        outputs = [subgraph.tensors[i] for i in op.outputs]
        self._folded_bytes += sum(tensor.nbytes for tensor in outputs)
        limits.check("constant_bytes", self._folded_bytes, "folding its constants")
        alone = replace(self.graph, subgraphs=[Subgraph(subgraph.tensors, [op], [], op.outputs)])
        alone.signatures = []
        settings = Settings(limits=limits, custom_operators=self.settings.custom_operators)
        machine = start_machine(link(lower(alone, settings)), limits)
        self._folded_work += sum(machine.work)
        limits.check("work", self._folded_work, "folding its constants")
        machine.run(machine.plan.main.steps)
        for tensor, slot in zip(outputs, machine.plan.main.outputs, strict=True):
            tensor.data = machine.view(slot).copy()

    def _set_shape(self, tensor: Tensor, shape: Sequence[int]) -> None:
        tensor.shape = tuple(map(int, shape))
        if len(shape) > MAX_RANK:
            raise UnsupportedError(
                f"{tensor.name!r} has rank {len(shape)}, past the limit {MAX_RANK}"
            )
        if min(shape, default=0) < 0:
            raise ModelError(f"{tensor.name!r} would have the shape {tensor.shape}")
        if tensor.data is None:
            # An empty tensor's other dimensions count too, since NumPy must be able to hold it.
            size = math.prod(n or 1 for n in tensor.shape)
            self.settings.limits.check("arena_bytes", size, f"tensor {tensor.name!r}")
