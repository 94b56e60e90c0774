"""Bounds on what an untrusted model may ask for."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real

from luci_py.errors import InputError, LimitError

MAX_RANK = 8
"""Fixed by the kernels' parameter structs, so it cannot be raised."""


@dataclass(frozen=True)
class Limits:
    """Pass an instance as `limits=` to raise or lower any of them; see docs/limits.md."""

    file_bytes: int = 128 << 20
    tensors: int = 100_000
    operators: int = 20_000
    constant_bytes: int = 128 << 20
    arena_bytes: int = 256 << 20
    data_bytes: int = 2 << 30
    """One data set, once unpacked."""
    nesting: int = 16
    work: int = 2_000_000_000
    """Per invoke, loops included, counted in multiply-accumulates or their like."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, Real) or value != value:  # NaN would allow everything.
                raise InputError(f"the limit {name} is a number, not {value!r}")

    def check(self, name: str, needed: int, what: str) -> None:
        """Refuse `what` if it needs more than the limit called `name`."""
        allowed: int = getattr(self, name)
        if needed > allowed:
            raise LimitError(
                f"{what} needs {needed:,}, past the limit {name}={allowed:,}; if that is "
                f"intended, raise it with Limits({name}=...) or --limit {name}=..."
            )


DEFAULT_LIMITS = Limits()
