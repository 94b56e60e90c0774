"""From a draft's graph to the bytes of a file."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from luci_py.errors import InputError
from luci_py.formats import serialize
from luci_py.formats.atomic import refuse_overwriting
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


def file_content(graph: Graph, output: Any) -> bytes:
    """In the format that the name of `output` asks for, or else in the graph's own."""
    metadata = {k: v for k, v in graph.metadata.items() if k not in _STALE_METADATA}
    return serialize(replace(graph, metadata=metadata), format_of(output))


def format_of(output: Any) -> str | None:
    """What the suffix of the path says, if anything."""
    suffix = Path(output).suffix.lower()[1:] if output else ""
    return suffix if suffix in ("tflite", "circle") else None


def require_new_file(output: Any, *inputs: Any) -> None:
    """Stop before the work if `output` has no folder, or is a file that it is made from."""
    if output is None:
        return
    with contextlib.suppress(OSError):
        if Path(output).is_dir():
            raise InputError(f"the output {output} is a folder; name a file, such as model.tflite")
        if not (folder := Path(output).parent).is_dir():
            raise InputError(f"cannot write {output}: there is no folder {folder}")
    refuse_overwriting(output, *_paths(inputs))


def _paths(sources: Any) -> Iterator[Any]:
    for source in sources:
        if isinstance(source, str | os.PathLike):
            yield source
        elif isinstance(source, list | tuple):
            yield from (item for item in source if isinstance(item, str | os.PathLike))
