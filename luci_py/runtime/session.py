"""A compiled model with its memory: what `Interpreter`, its faces and the tools all run on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from luci_py.compiler import Settings, compile_graph, start_machine
from luci_py.errors import InputError
from luci_py.graph import Array, Graph
from luci_py.limits import Limits
from luci_py.plan.native import default_platform
from luci_py.plan.plan import Entry, Plan, Slot
from luci_py.runtime.arrays import fit_input
from luci_py.runtime.sharing import Turn


class Session:
    """A plan that has passed the range check, and one arena for it."""

    def __init__(self, plan: Plan, limits: Limits) -> None:
        self.plan = plan
        self.machine = start_machine(plan, limits)
        self.turn = Turn()

    @classmethod
    def compile(cls, graph: Graph, **settings: Any) -> Session:
        """Compile for this machine's platform; the keywords are fields of `Settings`."""
        chosen = Settings(**{"target": default_platform(), **settings})
        return cls(compile_graph(graph, chosen), chosen.limits)

    def reset(self) -> None:
        """Put the state back to how it began."""
        with self.turn:
            self.machine.run(self.plan.reset)

    def run(self, inputs: Sequence[Any], entry: Entry | None = None) -> list[Array]:
        """One invoke, from the state that there is; returns copies of the outputs."""
        entry = entry or self.plan.main
        arrays = self._fit(inputs, entry, many=False)
        with self.turn:
            self.turn.before_run()
            for slot, array in zip(entry.inputs, arrays, strict=True):
                self.machine.view(slot)[...] = array
            self.machine.run(entry.steps)
            return [self.machine.view(slot).copy() for slot in entry.outputs]

    def run_many(
        self,
        inputs: Sequence[Any],
        *,
        reset: bool = True,
        capture: Sequence[Slot] | None = None,
        threads: int = 1,
        progress: Callable[[int], None] | None = None,
    ) -> list[Array]:
        """Invoke for each sample and return the slots in `capture`, by default the outputs.

        All arrays have a leading sample axis. `progress` hears how many samples are done.
        """
        entry = self.plan.main
        arrays = self._fit(inputs, entry, many=True)
        counts = {len(array) for array in arrays}
        if len(counts) != 1:
            raise InputError(
                f"{self.plan.origin}: each input needs the same number of samples, "
                f"but they have {[len(array) for array in arrays]}"
            )
        samples = counts.pop()
        slots = entry.outputs if capture is None else capture
        results = [np.empty((samples, *slot.shape), slot.dtype) for slot in slots]
        with self.turn:
            self.turn.before_run()
            captures = list(zip(slots, results, strict=True))
            if threads > 1 and samples > 1 and self._samples_are_independent(reset):
                from luci_py.runtime.threads import run_on_threads

                run_on_threads(self.machine, threads, arrays, captures, progress)
            else:
                self.machine.run_samples(entry, arrays, captures, samples, reset, progress)
        return results

    def _samples_are_independent(self, reset: bool) -> bool:
        # An operator written in Python may keep state of its own.
        calls_host = any(step.host_call for step in self.plan.steps)
        return (reset or not self.plan.states) and not calls_host

    def _fit(self, inputs: Sequence[Any], entry: Entry, many: bool) -> list[Array]:
        if len(inputs) != len(entry.inputs):
            names = ", ".join(repr(slot.name) for slot in entry.inputs)
            raise InputError(
                f"{self.plan.origin}: it takes {len(entry.inputs)} inputs ({names}), "
                f"but got {len(inputs)}"
            )
        pairs = zip(inputs, entry.inputs, strict=True)
        return [fit_input(value, slot, self.plan.origin, many=many) for value, slot in pairs]
