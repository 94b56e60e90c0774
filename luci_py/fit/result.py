"""What `fit_model` returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from luci_py.fit.estimate import OperatorCost


class Advice(NamedTuple):
    """One change that would help, and the figures that it would give."""

    kind: str
    """"ram", "streaming", "quantize", "clock", "external_flash" or "board"."""
    message: str
    ram_bytes: int
    flash_bytes: int
    milliseconds: float | None
    fits: bool
    marginal: tuple[str, ...]
    """As in `Fit`."""


@dataclass(frozen=True)
class Fit:
    """The figures of one invoke of an export, or of the slowest in a stream.

    The arena, the constants and the multiply-accumulates are exact. The rest are estimates.
    """

    fits: bool
    exceeded: tuple[str, ...]
    """Those of "ram", "flash" and "time" that are over their budgets."""
    marginal: tuple[str, ...]
    """Those that are within their budgets by less than the estimate may be off. A time that leaves
    out a branch is always among them."""
    board: str | None
    target: str
    mhz: float | None
    ram_bytes: int
    """The arena and the stack."""
    arena_bytes: int
    stack_bytes: int
    flash_bytes: int
    constant_bytes: int
    """The part of the flash that is weights and tables."""
    macs: int
    cycles: int | None
    """None for a core whose cycles are not known."""
    wait_cycles: int | None
    """The part of the cycles that is spent waiting for a board's flash."""
    milliseconds: float | None
    time_steps: int | None
    """In a streaming export, the invokes of one sequence."""
    sequence_cycles: int | None
    """The cycles of all those invokes."""
    ram_budget: int | None
    flash_budget: int | None
    max_ms: float | None
    export_ram: int | None
    """If layers had to run row by row, the `ram` that makes an export do the same."""
    operators: tuple[OperatorCost, ...]
    notes: tuple[str, ...]
    advice: tuple[Advice, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """What `luci fit --json` prints."""
        rows = {key: [row._asdict() for row in vars(self)[key]] for key in ("operators", "advice")}
        return {**vars(self), **rows}
