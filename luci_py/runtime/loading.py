"""A model as the user gave it, and the sessions that are made from it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from luci_py.compiler import Settings, compile_graph, resolve
from luci_py.formats import ModelSource, read_model, saved_file
from luci_py.formats.source import origin_of, source_bytes
from luci_py.graph import Graph
from luci_py.plan.plan import Plan
from luci_py.runtime.session import Session


class LoadedModel:
    """The bytes of a model file and how to compile them. The graph is read only when needed."""

    def __init__(self, content: bytes, origin: str, settings: Settings) -> None:
        self.content = content
        self.origin = origin
        self.settings = settings
        self.check_graph: Callable[[Graph], None] = lambda graph: None

    @functools.cached_property
    def graph(self) -> Graph:
        """As the file has it."""
        graph = read_model(self.content, self.settings.limits, origin=self.origin)
        self.check_graph(graph)
        return graph

    @functools.cached_property
    def resolved(self) -> Graph:
        """With true shapes."""
        return resolve(self.graph, self.settings)

    def with_settings(self, **changes: Any) -> LoadedModel:
        """The same model, to be compiled another way."""
        other = LoadedModel(self.content, self.origin, self.settings._replace(**changes))
        other.graph = self.graph
        return other

    def compile(self) -> Session:
        """A fresh session."""
        return self.start(compile_graph(self.graph, self.settings))

    def start(self, plan: Plan) -> Session:
        """A fresh session for a plan of this model."""
        return Session(plan, self.settings.limits, lambda: (self.graph, self.settings))


def load(
    source: ModelSource, settings: Settings, arithmetic: str | None
) -> tuple[LoadedModel, Session]:
    """Open a model or a saved plan. With no `arithmetic`, a saved plan keeps its own."""
    origin, content = origin_of(source), source_bytes(source, settings.limits)
    if not content.startswith(saved_file.MAGIC):
        chosen = settings.arithmetic if arithmetic is None else arithmetic
        model = LoadedModel(content, origin, settings._replace(arithmetic=chosen))
        return model, model.compile()
    from luci_py.runtime.saved_plan import SavedPlan, require_match

    saved = SavedPlan.unpack(content, origin, settings.limits)
    chosen = saved.arithmetic if arithmetic is None else arithmetic
    settings = settings._replace(arithmetic=chosen, input_shapes=saved.input_shapes)
    model, plan = LoadedModel(saved.model, origin, settings), saved.plan_for(settings)
    if plan is None:
        return model, model.compile()
    model.check_graph = functools.partial(require_match, plan)
    return model, model.start(plan)
