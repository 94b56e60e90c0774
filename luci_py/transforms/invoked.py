"""The graph that one invoke runs, on the desktop and on a device alike."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from luci_py.compiler import Settings
from luci_py.graph import Graph

if TYPE_CHECKING:
    from luci_py.transforms.streaming import Timeline


class Invoked(NamedTuple):
    """What an invoke runs, and the settings to compile it with."""

    graph: Graph
    settings: Settings
    timeline: Timeline | None
    """How a streaming model divides a sequence among invokes; None for any other."""
    whole: tuple[Graph, Settings]
    """The model with its feedback, before it is streamed."""


def invoked(
    graph: Graph, settings: Settings, feedback: Mapping[int, int] | None, streaming: bool
) -> Invoked:
    """Turn `feedback` into state, and then, with `streaming`, cut the model to one time step."""
    # Most programs never need these two imports, which would slow their start.
    if feedback:
        from luci_py.transforms.feedback import fed_back

        graph, settings = fed_back(graph, settings, feedback, skips_reshapes=streaming)
    if streaming:
        from luci_py.transforms.streaming import streamed

        return Invoked(*streamed(graph, settings, is_fed_back=bool(feedback)), (graph, settings))
    return Invoked(graph, settings, None, (graph, settings))
