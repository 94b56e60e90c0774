"""The `luci` command: arguments and printing. Each module here is the command of its name."""

from __future__ import annotations

import importlib
import json
import pkgutil
import runpy
import sys
from typing import Any

import click

from luci_py import InputError, LuciError, __version__
from luci_py.cli._common import fail

_INTERRUPTED = 130


class _Commands(click.Group):
    """Imports a command only when it is asked for, and turns refusals into exit status 2."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(m.name for m in pkgutil.iter_modules(__path__) if not m.name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        wants_json = "--json" in ctx.args
        try:
            return super().invoke(ctx)
        except (LuciError, click.UsageError) as error:
            if wants_json:
                message = error.format_message() if isinstance(error, click.UsageError) else error
                click.echo(json.dumps({"error": str(message)}))
            if isinstance(error, click.UsageError):
                raise
            fail(str(error))
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            sys.exit(_INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="luci")
@click.option(
    "--operators",
    multiple=True,
    metavar="FILE.py",
    type=click.Path(exists=True, dir_okay=False),
    help="Run this Python file first, so that it can register custom operators.",
)
def main(operators: tuple[str, ...]) -> None:
    """Run, validate, quantize and export TFLite and circle models.

    Exit status: 0 success, 1 a verdict of failure, 2 bad usage or input.
    """
    for path in operators:
        try:
            runpy.run_path(path)
        except LuciError:
            raise
        except Exception as error:
            raise InputError(f"{path} failed: {type(error).__name__}: {error}") from error
