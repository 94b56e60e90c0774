"""A compiled model with its memory: what `Interpreter`, its faces and the tools all run on."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from luci_py.compiler import Settings, compile_graph, resolve, start_machine
from luci_py.errors import InputError, LimitError
from luci_py.graph import Array, Graph
from luci_py.limits import Limits
from luci_py.plan.machine import Machine
from luci_py.plan.native import default_platform
from luci_py.plan.plan import Entry, Plan, Slot
from luci_py.runtime.arrays import fit_input
from luci_py.runtime.sharing import Turn

_BATCH = 12
_BY_ROW = ("fully_connected", "lstm")
# In the executor's units of work, and in bytes.
_WORTH_COMPILING = 200_000_000
_TINY = 50_000
_CACHED_ARENA = 1 << 17


class Session:
    """A plan that has passed the range check, and one arena for it.

    `source` gives what the plan was compiled from, which lets `run_many` take samples in batches.
    """

    def __init__(
        self, plan: Plan, limits: Limits, source: Callable[[], tuple[Graph, Settings]] | None = None
    ) -> None:
        self._source = source
        self.plan = plan
        self.machine = start_machine(plan, limits)
        self.turn = Turn()

    @classmethod
    def compile(cls, graph: Graph, **settings: Any) -> Session:
        """Compile for this machine's platform; the keywords are fields of `Settings`."""
        chosen = Settings(**{"target": default_platform(), **settings})
        return cls(compile_graph(graph, chosen), chosen.limits, lambda: (graph, chosen))

    def reset(self) -> None:
        """Put the state back to how it began."""
        with self.turn.take():
            self.machine.run(self.plan.reset)

    def run(self, inputs: Sequence[Any], entry: Entry | None = None) -> list[Array]:
        """One invoke, from the state that there is; returns copies of the outputs."""
        entry = entry or self.plan.main
        arrays = self._fit(inputs, entry, many=False)
        with self.turn.take():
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
        with self.turn.take():
            self.turn.before_run()
            is_apart = self._samples_are_independent(reset)
            threads = threads if is_apart else 1
            done = 0
            if is_apart and capture is None and self._batches_pay(samples) and (wide := self._wide):
                # The last sample is left over, so that this arena ends as that sample leaves it.
                done = (samples - 1) // _BATCH * _BATCH
                ins, outs = ([_batched(array[:done]) for array in x] for x in (arrays, results))
                report = (lambda n: progress(n * _BATCH)) if progress else None
                _run(
                    wide,
                    ins,
                    [*zip(wide.plan.main.outputs, outs, strict=True)],
                    True,
                    threads,
                    report,
                )
            captures = [(slot, array[done:]) for slot, array in zip(slots, results, strict=True)]
            report = (lambda n: progress(done + n)) if progress else None
            _run(self.machine, [array[done:] for array in arrays], captures, reset, threads, report)
        return results

    def _batches_pay(self, samples: int) -> bool:
        """They do for tiny models and for those that use each weight once a row, if the job is
        long enough to be worth compiling again."""
        steps, work = self.plan.steps, self.machine.work
        total = sum(work)
        if samples <= _BATCH or samples * total < _WORTH_COMPILING:
            return False
        by_row = sum(w for s, w in zip(steps, work, strict=True) if s.kernel.startswith(_BY_ROW))
        return self.plan.arena_bytes <= _CACHED_ARENA and (total < _TINY or 2 * by_row > total)

    @functools.cached_property
    def _wide(self) -> Machine | None:
        from luci_py.runtime.widening import widened

        if self._source is None:
            return None
        graph, settings = self._source()
        wide = widened(resolve(graph, settings), _BATCH, settings)
        # A batch may pass a limit that one sample does not.
        with contextlib.suppress(LimitError):
            plain = Settings(settings.target, settings.arithmetic, settings.limits)
            return start_machine(compile_graph(wide, plain), settings.limits) if wide else None
        return None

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


def _batched(samples: Array) -> Array:
    return samples.reshape(len(samples) // _BATCH, samples[:_BATCH].size)


def _run(
    machine: Machine,
    inputs: list[Array],
    captures: list[tuple[Slot, Array]],
    reset: bool,
    threads: int,
    progress: Callable[[int], None] | None,
) -> None:
    samples = len(inputs[0])
    if threads > 1 and samples > 1:
        from luci_py.runtime.threads import run_on_threads

        run_on_threads(machine, threads, inputs, captures, progress)
    else:
        machine.run_samples(machine.plan.main, inputs, captures, samples, reset, progress)
