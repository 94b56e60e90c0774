"""Gives a freshly quantized graph the inputs and outputs of the model that it replaces."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

from luci_py.graph import Graph, Operator, Quantization, Subgraph, Tensor


def with_interface_of(old: Graph, fresh: Graph) -> Graph:
    """Their inputs and outputs match by position. The types, names and signatures are `old`'s."""
    graph = fresh.copy()
    main, numbers = graph.main, {}
    for side in ("inputs", "outputs"):
        ends: list[int] = getattr(main, side)
        for position, index in enumerate(getattr(old.main, side)):
            wanted = old.main.tensors[index]
            path = _path(main, ends[position], wanted)
            ends[position] = numbers[side, index] = path[-1]
            main.tensors[path[-1]].name = wanted.name
            if side == "inputs":
                main.operators[:0] = _conversions(main, path[::-1])
            else:
                main.operators += _conversions(main, path)
    graph.signatures = [
        replace(
            s,
            inputs={name: numbers["inputs", i] for name, i in s.inputs.items()},
            outputs={name: numbers["outputs", i] for name, i in s.outputs.items()},
        )
        for s in old.signatures
        if s.subgraph == 0
    ]
    return replace(graph, format=old.format, metadata=old.metadata, origin=old.origin)


def _path(main: Subgraph, inner: int, wanted: Tensor) -> list[int]:
    """Tensors from `inner` to one of the wanted type. No kernel goes between uint8 and int16."""
    tensor, path = main.tensors[inner], [inner]
    if tensor.dtype == wanted.dtype:
        return path
    if (tensor.dtype, wanted.dtype) == ("int16", "uint8"):
        signed = Quantization.of(wanted.scale, wanted.zero_point - 128)
        path.append(main.add_tensor(replace(tensor, dtype="int8", quantization=signed)))
    outer = replace(tensor, dtype=wanted.dtype, quantization=wanted.quantization)
    path.append(main.add_tensor(outer))
    for index in path[:-1]:
        main.tensors[index].name = f"{wanted.name}/{main.tensors[index].dtype}"
    return path


def _conversions(main: Subgraph, path: list[int]) -> list[Operator]:
    return [
        Operator("DEQUANTIZE", [a], [b], version=2)
        if main.tensors[b].dtype == "float32"
        else Operator("QUANTIZE", [a], [b])
        for a, b in pairwise(path)
    ]
