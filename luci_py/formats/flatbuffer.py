"""Checked access to an untrusted flatbuffer. The `flatbuffers` readers verify nothing."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from luci_py.errors import ModelError
from luci_py.graph import Array
from luci_py.limits import Limits

_SCALARS = {code: struct.Struct("<" + code) for code in "?bBhHiIqQfd"}
_ITEMS_PER_NODE = 16
_SHARING = 8


class FlatBuffer:
    """The bytes, and the budgets that keep a file's cost in proportion to its size."""

    def __init__(self, data: bytes, limits: Limits) -> None:
        self.data = data
        self._limits = limits
        # Any number of offsets may point at one long vector, so visits are what counts.
        self._bytes_left = _SHARING * len(data) + (1 << 20)
        self._items = 0

    def root(self) -> Table:
        """The outermost table."""
        return Table(self, self.scalar("I", 0))

    def scalar(self, code: str, position: int) -> Any:
        """The number at `position`, of the type that `struct` calls `code`."""
        layout = _SCALARS[code]
        self.check(position, layout.size)
        return layout.unpack_from(self.data, position)[0]

    def view(self, position: int, size: int) -> memoryview:
        """`size` bytes at `position`, without a copy."""
        self.check(position, size)
        return memoryview(self.data)[position : position + size]

    def check(self, position: int, size: int) -> None:
        """Refuse a range that leaves the file."""
        if position < 0 or position + size > len(self.data):
            raise ModelError(
                f"it is truncated or damaged: it refers to {size:,} bytes at offset "
                f"{position:,} but has only {len(self.data):,}; copy or download it again"
            )

    def spend(self, size: int, items: int = 0) -> None:
        """Account for copying `size` bytes and for making `items` Python objects."""
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise ModelError("it is damaged: its tables refer to the same bytes over and over")
        self._items += items
        if self._items > _ITEMS_PER_NODE * max(self._limits.tensors, 4096):
            needed = -(-self._items // _ITEMS_PER_NODE)
            self._limits.check("tensors", needed, "holding the model's lists")


class Table:
    """A table whose fields are addressed by slot, counted from 0 as in the schema."""

    __slots__ = ("_file", "_offsets", "_position")

    def __init__(self, file: FlatBuffer, position: int) -> None:
        vtable = position - file.scalar("i", position)
        size = file.scalar("H", vtable)
        if size < 4 or size % 2:
            raise ModelError(f"it is damaged: the table at offset {position:,} has no layout")
        file.check(vtable, size)
        self._file = file
        self._position = position
        self._offsets = struct.unpack_from(f"<{min(size // 2 - 2, 32)}H", file.data, vtable + 4)

    def has(self, slot: int) -> bool:
        """Whether the field is stored."""
        return slot < len(self._offsets) and self._offsets[slot] != 0

    def scalar(self, slot: int, code: str, default: Any = 0) -> Any:
        """A number."""
        if not self.has(slot):
            return default
        return self._file.scalar(code, self._position + self._offsets[slot])

    def table(self, slot: int) -> Table | None:
        """A table, if it is stored."""
        return Table(self._file, self._follow(slot)) if self.has(slot) else None

    def tables(self, slot: int) -> Tables:
        """A vector of tables."""
        return Tables(self._file, *self._vector(slot, 4))

    def view(self, slot: int) -> memoryview:
        """A vector of bytes, without a copy."""
        return self._file.view(*self._vector(slot, 1))

    def blob(self, slot: int) -> bytes:
        """A vector of bytes."""
        view = self.view(slot)
        self._file.spend(len(view))
        return bytes(view)

    def string(self, slot: int) -> str:
        """A string, empty if it is not stored."""
        return self.blob(slot).decode(errors="replace")

    def numbers(self, slot: int, code: str = "i") -> tuple[Any, ...]:
        """A short vector of numbers."""
        itemsize = _SCALARS[code].size
        start, count = self._vector(slot, itemsize)
        self._file.spend(count * itemsize, count)
        return struct.unpack_from(f"<{count}{code}", self._file.data, start)

    def array(self, slot: int, code: str) -> Array:
        """A vector of numbers as an aligned array."""
        itemsize = _SCALARS[code].size
        start, count = self._vector(slot, itemsize)
        self._file.spend(count * itemsize)
        return np.frombuffer(self._file.data, "<" + code, count, start).copy()

    def _follow(self, slot: int) -> int:
        position: int = self._position + self._offsets[slot]
        return position + int(self._file.scalar("I", position))

    def _vector(self, slot: int, itemsize: int) -> tuple[int, int]:
        if not self.has(slot):
            return 0, 0
        position = self._follow(slot)
        count = self._file.scalar("I", position)
        self._file.check(position + 4, count * itemsize)
        return position + 4, count


class Tables:
    """A sequence of tables, each read when it is asked for."""

    def __init__(self, file: FlatBuffer, start: int, count: int) -> None:
        self._file = file
        self._start = start
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Table:
        if not 0 <= index < self._count:
            raise IndexError(index)
        self._file.spend(8, 1)
        position = self._start + 4 * index
        return Table(self._file, position + self._file.scalar("I", position))

    def __iter__(self) -> Iterator[Table]:
        return (self[index] for index in range(self._count))
