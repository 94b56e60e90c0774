"""A model, its export's options and a budget; and the answer, without advice."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from luci_py.errors import InputError
from luci_py.export import Feedback, prepare
from luci_py.fit.boards import Chip
from luci_py.fit.estimate import Estimate, milliseconds
from luci_py.fit.result import Fit
from luci_py.fit.runs import never_run
from luci_py.runtime.interpreter import Interpreter
from luci_py.transforms.rows import OverBudgetError

# These margins cover the worst underestimates of `benchmarks.fit_accuracy`.
_STACK_MARGIN_BYTES, _TIME_MARGIN = 256, 0.4


def code_margin(code_bytes: int) -> int:
    """By how much the code may be larger than that estimate, since compilers unroll at will."""
    return code_bytes + 5 * 1024


class Question(NamedTuple):
    """A budget of None is not checked."""

    model: Interpreter
    target: str
    chip: Chip | None
    mhz: float | None
    ram: int | None
    flash: int | None
    max_ms: float | None
    allows_rows: bool
    """Whether layers may run row by row to meet `ram`."""
    streaming: bool
    feedback: Feedback | None
    reset_each_invoke: bool

    def estimate(self) -> Estimate:
        """Of the fastest plan within the RAM, or else of the smallest."""
        found = self._within(None)
        if not (self.allows_rows and self.ram) or found.ram_bytes <= self.ram:
            return found
        goal = self.ram - _STACK_MARGIN_BYTES
        # The stack is known only once there is a plan, and rows can change it.
        for _ in range(3):
            if found.ram_bytes <= goal:
                break
            try:
                found = self._within(max(goal - found.stack_bytes, 1))
            except OverBudgetError as error:
                is_smaller = error.least_bytes < found.plan.arena_bytes
                return self._within(error.least_bytes) if is_smaller else found
        return found

    def _within(self, arena_bytes: int | None) -> Estimate:
        job = prepare(
            self.model,
            self.target,
            streaming=self.streaming,
            feedback=self.feedback,
            reset_each_invoke=self.reset_each_invoke,
            ram=arena_bytes,
        )
        return Estimate(job, arena_bytes)

    def answer(self, estimate: Estimate) -> Fit:
        """Hold an estimate for this target against the budget."""
        timed, plan = estimate.timed(self.chip, self.mhz), estimate.plan
        time = milliseconds(timed.cycles, self.mhz)
        if self.max_ms is not None and time is None:
            raise InputError(
                f"{plan.origin}: its time cannot be checked. {' '.join(estimate.notes)}"
            )
        checks = {
            "ram": (estimate.ram_bytes, self.ram),
            "flash": (estimate.flash_bytes, self.flash),
            "time": (time or 0, self.max_ms),
        }
        untimed = never_run(plan, estimate.invokes) if timed.cycles is not None else []
        margins = {
            "ram": _STACK_MARGIN_BYTES,
            "flash": code_margin(estimate.code_bytes),
            "time": math.inf if untimed else (time or 0) * _TIME_MARGIN,
        }
        spare = {name: most - need for name, (need, most) in checks.items() if most}
        exceeded = tuple(name for name in spare if spare[name] < 0)
        return Fit(
            fits=not exceeded,
            exceeded=exceeded,
            marginal=tuple(name for name in spare if 0 <= spare[name] < margins[name]),
            board=self.chip.name if self.chip else None,
            target=self.target,
            mhz=self.mhz,
            ram_bytes=estimate.ram_bytes,
            arena_bytes=plan.arena_bytes,
            stack_bytes=estimate.stack_bytes,
            flash_bytes=estimate.flash_bytes,
            constant_bytes=plan.constants.size,
            macs=sum(cost.macs for cost in timed.operators),
            cycles=timed.cycles,
            wait_cycles=timed.wait_cycles,
            milliseconds=time,
            time_steps=estimate.job.time_steps,
            sequence_cycles=timed.sequence_cycles if self.streaming else None,
            ram_budget=self.ram,
            flash_budget=self.flash,
            max_ms=self.max_ms,
            export_ram=estimate.export_ram,
            operators=timed.operators,
            notes=(*self._notes(untimed), *estimate.notes),
        )

    def _notes(self, untimed: list[str]) -> Iterator[str]:
        if untimed:
            yield (
                f"The time leaves out a branch or a loop that inputs of zeros do not enter, with "
                f"{', '.join(untimed)}; `luci emulate` measures it on your data."
            )
        if not (chip := self.chip):
            return
        if chip.processor.note:
            yield chip.processor.note
        if self.mhz and self.mhz > chip.mhz:
            yield f"The {chip.name} is rated for {chip.mhz:g} MHz at most."
        if (self.ram or 0) > chip.ram_bytes or (self.flash or 0) > chip.flash_bytes:
            yield (
                f"The budget is more than the {chip.name} has: {chip.ram_bytes:,} bytes of RAM "
                f"and {chip.flash_bytes:,} of flash."
            )
