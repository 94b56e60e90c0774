"""Which subgraphs are invoked from outside, and which are the compiler's copies."""

from __future__ import annotations

from luci_py.graph import Graph, Subgraph

_COPIES = "copied_subgraphs"


def entry_subgraphs(graph: Graph) -> list[int]:
    """The main subgraph, then those that signatures name."""
    return list(dict.fromkeys([0, *(signature.subgraph for signature in graph.signatures)]))


def file_subgraph(graph: Graph, index: int) -> int:
    """The file's subgraph of which this one is a copy, made for a second call; or else itself."""
    original: int = graph.extras.get(_COPIES, {}).get(index, index)
    return original


def add_copy(graph: Graph, index: int, copy: Subgraph, is_first: bool) -> int:
    """Append a copy of subgraph `index`, and return its own."""
    if is_first:  # Until now, the graph has shared `extras` with the one that it was copied from.
        graph.extras = {**graph.extras, _COPIES: dict(graph.extras.get(_COPIES, {}))}
    graph.extras[_COPIES][len(graph.subgraphs)] = file_subgraph(graph, index)
    graph.subgraphs.append(copy)
    return len(graph.subgraphs) - 1
