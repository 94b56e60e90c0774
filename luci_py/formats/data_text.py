"""Tables of numbers from CSV and text, as people and spreadsheets save them."""

from __future__ import annotations

import array
import csv
import re
from typing import NamedTuple

import numpy as np

from luci_py.errors import InputError
from luci_py.graph import Array

_PUNCTUATION = str.maketrans("[]{}\N{MINUS SIGN}", "    -")
_CONTENT = re.compile(r"""[^\s,;|"'\x1a]""")
# A spreadsheet's #N/A or #DIV/0! is a bad value, not a comment.
_COMMENT = re.compile(r"\s*(#(?![A-Z/0]+[!?]|N/A)|//|```)")
_NUMBER_LIKE = re.compile(r"[-+]?([.,]?\d|(nan|inf|infinity|n/?a|null|none)$)|#", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_NOT_WHOLE = re.compile(r"[.a-zA-Z]")
_INDEX_TITLES = ("", "index", "unnamed: 0")
_LARGEST_EXACT = 2**53


class TextTable(NamedTuple):
    """Numbers by row and column."""

    values: Array
    """int64 if all are written as whole numbers, otherwise float64."""
    titles: list[str]
    """In lower case, one per column; empty without a header."""


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_table(data: bytes) -> TextTable:
    """Parse UTF-8 text. Title lines, a header, comments and blank rows are skipped."""
    if b"\0" in data:
        raise InputError(
            "it is neither .npy, .npz nor UTF-8 text; save text as UTF-8, and give a file of raw "
            "values the suffix .bin"
        )
    text = data.decode("utf-8-sig", errors="replace").translate(_PUNCTUATION)
    lines = [
        (number, line)
        for number, line in enumerate(text.splitlines(), 1)
        if _CONTENT.search(line) and not _COMMENT.match(line)
    ]
    if not lines:
        raise InputError("it holds no numbers")
    separator = _separator(lines[-1][1])
    if separator == "," and _is_one_column([line for _, line in lines]):
        separator = " "
    last = _split(*lines[-1], separator).cells
    margin = next((index for index, cell in enumerate(last) if cell), 0)
    numbers = _Numbers()
    header: list[str] = []
    first: _Row | None = None
    for line in lines:
        row = _split(*line, separator)
        if not any(row.cells[:margin]):
            del row.cells[:margin]
        if first is None and _is_heading(row.cells, len(last) - margin):
            header = row.cells if len(row.cells) > len(header) else header
            continue
        first = first or row
        if len(row.cells) != len(first.cells):
            raise InputError(
                f"line {row.line} has {len(row.cells)} values, "
                f"but line {first.line} has {len(first.cells)}"
            )
        numbers.add(row)
    if first is None:
        raise InputError(
            f"it holds no rows of numbers; line {lines[-1][0]} is {lines[-1][1][:60]!r}"
        )
    values = numbers.finish().reshape(-1, len(first.cells))
    if len(header) == len(first.cells):
        return _without_index(TextTable(values, [title.lower() for title in header]))
    return TextTable(_without_numbered_header(values, first), [])


def _separator(line: str) -> str:
    for separator in ";\t|":
        if separator in line.strip() and not re.search(r",\s*\t", line):
            return separator
    # In "0,5 0,7" the commas are decimal ones.
    return "," if "," in line and not re.search(r"\d +[-+\d]", line) else " "


def _is_one_column(lines: list[str]) -> bool:
    """Whether lines such as "0,5" cannot be pairs of numbers, so that the comma is decimal."""
    rows = [line.strip() for line in lines if _NUMBER_LIKE.match(line.strip())]
    if not all(re.fullmatch(r"[-+]?\d+(,\d+([eE][-+]?\d+)?)?", row) for row in rows):
        return False
    return any("," not in row for row in rows)


def _split(number: int, line: str, separator: str) -> _Row:
    if separator == " ":
        return _Row(number, [cell.strip("\"'") for cell in line.split()])
    try:
        quoted = '"' in line
        cells = (
            next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            if quoted
            else line.split(separator)
        )
    except csv.Error as error:
        raise InputError(f"line {number}: {error}") from None
    cells = [cell.strip().strip("'") for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return _Row(number, cells)


def _is_heading(cells: list[str], width: int) -> bool:
    """A row of data with a slip in it is no heading, and must not be skipped."""
    numeric = [bool(_NUMBER_LIKE.match(cell)) for cell in cells]
    if not any(numeric) or (cells[0] == "" and _counts_up(cells[1:])):
        return True
    starts_with_word = bool(cells[0]) and not numeric[0]
    return starts_with_word and (len(cells) != width or 2 * sum(numeric) < len(cells))


def _counts_up(cells: list[str]) -> bool:
    return all(cell == str(index) for index, cell in enumerate(cells))


def _without_index(table: TextTable) -> TextTable:
    """Drop the row numbers that pandas and R write."""
    first = table.values[:, 0]
    is_index = table.titles[0] in _INDEX_TITLES and first[0] in (0, 1)
    if is_index and len(table.titles) > 1 and (np.diff(first) == 1).all():
        return TextTable(table.values[:, 1:], table.titles[1:])
    return table


def _without_numbered_header(values: Array, first: _Row) -> Array:
    """pandas names columns 0, 1, 2, ... unless it is told otherwise."""
    if len(values) == 1 or len(first.cells) < 2 or not _counts_up(first.cells):
        return values
    if len(first.cells) < 4 and values.dtype.kind == "i":
        return values
    if len(first.cells) >= 4 and values.dtype.kind == "f":
        return values[1:]
    raise InputError(
        f"line {first.line} counts 0, 1, ... and may be a header or data; remove it, or put a "
        "header of words above it"
    )


class _Numbers:
    """Collects cells, and the evidence of what their commas mean."""

    def __init__(self) -> None:
        self._values = array.array("d")
        self._is_whole = True
        self._has_point = False
        self._comma: tuple[int, str] | None = None
        self._comma_is_decimal = False

    def add(self, row: _Row) -> None:
        joined = " ".join(row.cells)
        self._has_point |= "." in joined
        self._is_whole = self._is_whole and not ("," in joined or _NOT_WHOLE.search(joined))
        if "," in joined and not self._comma_is_decimal:
            with_comma = [cell for cell in row.cells if "," in cell]
            self._comma = self._comma or (row.line, with_comma[0])
            self._comma_is_decimal = not all(map(_MAYBE_THOUSANDS.fullmatch, with_comma))
        for column, cell in enumerate(row.cells, 1):
            try:
                self._values.append(float(cell.replace(",", ".")))
            except ValueError:
                found = f"holds {cell[:40]!r}, not a plain number" if cell else "is empty"
                raise InputError(f"line {row.line}, column {column} {found}") from None

    def finish(self) -> Array:
        if self._comma and (self._has_point or not self._comma_is_decimal):
            raise InputError(
                f"in {self._comma[1][:40]!r} on line {self._comma[0]}, the comma may mark decimals "
                "or thousands; write numbers with a decimal point and no grouping"
            )
        values = np.frombuffer(self._values, np.float64)
        is_exact = self._is_whole and np.abs(values).max() < _LARGEST_EXACT
        return values.astype(np.int64) if is_exact else values
