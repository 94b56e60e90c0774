"""Times an interpreter, as a whole and operator by operator."""

from __future__ import annotations

import itertools
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from luci_py.graph import Array
from luci_py.plan.plan import Plan
from luci_py.plan.steps import Source
from luci_py.runtime.interpreter import Interpreter

_ROUNDS = 15


class Timing(NamedTuple):
    """Medians, in microseconds."""

    invoke: float
    operators: list[tuple[Source, float]]


def _median_microseconds(action: Callable[[], Any], seconds: float) -> float:
    started = time.perf_counter()
    action()
    repeats = max(1, int(seconds / _ROUNDS / max(time.perf_counter() - started, 1e-7)))
    rounds = []
    for _ in range(_ROUNDS):
        started = time.perf_counter()
        for _ in range(repeats):
            action()
        rounds.append((time.perf_counter() - started) / repeats)
    return statistics.median(rounds) * 1e6


def time_model(it: Interpreter, inputs: Sequence[Array], seconds: float) -> Timing:
    """Spend about `seconds` on whole invokes from Python, and as long again on their parts."""
    it.run(*inputs)
    whole = _median_microseconds(it.invoke, seconds)
    machine, parts = it._session.machine, _operator_steps(it._session.plan)
    samples: list[list[float]] = [[] for _ in parts]
    idle: list[float] = []
    deadline = time.perf_counter() + seconds
    while not idle or (time.perf_counter() < deadline and len(idle) < 10_000):
        # Parts run in order, so each sees the data and the caches that an invoke gives it.
        for steps, times in zip([range(0), *(p[1] for p in parts)], [idle, *samples], strict=True):
            started = time.perf_counter()
            machine.run(steps)
            times.append(time.perf_counter() - started)
    call = statistics.median(idle)
    medians = [max(statistics.median(times) - call, 0) * 1e6 for times in samples]
    return Timing(whole, [(source, us) for (source, _), us in zip(parts, medians, strict=True)])


def _operator_steps(plan: Plan) -> list[tuple[Source, range]]:
    """The steps of each operator of the main subgraph, with those of the subgraphs it calls."""
    main = plan.main.steps
    tied: set[int] = set()
    for number in main:
        step = plan.steps[number]
        if step.kernel == "jump":
            tied.update(range(min(number, step.jump) + 1, max(number + 1, step.jump)))
    starts = [
        number
        for number in main
        if number == main.start
        or (number not in tied and plan.steps[number].source != plan.steps[number - 1].source)
    ]
    parts: list[tuple[Source, range]] = []
    for start, stop in itertools.pairwise([*starts, main.stop]):
        sources = [plan.steps[number].source for number in range(start, stop)]
        source = min(sources, key=lambda source: source.subgraph != 0)
        if parts and parts[-1][0] == source:
            start = parts.pop()[1].start
        parts.append((source, range(start, stop)))
    return parts
