"""Pins the public API. A line of public_api.txt may be extended, but never broken or removed.

`python -m tests.test_public_api` rewrites that file after an addition.
"""

import dataclasses
import enum
import inspect
import subprocess
import sys
from pathlib import Path

import click

import luci_py
from luci_py.cli import main
from tests.support.corpus import ROOT
from tests.support.examples import INT8

PINNED = Path(__file__).with_name("public_api.txt")


def signature(function):
    """Names, kinds and which have defaults; not annotations, which Pythons print differently."""
    parameters = [
        p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else ...)
        for p in inspect.signature(function).parameters.values()
        if p.name != "self" and not p.name.startswith("_")
    ]
    return str(inspect.Signature(parameters)).replace("Ellipsis", "...")


def describe_class(name, cls):
    if issubclass(cls, enum.Enum):
        yield f"{name} = {' | '.join(cls.__members__)}"
        return
    own = [base for base in cls.__mro__ if base.__module__.startswith("luci_py")]
    if issubclass(cls, Exception):
        yield f"{name} is {', '.join(base.__name__ for base in cls.__bases__)}"
    elif any("__init__" in vars(base) or "_fields" in vars(base) for base in own):
        yield name + signature(cls)
    else:
        yield name
    fields = {f.name for f in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    members = {member for base in own for member in vars(base) if not member.startswith("_")}
    for member in sorted(members - fields - set(getattr(cls, "_fields", ()))):
        value = getattr(cls, member)
        yield f"{name}.{member}{signature(value) if inspect.isroutine(value) else ''}"


def describe_module(module):
    for name in module.__all__:
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.ismodule(value) and value is not module:
            yield from describe_module(value)
        elif inspect.isclass(value):
            yield from describe_class(path, value)
        else:
            yield path + (signature(value) if inspect.isfunction(value) else "")


def describe_commands():
    context = click.Context(main)
    commands = {"": main} | {
        f" {n}": main.get_command(context, n) for n in main.list_commands(context)
    }
    for name, command in commands.items():
        words = [
            p.name.upper() if isinstance(p, click.Argument) else "/".join(p.opts + p.secondary_opts)
            for p in command.params
        ]
        yield f"luci{name} {' '.join(words)}"


def current():
    return [*describe_module(luci_py), *describe_commands()]


def test_the_api_is_the_pinned_one():
    assert current() == PINNED.read_text().splitlines(), __doc__


def test_the_manual_lists_every_name():
    page = (ROOT / "docs" / "api.md").read_text()
    modules = [luci_py, *filter(inspect.ismodule, (getattr(luci_py, n) for n in luci_py.__all__))]
    missing = [
        n for m in modules for n in m.__all__ if f"`{n}`" not in page and f".{n}`" not in page
    ]
    assert missing == []


def test_running_a_model_imports_no_tool_and_nothing_heavy():
    program = f"import sys, luci_py; luci_py.Interpreter({str(INT8)!r}); print(*sys.modules)"
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True
    )
    imported = set(result.stdout.split())
    assert "luci_py.ops.recurrent.lstm" in imported
    tools = {f"luci_py.{name}" for name in ("validate", "quantize", "export", "rnn", "builder")}
    assert not imported & {"click", "rich", "jinja2", "cffi", "circle_schema", *tools}


if __name__ == "__main__":
    PINNED.write_text("\n".join(current()) + "\n")
