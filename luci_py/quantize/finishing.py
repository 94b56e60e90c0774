"""From a draft's graph to the bytes of a file."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from luci_py.formats import serialize
from luci_py.graph import ABSENT, Graph

_STALE_METADATA = ("OfflineMemoryAllocation", "COMPRESSION_METADATA", "CONVERSION_METADATA")
"""These describe tensors or types that are no longer the model's."""


def pruned(graph: Graph) -> Graph:
    """A copy without unused tensors or loop bodies, and with static shapes."""
    graph = graph.copy()
    main = graph.main
    lists = [main.inputs, main.outputs]
    for op in main.operators:
        op.intermediates = [*op.intermediates]
        lists += [op.inputs, op.outputs, op.intermediates]
    used = dict.fromkeys(i for indices in lists for i in indices if i != ABSENT)
    number = {old: new for new, old in enumerate(used)}
    main.tensors = [replace(main.tensors[i], shape_signature=None) for i in used]
    for indices in lists:
        indices[:] = [number.get(i, ABSENT) for i in indices]
    graph.signatures = [
        replace(
            signature,
            inputs={name: number[i] for name, i in signature.inputs.items() if i in number},
            outputs={name: number[i] for name, i in signature.outputs.items() if i in number},
        )
        for signature in graph.signatures
        if signature.subgraph == 0
    ]
    if not any(key.endswith("subgraph_index") for op in main.operators for key in op.options):
        graph.subgraphs = [main]
    return graph


def file_content(graph: Graph, output: str | os.PathLike[str] | None) -> bytes:
    """In the format that the name of `output` asks for, or else in the graph's own."""
    metadata = {k: v for k, v in graph.metadata.items() if k not in _STALE_METADATA}
    return serialize(replace(graph, metadata=metadata), format_of(output))


def format_of(output: str | os.PathLike[str] | None) -> str | None:
    """What the suffix of the path says, if anything."""
    suffix = Path(output).suffix.lower()[1:] if output else ""
    return suffix if suffix in ("tflite", "circle") else None
