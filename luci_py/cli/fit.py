"""`luci fit`."""

from __future__ import annotations

import sys
from typing import Any

import click

from luci_py import Limits
from luci_py.cli._shared import options as shared
from luci_py.cli._shared.device import open_whole, reset_each_invoke_option, target_option
from luci_py.cli._shared.printing import print_json, print_notes, print_table, say
from luci_py.cli._shared.sections import Command
from luci_py.fit import Fit, fit_model
from luci_py.fit.boards import BOARDS

_NAMES = {"ram": "RAM", "flash": "flash", "time": "time"}


def _list_boards(context: click.Context, _: click.Parameter, is_given: bool) -> None:
    if not is_given:
        return
    rows = [
        (c.name, c.found_on, c.processor.name, c.mhz, c.ram_bytes, c.flash_bytes)
        for c in BOARDS.values()
    ]
    if context.params["as_json"]:
        keys = "board", "found_on", "core", "mhz", "ram_bytes", "flash_bytes"
        print_json({"boards": [dict(zip(keys, row, strict=True)) for row in rows]})
    else:
        shown = [(*row[:4], row[4] >> 10, row[5] >> 10) for row in rows]
        print_table("", ["board", "as on", "core", ">MHz", ">RAM, KiB", ">flash, KiB"], shown)
    context.exit()


@click.command("fit", cls=Command)
@shared.model_argument
@click.option("--board", metavar="NAME", help="A chip, with its clock, memory and wait states.")
@click.option(
    "--boards",
    is_flag=True,
    expose_value=False,
    callback=_list_boards,
    help="List the boards and exit.",
)
@target_option(None, "A core with no wait states, in place of a board.")
@click.option("--mhz", type=float, help="The clock.  [default: the board's fastest]")
@click.option(
    "--ram",
    metavar="BYTES",
    help="The most that the arena and the stack may take, such as 18000, 18k or 18KiB. "
    "Layers run row by row if that is needed.",
)
@click.option("--flash", metavar="BYTES", help="The most that code and constants may take.")
@click.option("--max-ms", type=float, help="The longest that an invoke may take.")
@shared.streaming_option
@shared.feedback_option
@reset_each_invoke_option
@shared.arithmetic_option
@shared.limits_option
@shared.json_option
def command(
    model: str, arithmetic: str | None, limits: Limits, as_json: bool, **options: Any
) -> None:
    """Say whether MODEL fits a chip, and how long it takes. This needs no compiler."""
    fit = fit_model(open_whole(model, arithmetic, limits), **options)
    if as_json:
        print_json(fit.to_dict())
    else:
        core = f"{fit.board} ({BOARDS[fit.board].processor.name})" if fit.board else fit.target
        say(f"{model} on {core}" + (f" at {fit.mhz:,g} MHz" if fit.mhz else ""))
        _show_operators(fit)
        _show_totals(fit)
        _show_verdict(fit)
    sys.exit(0 if fit.fits else 1)


def _show_operators(fit: Fit) -> None:
    headers = [">operator", "kind", ">MACs", ">RAM", ">flash"]
    headers += [">cycles", ">share"] * (fit.cycles is not None)
    headers += [">ms"] * (fit.milliseconds is not None)
    rows = []
    for cost in fit.operators:
        row = ["+".join(map(str, cost.operators)), cost.kind, f"{cost.macs:,}" if cost.macs else ""]
        row += [f"{cost.ram_bytes:,}", f"{cost.flash_bytes:,}"]
        if cost.cycles is not None:
            row += [f"{cost.cycles:,}", f"{cost.cycles / (fit.cycles or 1):.1%}"]
        rows.append(row + ([] if cost.milliseconds is None else [f"{cost.milliseconds:,.3f}"]))
    print_table("", headers, rows)


def _show_totals(fit: Fit) -> None:
    def against(need: float, budget: float | None) -> str:
        return f" ({need / budget:,.0%} of {budget:,.10g})" if budget else ""

    say()
    say(
        f"RAM     {fit.ram_bytes:,} bytes{against(fit.ram_bytes, fit.ram_budget)}: "
        f"an arena of {fit.arena_bytes:,} and about {fit.stack_bytes:,} of stack"
    )
    say(
        f"Flash   {fit.flash_bytes:,} bytes{against(fit.flash_bytes, fit.flash_budget)}: "
        f"{fit.constant_bytes:,} of constants and about "
        f"{fit.flash_bytes - fit.constant_bytes:,} of code"
    )
    say(f"MACs    {fit.macs:,}")
    if fit.cycles is not None:
        waits = f"{fit.wait_cycles:,} of them waiting for flash" if fit.board else "no wait states"
        say(f"Cycles  {fit.cycles:,} (an estimate, with {waits})")
    if fit.milliseconds is not None:
        say(f"Time    {fit.milliseconds:,.3f} ms{against(fit.milliseconds, fit.max_ms)}")
    if (fit.time_steps or 1) > 1 and fit.sequence_cycles is not None:
        say(
            f"That is the slowest of a sequence's {fit.time_steps:,} invokes, which take "
            f"{fit.sequence_cycles:,} cycles in all."
        )
    if fit.export_ram:
        say(f"Layers run row by row; export it with --ram {fit.export_ram}.")
    print_notes(fit.notes)


def _show_verdict(fit: Fit) -> None:
    budgets = {"ram": fit.ram_budget, "flash": fit.flash_budget, "time": fit.max_ms}
    checked = [_NAMES[name] for name, budget in budgets.items() if budget]
    if not checked:
        say("Nothing was checked; give --board, --ram, --flash or --max-ms.")
    elif fit.fits and fit.marginal:
        close = ", ".join(_NAMES[name] for name in fit.marginal)
        say(f"PROBABLY FITS: the estimate's error could pass the budget for {close}", fg="yellow")
        say("`luci emulate` measures the stack and the flash, and counts the cycles more closely.")
    elif fit.fits:
        say(f"FITS: within the budget for {', '.join(checked)}", fg="green")
    else:
        over = ", ".join(_NAMES[name] for name in fit.exceeded)
        say(f"DOES NOT FIT: over the budget for {over}", fg="red")
    if not (fit.fits or fit.advice):
        say("No option of the export would help; it needs a smaller model or a larger budget.")
    for advice in fit.advice:
        verdict = "probably fits" if advice.marginal else "fits"
        say(f"- {advice.message}. That {verdict if advice.fits else 'is not enough'}.")
