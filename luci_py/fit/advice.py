"""What would help a model that does not fit. Each change is tried, so its figures are estimated
like any others."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator

from luci_py.errors import LuciError
from luci_py.fit.boards import BOARDS
from luci_py.fit.estimate import Estimate
from luci_py.fit.question import Question, code_margin
from luci_py.fit.result import Advice, Fit
from luci_py.runtime.interpreter import Interpreter

_MOST_BOARDS = 3
# A change must take at least this share off a figure that is over, unless it makes the model fit.
_LEAST_GAIN = 0.05


def advise(question: Question, estimate: Estimate, fit: Fit) -> tuple[Advice, ...]:
    """The changes that would make it fit come first."""
    found = [
        *_other_exports(question, fit),
        *_clock(question, estimate, fit),
        *_external_flash(fit),
        *_boards(question, estimate),
    ]
    return tuple(sorted(found, key=lambda advice: not advice.fits))


def _other_exports(question: Question, fit: Fit) -> Iterator[Advice]:
    def tried(kind: str, change: str, other: Question) -> Iterator[Advice]:
        result = other.answer(other.estimate())
        before, after = _figures(fit), _figures(result)
        if result.fits or any(after[n] <= (1 - _LEAST_GAIN) * before[n] for n in fit.exceeded):
            if result.export_ram:
                change += f", and export it with --ram {result.export_ram}"
            yield _advice(kind, change, result)

    in_rows = question._replace(allows_rows=True)
    if "ram" in fit.exceeded and not question.allows_rows:
        yield from tried("ram", "Run layers row by row", in_rows)
    # Most models cannot stream, and most cannot be quantized again.
    with contextlib.suppress(LuciError):
        if not question.streaming:
            change = "Take one time step in each invoke (--streaming)"
            yield from tried("streaming", change, question._replace(streaming=True))
    with contextlib.suppress(LuciError):
        if (model := _quantized(question)) is not None:
            change = "Quantize it to int8 (luci quantize)"
            yield from tried("quantize", change, in_rows._replace(model=model))


def _quantized(question: Question) -> Interpreter | None:
    loaded, settings = question.model._model, question.model._model.settings
    graph = loaded.resolved if settings.input_shapes else loaded.declared
    if not any(t.dtype == "float32" for t in graph.main.tensors):
        return None
    from luci_py.quantize import draft

    content = draft(graph, settings.limits, question.feedback)
    return Interpreter(content, arithmetic=settings.arithmetic, limits=settings.limits)


def _clock(question: Question, estimate: Estimate, fit: Fit) -> Iterator[Advice]:
    """A chip is not advised to run faster than its data sheet allows."""
    if "time" not in fit.exceeded:
        return
    assert fit.mhz and fit.milliseconds and fit.max_ms
    top, result = question.chip.mhz if question.chip else math.inf, fit
    # A faster clock can bring more wait states, and so need to be faster still.
    while "time" in result.exceeded and (result.mhz or top) < top:
        needed = (result.cycles or 0) / (1000 * fit.max_ms)
        mhz = min(top, math.floor(max(needed, result.mhz or 0) * (1 + 1e-9)) + 1)
        result = question._replace(mhz=mhz).answer(estimate)
    if result is not fit:
        yield _advice("clock", f"Run the core at {result.mhz:,g} MHz", result)


def _external_flash(fit: Fit) -> Iterator[Advice]:
    code = fit.flash_bytes - fit.constant_bytes
    if "flash" in fit.exceeded and code <= (fit.flash_budget or 0):
        message = (
            f"Put the {fit.constant_bytes:,} bytes of constants in external flash "
            f"(MODEL_WEIGHTS_SECTION): {code:,} bytes of code remain, and it will be slower"
        )
        fits = fit.exceeded == ("flash",) and fit.max_ms is None
        is_marginal = code + code_margin(code) > (fit.flash_budget or 0)
        marginal = fit.marginal + ("flash",) * is_marginal
        yield Advice("external_flash", message, fit.ram_bytes, code, None, fits, marginal)


def _boards(question: Question, estimate: Estimate) -> Iterator[Advice]:
    """The smallest boards that would run the same export within the time.

    A clock or a budget that replaces the board's own still holds on another board.
    """
    if not (own := question.chip):
        return
    found = 0
    for chip in sorted(BOARDS.values(), key=lambda chip: (chip.ram_bytes, chip.flash_bytes)):
        if chip == own or chip.processor.target != question.target:
            continue
        mhz, ram, flash = question.mhz, question.ram, question.flash
        mhz = chip.mhz if mhz is None or mhz == own.mhz else mhz
        ram = chip.ram_bytes if ram is None or ram == own.ram_bytes else ram
        flash = chip.flash_bytes if flash is None or flash == own.flash_bytes else flash
        if mhz > chip.mhz or ram > chip.ram_bytes or flash > chip.flash_bytes:
            continue
        result = question._replace(chip=chip, mhz=mhz, ram=ram, flash=flash).answer(estimate)
        if result.fits and (found := found + 1) <= _MOST_BOARDS:
            yield _advice("board", f"Use another chip (--board {chip.name})", result)


def _figures(fit: Fit) -> dict[str, float]:
    return {"ram": fit.ram_bytes, "flash": fit.flash_bytes, "time": fit.milliseconds or 0}


def _advice(kind: str, change: str, fit: Fit) -> Advice:
    figures = [f"RAM {fit.ram_bytes:,} bytes", f"flash {fit.flash_bytes:,} bytes"]
    if fit.milliseconds is not None:
        each = f" for each of {fit.time_steps:,} steps" if (fit.time_steps or 1) > 1 else ""
        figures.append(f"{fit.milliseconds:,.2f} ms{each}")
    message = f"{change}: {', '.join(figures)}"
    return Advice(
        kind, message, fit.ram_bytes, fit.flash_bytes, fit.milliseconds, fit.fits, fit.marginal
    )
