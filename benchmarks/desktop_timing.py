"""How benchmarks/desktop.py times things: the contestants, the rounds and the core's peak rate."""

from __future__ import annotations

import ctypes
import functools
import itertools
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

import luci_py
from luci_py.compiler import resolve
from luci_py.formats import read_model
from luci_py.graph import Array
from luci_py.ops.node import Operands
from luci_py.ops.registry import traits_of
from luci_py.targets import target_named

ROOT = Path(__file__).resolve().parents[1]
BURST_SECONDS = 0.0005
PEAK_ROUNDS = 10_000

Key = TypeVar("Key", bound=Hashable)
Work = Callable[[], object]
Clock = Callable[[], float]


def medians(
    works: Mapping[Key, Work], seconds: float, clock: Clock = time.thread_time
) -> dict[Key, float]:
    """Seconds for one call of each. They take turns in short bursts, so drift hits all alike.

    By the wall clock, a busy machine would interrupt only the slower works, whose calls are long.
    So it serves only where `clock` is too coarse for a burst, as on Windows.
    """
    if _tick(clock) > BURST_SECONDS / 10:
        clock = time.perf_counter
    tick = _tick(clock)
    times: dict[Key, list[float]] = {key: [] for key in works}
    end, rounds = time.perf_counter() + seconds, 0
    while rounds < 5 or time.perf_counter() < end:
        rounds += 1
        for key, work in works.items():
            # The call that sizes the burst also refills the caches.
            calls = math.ceil(BURST_SECONDS / max(_timed(work, 1, clock), tick))
            times[key].append(_timed(work, calls, clock))
    return {key: statistics.median(values) for key, values in times.items()}


def _tick(clock: Clock) -> float:
    """The least of a few steps of a clock. The resolution that it states may be far finer."""
    readings = [clock()]
    while len(readings) < 5:
        if (now := clock()) != readings[-1]:
            readings.append(now)
    return min(later - earlier for earlier, later in itertools.pairwise(readings))


def _timed(work: Work, calls: int, clock: Clock) -> float:
    start = clock()
    for _ in range(calls):
        work()
    return (clock() - start) / calls


def ours(content: bytes, platform: str, threads: int = 1) -> luci_py.Interpreter:
    """An interpreter on that platform."""
    with mock.patch.dict(os.environ, LUCI_PAL=platform):
        return luci_py.Interpreter(model_content=content, num_threads=threads)


def contestant(name: str, content: bytes, sample: Array) -> tuple[Work, Array]:
    """One invoke by "LiteRT", "TFLM" or a platform of ours, and its first output."""
    peer: Any
    if name == "TFLM":
        from tflite_micro.python.tflite_micro import runtime

        peer = runtime.Interpreter.from_bytes(content, arena_size=(1 << 22) + 16 * len(content))

        def invoke_micro() -> None:
            peer.set_input(sample, 0)
            peer.invoke()

        invoke_micro()
        return invoke_micro, peer.get_output(0).copy()
    if name == "LiteRT":
        from ai_edge_litert.interpreter import Interpreter

        peer = Interpreter(model_content=content, num_threads=1)
    else:
        peer = ours(content, name)
    peer.allocate_tensors()
    index = peer.get_input_details()[0]["index"]

    def invoke() -> None:
        peer.set_tensor(index, sample)
        peer.invoke()

    invoke()
    return invoke, peer.get_tensor(peer.get_output_details()[0]["index"])


def litert_loop(content: bytes, samples: Array) -> Work:
    """LiteRT running each sample from fresh state, and reading its first output."""
    from ai_edge_litert.interpreter import Interpreter

    peer = Interpreter(model_content=content, num_threads=1)
    peer.allocate_tensors()
    source, sink = peer.get_input_details()[0]["index"], peer.get_output_details()[0]["index"]

    def run() -> None:
        for sample in samples:
            peer.reset_all_variables()
            peer.set_tensor(source, sample)
            peer.invoke()
            peer.get_tensor(sink)

    return run


def multiply_accumulates(content: bytes) -> int:
    """Of the operators as the file states them, before any pass."""
    main = resolve(read_model(content)).main
    return sum(traits_of(op).macs(Operands(op, main)) for op in main.operators)


@functools.cache
def _peak_library(platform: str) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        library, header = Path(folder, "peak.so"), target_named(platform).header
        processor = "-march=native" if platform.startswith("avx") else "-mcpu=native"
        flags = [
            "-O2",
            processor,
            "-shared",
            "-fPIC",
            f"-I{ROOT / 'pal'}",
            f'-DPLATFORM="{header}"',
        ]
        source = Path(__file__).with_name("desktop_peak.c")
        subprocess.run(["cc", *flags, source, "-o", library], check=True)
        return ctypes.CDLL(str(library))


def peak_loops(platform: str, dtype: str) -> list[tuple[Work, int]]:
    """Loops at the peak rates for inputs of that type, with their multiply-accumulates."""
    loops: list[tuple[Work, int]] = []
    words = {"int8": ["quads", "pairs"], "int16": ["pairs"], "float32": ["floats"]}[dtype]
    for word in words if platform != "portable" else []:
        function = getattr(_peak_library(platform), f"peak_{word}")
        function.argtypes, function.restype = [ctypes.c_int64], ctypes.c_int64
        loops.append((functools.partial(function, PEAK_ROUNDS), function(PEAK_ROUNDS)))
    return loops


def startup_seconds(programs: Mapping[Key, str], rounds: int) -> dict[Key, float]:
    """The medians of each in a fresh Python, without Python's own start.

    A first round leaves the bytecode cached, as an installed wheel has it.
    """
    with tempfile.TemporaryDirectory() as cache:
        variables = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}

        def once(program: str) -> float:
            timed = f"from time import perf_counter as now; t = now(); {program}; print(now() - t)"
            command = [sys.executable, "-c", timed]
            return float(subprocess.check_output(command, cwd=ROOT, env=variables))

        rows = [[once(program) for program in programs.values()] for _ in range(1 + rounds)][1:]
    return dict(zip(programs, map(statistics.median, zip(*rows, strict=True)), strict=True))
