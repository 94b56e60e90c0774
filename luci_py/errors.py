"""The error family. Every refusal is a `LuciError` whose message names the cause."""

from __future__ import annotations


class LuciError(Exception):
    """Base of everything that luci-py refuses."""


class ModelError(LuciError, ValueError):
    """The model file is missing, damaged, foreign or inconsistent."""


class UnsupportedError(ModelError):
    """The model is sound but needs an operator, type or option that luci-py lacks."""


class InputError(LuciError, ValueError):
    """An argument or a data file does not fit."""


class LimitError(LuciError, ValueError):
    """A size or an amount of work is past one of the `Limits`."""


class InvokeError(LuciError, RuntimeError):
    """A kernel met a value that it cannot compute with, such as an index out of range."""


class ToolError(LuciError, RuntimeError):
    """An outside program or an optional package is missing or failed."""
