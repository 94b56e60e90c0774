"""The options that commands share. An option that means the same is defined only once."""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Callable, Sequence
from typing import Any

import click

from luci_py import Limits
from luci_py.cli._shared.sections import Decorator, Section
from luci_py.formats.model.source import made_static
from luci_py.plan.settings import ARITHMETICS


class _Path(click.Path):
    """A path that may not be empty. An unset shell variable gives an empty argument, which must not
    be taken for "no output" or for the current folder."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "":
            self.fail("the path is empty", param, ctx)
        return super().convert(value, param, ctx)


def _parse_limits(_: click.Context, __: click.Parameter, given: Sequence[str]) -> Limits:
    names = [field.name for field in dataclasses.fields(Limits)]
    values = {}
    for name, _equals, number in (text.partition("=") for text in given):
        if name not in names or not number.isdecimal():
            raise click.BadParameter(f"give NAME=NUMBER, with NAME one of {', '.join(names)}")
        values[name] = int(number)
    return Limits(**values)


def _parse_numbers(_: click.Context, option: click.Parameter, given: Sequence[str]) -> Any:
    values = {}
    for name, _equals, numbers in (text.rpartition("=") for text in given):
        try:
            values[name] = json.loads(f"[{numbers.strip('[]()').lower()}]")
        except (ValueError, RecursionError):
            name = ""
        if not name:
            raise click.BadParameter(f"give an input's name and numbers, as in {option.metavar}")
    return values


def _parse_feedback(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> Any:
    pairs = dict(text.partition("=")[::2] for text in given)
    if len(pairs) != len(given) or not all(pairs.values()):
        raise click.BadParameter("give OUTPUT=INPUT, such as 1=0, once for each output")
    return pairs


def model_argument(command: Callable[..., None]) -> Callable[..., None]:
    """Add MODEL, and the options that make an ONNX model static. They go to `--float`, if given."""

    @functools.wraps(command)
    def with_static_model(shapes: Any, constants: Any, **options: Any) -> None:
        name = "twin" if options.get("twin") else "model"
        command(**options | {name: made_static(options[name], shapes, constants)})

    return click.argument("model", type=PATH)(static_options(with_static_model))


def static_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that make an ONNX model static, as `shapes` and `constants`."""
    for flag, example, purpose in (
        ("constant", "NAME=16000", "Make an input of an ONNX model a constant."),
        ("shape", "NAME=1,576", "Set the open dimensions of an ONNX model's input."),
    ):
        settings: dict[str, Any] = {"metavar": example, "callback": _parse_numbers, "help": purpose}
        Section.ONNX.option(f"--{flag}", f"{flag}s", multiple=True, **settings)(command)
    return command


def together(*options: Decorator) -> Decorator:
    """One decorator that adds these options in this order."""

    def add(command: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            command = option(command)
        return command

    return add


PATH = _Path(readable=False)
# It is eager so that an option that prints and exits can see it.
json_option = Section.GENERAL.option(
    "--json", "as_json", is_flag=True, is_eager=True, help="Print one JSON object."
)
limits_option = Section.GENERAL.option(
    "--limit",
    "limits",
    multiple=True,
    metavar="NAME=NUMBER",
    callback=_parse_limits,
    help="Change a limit on size or work; see docs/limits.md.",
)
arithmetic_option = Section.GENERAL.option(
    "--arithmetic",
    type=click.Choice(ARITHMETICS),
    help="Which runtime's rounding to reproduce.  [default: tflm]",
)
stream_option = Section.STATE.option(
    "--stream", is_flag=True, help="Do not reset the state between samples."
)
streaming_option = Section.STATE.option(
    "--streaming", is_flag=True, help="Split the model so that an invoke takes one time step."
)
feedback_option = Section.STATE.option(
    "--feedback",
    multiple=True,
    metavar="OUTPUT=INPUT",
    callback=_parse_feedback,
    help="Feed this output to that input at the next invoke; each is a number or a name.",
)
values_option = Section.DATA.option(
    "--values",
    type=click.Choice(["auto", "raw", "real"]),
    default="auto",
    show_default=True,
    help="Whether the numbers for a quantized input are raw or real, where the file cannot tell.",
)
data_options = together(
    Section.DATA.option(
        "--hop",
        type=click.IntRange(1),
        metavar="N",
        help="Cut a recording into the model's windows, one every N rows.",
    ),
    Section.DATA.option(
        "--columns", metavar="A,B", help="The columns to feed, by title or by number from 0."
    ),
    Section.DATA.option("--label-column", metavar="NAME", help="The column that holds the labels."),
    Section.DATA.option(
        "--classes", metavar="A,B", help="The names of the classes, in the model's order."
    ),
)
steps_option = Section.STATE.option(
    "--steps",
    type=click.IntRange(1),
    default=1,
    metavar="N",
    help="Each sample is a sequence of N invokes, with a reset before it.",
)


def output_option(purpose: str, required: bool = True) -> Decorator:
    """`-o`, the file or folder that a command writes."""
    return click.option("-o", "--output", type=PATH, required=required, help=purpose)


def data_option(purpose: str, required: bool = True) -> Decorator:
    """`--data`, the files that a command runs the model on."""
    more = f"{purpose}; give it again for each further input."
    return click.option("--data", type=PATH, multiple=True, required=required, help=more)


def inputs_argument(command: Callable[..., None]) -> Callable[..., None]:
    """Add INPUTS, which may be given as `--data` instead, as in the other commands."""

    @functools.wraps(command)
    def with_inputs(inputs: tuple[str, ...], data: tuple[str, ...], **options: Any) -> None:
        if inputs and data:
            raise click.UsageError("give the files either as INPUTS or each with --data, not both")
        command(inputs=inputs or data, **options)

    return together(
        click.argument("inputs", nargs=-1, type=PATH),
        data_option("The same as INPUTS", required=False),
    )(with_inputs)


def twin_option(required: bool) -> Decorator:
    """`--float`, as `twin`."""
    purpose = "The float model that MODEL was made from."
    return click.option("--float", "twin", type=PATH, required=required, help=purpose)
