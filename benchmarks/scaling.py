"""Load time and peak memory as models grow: `python -m benchmarks.scaling [shape ...]`.

Each load has a process of its own, and includes reading, the passes, the planner and the range
check. Time is processor time. Linear growth makes the ratios about 10.
"""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Callable

import numpy as np

from luci_py.formats import serialize
from luci_py.graph import Graph, Operator, Quantization, Subgraph, Tensor

SIZES = (1_000, 10_000)

_LOAD = """
import json, sys, time
from pathlib import Path
import luci_py
from luci_py.ops.registry import operators

def peak():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])

operators()
content, before, start = sys.stdin.buffer.read(), peak(), time.process_time()
luci_py.Interpreter(model_content=content, experimental_preserve_all_tensors=sys.argv[1] == "True")
print(json.dumps([time.process_time() - start, (peak() - before) / 1024]))
"""


class _Sketch:
    """A graph of int8 rows, with one input."""

    def __init__(self) -> None:
        self.main = Subgraph([], [], [0], [])
        self.graph = Graph([self.main])
        self.input = self.row()

    def row(self, width: int = 16, data: np.ndarray | None = None) -> int:
        shape = (1, width) if data is None else data.shape
        name = f"t{len(self.main.tensors)}"
        return self.main.add_tensor(Tensor(name, "int8", shape, Quantization.of(0.1), data))

    def add(self, kind: str, *inputs: int, width: int = 16, **options: object) -> int:
        self.main.outputs = [self.row(width)]
        self.main.operators.append(Operator(kind, [*inputs], [*self.main.outputs], options))
        return self.main.outputs[0]


def chain(count: int) -> Graph:
    """Dense layers, each with weights of its own."""
    s, rng = _Sketch(), np.random.default_rng(0)
    last = s.input
    for _ in range(count):
        last = s.add("FULLY_CONNECTED", last, s.row(data=rng.integers(-9, 9, (16, 16), np.int8)))
    return s.graph


def in_place(count: int) -> Graph:
    """Additions that all share one buffer."""
    s = _Sketch()
    last = s.input
    for _ in range(count):
        last = s.add("ADD", last, s.input)
    return s.graph


def wide(count: int) -> Graph:
    """Every result is alive until one concatenation takes them all."""
    s = _Sketch()
    rows = [s.add("ADD", s.input, s.input) for _ in range(count - 1)]
    s.add("CONCATENATION", *rows, width=16 * len(rows), axis=1)
    return s.graph


def skips(count: int) -> Graph:
    """The second half reads the results of the first in reverse."""
    s = _Sketch()
    rows = [s.input]
    for _ in range(count // 2):
        rows.append(s.add("ADD", rows[-1], s.input))
    for row in reversed(rows[:-1]):
        s.add("ADD", s.main.outputs[0], row)
    return s.graph


def growing(count: int) -> Graph:
    """Each concatenation takes in the one before."""
    s = _Sketch()
    last = s.input
    for n in range(count):
        last = s.add("CONCATENATION", last, s.input, width=16 * (n + 2), axis=1)
    return s.graph


def states(count: int) -> Graph:
    """Each operator reads a variable of its own."""
    s = _Sketch()
    last = s.input
    for _ in range(count):
        state = s.row()
        s.main.tensors[state].is_variable = True
        last = s.add("ADD", last, state)
    return s.graph


def loops(count: int) -> Graph:
    """WHILE operators that call the same two subgraphs; each makes three operators in all."""
    s, body, condition = _Sketch(), _Sketch(), _Sketch()
    body.add("ADD", 0, 0)
    condition.main.tensors[condition.add("LESS", 0, 0)] = Tensor("less", "bool", (1, 1))
    s.main.tensors[0].shape = (1, 1)
    s.graph.subgraphs += [condition.main, body.main]
    last = s.input
    for _ in range(count // 3):
        last = s.add("WHILE", last, cond_subgraph_index=1, body_subgraph_index=2)
    return s.graph


def folded(count: int) -> Graph:
    """Every operator has constant inputs, and is computed while loading."""
    s = _Sketch()
    last = one = s.row(data=np.ones((1, 16), np.int8))
    for _ in range(count):
        last = s.add("ADD", last, one)
    return s.graph


def preserved(count: int) -> Graph:
    """The chain, loaded with all its tensors kept."""
    return chain(count)


SHAPES: dict[str, Callable[[int], Graph]] = {
    make.__name__: make
    for make in (chain, in_place, wide, skips, growing, states, loops, folded, preserved)
}


def measure(shape: str, count: int) -> list[float]:
    """Seconds and MiB."""
    command = [sys.executable, "-c", _LOAD, str(shape == "preserved")]
    content = serialize(SHAPES[shape](count))
    figures: list[float] = json.loads(subprocess.check_output(command, input=content))
    return figures


def main() -> None:
    """Print a Markdown table."""
    print("| Shape | 1,000: s | 10,000: s | Ratio | 1,000: MiB | 10,000: MiB |")
    print("|---|--:|--:|--:|--:|--:|")
    for shape in sys.argv[1:] or SHAPES:
        (short, little), (long, much) = (measure(shape, count) for count in SIZES)
        times = f"{short:.2f} | {long:.2f} | {long / short:.1f}"
        print(f"| `{shape}` | {times} | {little:.0f} | {much:.0f} |", flush=True)


if __name__ == "__main__":
    main()
