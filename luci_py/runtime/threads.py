"""Spreads independent samples over threads, each with an arena of its own."""

from __future__ import annotations

import itertools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from luci_py.graph import Array
from luci_py.plan.machine import Machine
from luci_py.plan.plan import Slot

# Several shares for each thread even out their finishing times.
_SHARES_PER_THREAD = 16


class _Stopped(Exception):
    """Another thread failed, or the user interrupted."""


def run_on_threads(
    machine: Machine,
    threads: int,
    inputs: Sequence[Array],
    captures: Sequence[tuple[Slot, Array]],
    progress: Callable[[int], None] | None,
) -> None:
    """Like `Machine.run_samples` with a reset; `machine` ends as the last sample leaves it."""
    samples, plan = len(inputs[0]), machine.plan
    threads = min(threads, samples, 4 * (os.cpu_count() or 1))
    size = -(-samples // (threads * _SHARES_PER_THREAD))
    starts = itertools.count(0, size)
    stop = threading.Event()

    def check_stop(_: int) -> None:
        if stop.is_set():
            raise _Stopped

    def run_share(own: Machine, start: int, end: int) -> None:
        share = [(slot, array[start:end]) for slot, array in captures]
        arrays = [array[start:end] for array in inputs]
        own.run_samples(plan.main, arrays, share, end - start, True, check_stop)

    def work(own: Machine) -> None:
        try:
            while (start := next(starts)) < samples - 1:
                if progress and own is machine:
                    progress(start)
                run_share(own, start, min(start + size, samples - 1))
        except _Stopped:
            pass
        except BaseException:
            stop.set()
            raise

    with ThreadPoolExecutor(threads - 1) as pool:
        try:
            others = [pool.submit(work, machine.twin()) for _ in range(threads - 1)]
            work(machine)
            for other in others:
                other.result()
        except BaseException:
            stop.set()
            raise
    run_share(machine, samples - 1, samples)
    if progress:
        progress(samples)
