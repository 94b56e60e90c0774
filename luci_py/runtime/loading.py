"""A model as the user gave it, and the sessions that are made from it."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from luci_py.compiler import Settings, compile_graph, resolve
from luci_py.errors import InputError
from luci_py.formats import ModelSource, read_model, saved_file
from luci_py.formats.model.source import origin_of, source_bytes
from luci_py.graph import Graph
from luci_py.graph.calls import entry_subgraphs
from luci_py.graph.resolved import ResolvedGraph
from luci_py.plan.plan import Plan
from luci_py.runtime.session import Session
from luci_py.transforms.invoked import Invoked, invoked

if TYPE_CHECKING:
    from luci_py.transforms.streaming import Timeline


class LoadedModel:
    """The bytes of a model file and the settings to compile them with.

    A `saved` plan is used in place of compiling, and the graph is then read only when needed.
    `feedback` gives, by output, the input that it becomes. The model then keeps that state itself.
    """

    def __init__(
        self,
        content: bytes,
        origin: str,
        settings: Settings,
        saved: Plan | None = None,
        streaming: bool = False,
        feedback: Mapping[int, int] | None = None,
    ) -> None:
        self.content = content
        self.origin = origin
        self.settings = settings
        self.streaming = streaming
        self.feedback = feedback
        self._saved = saved

    @functools.cached_property
    def declared(self) -> Graph:
        """The graph as the file declares it."""
        return read_model(self.content, self.settings.limits, origin=self.origin)

    @functools.cached_property
    def _form(self) -> Invoked:
        form = invoked(self.declared, self.settings, self.feedback, self.streaming)
        if self._saved and not _fits(self._saved, form.graph):
            raise saved_file.damaged(self.origin, "its plan is not that of its model")
        return form

    @property
    def graph(self) -> Graph:
        """The graph that an invoke runs: the declared one, or that of one time step."""
        return self._form.graph

    @property
    def timeline(self) -> Timeline | None:
        """How a streaming model divides a sequence among invokes; None for any other."""
        return self._form.timeline

    @functools.cached_property
    def resolved(self) -> ResolvedGraph:
        """The graph with its shapes inferred from the inputs."""
        return resolve(*self._form[:2])

    def with_settings(self, **changes: Any) -> LoadedModel:
        """The same model, to be compiled another way."""
        if self.streaming:
            raise InputError(
                f"{self.origin}: an invoke of a streaming interpreter takes one time step, so its "
                "inputs cannot be resized; leave out streaming"
            )
        other = LoadedModel(self.content, self.origin, self.settings._replace(**changes))
        other.declared = self.graph
        return other

    def start(self) -> Session:
        """A fresh session."""
        plan = self._saved or compile_graph(*self._form[:2])
        source = None if self.streaming else lambda: self._form[:2]
        return Session(plan, self.settings.limits, source, is_reused=True)


def _fits(plan: Plan, graph: Graph) -> bool:
    """Whether the plan has every entry and every input of the graph."""
    entries = entry_subgraphs(graph)
    inputs = {(index, i) for index in entries for i in graph.subgraphs[index].inputs}
    return plan.entries.keys() >= set(entries) and plan.kept.keys() >= inputs


def load(
    source: ModelSource, settings: Settings, arithmetic: str | None, streaming: bool | None = False
) -> LoadedModel:
    """Open a model or a saved plan. For an option that is None, a saved plan keeps its own."""
    origin, content = origin_of(source), source_bytes(source, settings.limits)
    if not content.startswith(saved_file.MAGIC):
        chosen = settings.arithmetic if arithmetic is None else arithmetic
        return LoadedModel(
            content, origin, settings._replace(arithmetic=chosen), streaming=bool(streaming)
        )
    from luci_py.runtime.saved_plan import SavedPlan

    saved = SavedPlan.unpack(content, origin, settings.limits)
    chosen = saved.arithmetic if arithmetic is None else arithmetic
    settings = settings._replace(arithmetic=chosen, input_shapes=saved.input_shapes)
    streaming = saved.streaming if streaming is None else bool(streaming)
    plan = saved.plan_for(settings) if streaming == saved.streaming else None
    return LoadedModel(saved.model, origin, settings, plan, streaming)
