"""CSV files, as spreadsheets, pandas and NumPy save them."""

import csv
import gzip
import lzma
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from popcheck.model import limits
from popcheck.model.datatypes import Array
from popcheck.model.errors import InputError, at_most
from popcheck.model.files import reading

_THOUSANDS = r"-?[1-9]\d{0,2},\d{3}"
_TRUTH = {"true": "1", "false": "0"}


@dataclass(frozen=True, eq=False)
class Table:
    names: tuple[str, ...]  # empty where there is no header
    rows: Array  # of Python's strings, as they stand in the file
    lines: tuple[int, ...]  # where each row stands in the file
    separator: str

    def find(self, name: str) -> int | None:
        """The position of a column, whatever its letter case."""
        found = [i for i, given in enumerate(self.names) if given.lower() == name.strip().lower()]
        if len(found) > 1:
            raise InputError(f"has {len(found)} columns named {name!r}; rename all but one")
        return found[0] if found else None

    def text(self, column: int) -> Array:
        return np.strings.strip(self.rows[:, column].astype(np.dtypes.StringDType()))

    def numbers(self, column: int) -> Array:
        """A column as float64. Unless commas separate the cells, one may be the decimal mark."""
        if self._plain_numbers is not None:
            return self._plain_numbers[:, column]
        with suppress(ValueError):
            return self.rows[:, column].astype(np.float64)
        cells = self.text(column).tolist()
        comma = self.separator != "," and not any("." in cell for cell in cells)
        values = [_number(cell, comma) for cell in cells]
        marked = [cell for cell in cells if "," in cell]
        if self.separator != ";" and marked and all(re.fullmatch(_THOUSANDS, c) for c in marked):
            raise InputError(f"{marked[0]!r} could have decimals or thousands; remove the comma")
        if None in values:
            row = values.index(None)
            name = repr(self.names[column]) if self.names else column + 1
            raise InputError(
                f"line {self.lines[row]}, column {name}: {cells[row]!r} is not a number; "
                "correct it or remove the row"
            )
        return np.array(values)

    @cached_property
    def _plain_numbers(self) -> Array | None:
        """Row by row is several times faster than column by column."""
        with suppress(ValueError):
            return self.rows.astype(np.float64)
        return None


def read_bytes(path: Path) -> bytes:
    """A file's content, unpacked if its name ends in `.gz` or `.xz`."""
    openers: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".xz": lzma.open}
    opener = openers.get(path.suffix.lower(), open)
    pieces: list[bytes] = []
    with opener(path, "rb") as file:
        while piece := file.read(2**24):
            at_most(2**24 * len(pieces), limits.FILE_BYTES, "bytes unpacked", "split the file")
            pieces.append(piece)
    return b"".join(pieces)


def read_table(path: Path | str) -> Table:
    """Read a table, passing over empty rows and columns, titles, and pandas' index column."""
    with reading(Path(path), "CSV in UTF-8"):
        try:
            return _parse(read_bytes(Path(path)).decode("utf-8-sig").splitlines(keepends=True))
        except (csv.Error, lzma.LZMAError) as error:
            raise ValueError(error) from None


def _parse(text: list[str]) -> Table:
    text[:1] = [line.removeprefix("# ") for line in text[:1]]  # NumPy's mark for a header
    sample = list(islice((line for line in reversed(text) if line.strip(',;\t|" \r\n')), 20))
    separator = next((mark for mark in "\t;|, " if _usual_width(sample, mark) > 1), ",")
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    rows = [(reader.line_num, row) for row in reader if any(map(str.strip, row))]
    if not rows:
        raise InputError("holds no rows; check that the data was saved")
    width = Counter(_filled(row) for _, row in reversed(rows)).most_common(1)[0][0]
    while len(rows) > 1 and _is_title(rows[0][1], width):
        del rows[0]
    width = max(width, _filled(rows[0][1]))
    for line, row in rows:
        if len(row) < width or _filled(row) > width:
            raise InputError(f"line {line} has {_filled(row)} cells, not {width}; correct it")
    cells, lines = np.array([row[:width] for _, row in rows], object), tuple(n for n, _ in rows)
    if not all(used := [any(map(str.strip, column)) for column in cells.T]):
        cells = cells.compress(used, axis=1)
    if not _has_header(cells, lines[0]):
        return Table((), cells, lines, separator)
    if len(cells) == 1:
        raise InputError("holds a header and no rows; check that the data was saved")
    names = tuple(map(str.strip, cells[0]))
    first = int(names[0] in ("", "Unnamed: 0"))
    return Table(names[first:], cells[1:, first:], lines[1:], separator)


def _usual_width(lines: list[str], separator: str) -> int:
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return max(Counter(map(len, rows)).most_common(1) or [(0, 0)])[0]


def _filled(row: list[str]) -> int:
    """The number of cells, without the empty ones at the end."""
    return next(i for i in range(len(row), 0, -1) if row[i - 1].strip())


def _is_title(row: list[str], width: int) -> bool:
    return _filled(row) < width and _number(row[0]) is None


def _has_header(cells: Array, line: int) -> bool:
    first, second = ([_number(cell) for cell in cells[i]] for i in (0, min(1, len(cells) - 1)))
    if first == list(range(len(first))) and len(first) > 1:
        if len(first) > 8:
            return True
        raise InputError(f"line {line} could be data or pandas' header; give the columns names")
    text = [a is None and b is not None for a, b in zip(first, second, strict=True)]
    # One word among numbers is a mistyped value, unless the numbers count the columns.
    counting = [value for value in first if value is not None]
    return counting == list(range(len(counting))) and (any(text) or not counting)


def _number(cell: str, decimal_comma: bool = True) -> float | None:
    try:
        return float(
            _TRUTH.get(cell.strip().lower(), cell.replace(",", ".") if decimal_comma else cell)
        )
    except ValueError:
        return None
