"""CSV files, as spreadsheets, pandas and NumPy save them."""

import csv
import gzip
import lzma
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from popcheck.model import limits
from popcheck.model.datatypes import Array
from popcheck.model.errors import InputError, at_most
from popcheck.model.io.files import reading
from popcheck.model.io.spelling import decimal_mark, is_doubtful, number

_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")


@dataclass(frozen=True, eq=False)
class Table:
    names: tuple[str, ...]  # empty where there is no header
    rows: Array  # of Python's strings, as they stand in the file
    lines: tuple[int, ...]  # where each row stands in the file
    separator: str
    marks: str  # those of the point and the comma that a cell might hold

    def find(self, name: str) -> int | None:
        """The position of a column, whatever its letter case."""
        found = self._places.get(name.strip().lower(), [])
        if len(found) > 1:
            raise InputError(f"has {len(found)} columns named {name!r}; rename all but one")
        return found[0] if found else None

    def text(self, column: int) -> list[str]:
        return list(map(str.strip, self.rows[:, column].tolist()))

    def numbers(self, column: int) -> Array:
        """A column as float64. 2.856 and 2,856 are read only where the mark is the decimal one."""
        values = self._read(column)
        if self._unsure_marks:
            cells = dict.fromkeys(self.text(column))
            doubtful = list(filter(is_doubtful, cells))
            shown = set(map(decimal_mark, cells)) - {None} if doubtful else set()
            unsure = self._unsure_marks - (shown if len(shown) == 1 else set())
            for cell in doubtful:
                if cell[-4] in unsure:
                    raise InputError(
                        f"{self.place(column, cell)} could have decimals or thousands; write "
                        f"such numbers as {cell}0 for decimals or {cell.replace(cell[-4], '')} "
                        "for thousands"
                    )
        return values

    def matrix(self, columns: list[int]) -> Array:
        """Several columns as float64."""
        if self._plain_numbers is not None and not self._unsure_marks:
            return self._plain_numbers.take(columns, axis=1)
        return np.stack([self.numbers(column) for column in columns], axis=1)

    def place(self, column: int, cell: str) -> str:
        """The start of a message about the first such cell."""
        name = repr(self.names[column]) if self.names else column + 1
        return f"line {self.lines[self.text(column).index(cell)]}, column {name}: {cell!r}"

    def _read(self, column: int) -> Array:
        if self._plain_numbers is not None:
            return self._plain_numbers[:, column]
        with suppress(ValueError):
            return self.rows[:, column].astype(np.float64)
        values = []
        for cell in self.rows[:, column].tolist():
            if (value := number(cell)) is None:
                raise InputError(
                    f"{self.place(column, cell.strip())} is not a number; "
                    "correct it or remove the row"
                )
            values.append(value)
        return np.array(values)

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for at, name in enumerate(self.names):
            places.setdefault(name.lower(), []).append(at)
        return places

    @cached_property
    def _unsure_marks(self) -> set[str]:
        """The marks that this file does not show to be its one decimal mark."""
        usual = "," if self.separator == ";" else "."
        if self.marks == usual:
            return set()
        shown = set(filter(self._shows, self.marks)) or {usual}
        return set(self.marks) - (shown if len(shown) == 1 else set())

    def _shows(self, mark: str) -> bool:
        rows = (row for row in map(np.ndarray.tolist, self.rows) if mark in "".join(row))
        return any(mark in cell and decimal_mark(cell) == mark for row in rows for cell in row)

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
    """Read a table, passing over empty rows and columns, titles, totals and pandas' index."""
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
    while len(rows) > 1 and _is_summary(rows):
        rows.pop()
    width = Counter(_filled(row) for _, row in reversed(rows)).most_common(1)[0][0]
    start = next(at for at, (_, row) in enumerate(rows) if not _is_title(row, width))
    title, rows = rows[start - 1] if start else None, rows[start:]
    width = max(width, _filled(rows[0][1]))
    for line, row in rows:
        if len(row) < width or _filled(row) > width:
            raise InputError(f"line {line} has {_filled(row)} cells, not {width}; correct it")
    cells, lines = np.array([row[:width] for _, row in rows], object), tuple(n for n, _ in rows)
    if not all(used := [any(map(str.strip, column)) for column in cells.T]):
        cells = cells.compress(used, axis=1)
    marks = "." * any("." in line for line in text)
    marks += "," * any(('"' if separator == "," else ",") in line for line in text)
    if not _has_header(cells, lines[0]):
        if not title or not 1 < _filled(title[1]) == cells.shape[1] - 1:
            return Table((), cells, lines, separator, marks)
        # R leaves the column of row numbers out of its header.
        if list(map(number, cells[:, 0])) != list(range(1, len(cells) + 1)):
            raise InputError(
                f"line {title[0]} has {_filled(title[1])} cells, not {width}; correct or remove it"
            )
        names = tuple(map(str.strip, title[1][: cells.shape[1] - 1]))
        return Table(names, cells[:, 1:], lines, separator, marks)
    if len(cells) == 1:
        raise InputError("holds a header and no rows; check that the data was saved")
    names = tuple(map(str.strip, cells[0]))
    first = int(names[0] in ("", "Unnamed: 0"))
    return Table(names[first:], cells[1:, first:], lines[1:], separator, marks)


def _usual_width(lines: list[str], separator: str) -> int:
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return max(Counter(map(len, rows)).most_common(1) or [(0, 0)])[0]


def _filled(row: list[str]) -> int:
    """The number of cells, without the empty ones at the end."""
    return next(i for i in range(len(row), 0, -1) if row[i - 1].strip())


def _is_summary(rows: list[tuple[int, list[str]]]) -> bool:
    """Whether the last row sums up the others, as in a spreadsheet."""
    word = rows[-1][1][0]
    return word.lower().strip(" :") in _SUMMARIES and sum(row[0] == word for _, row in rows) == 1


def _is_title(row: list[str], width: int) -> bool:
    return _filled(row) < width and number(row[0]) is None


def _rises(row: list[float | None]) -> bool:
    return all(a is not None and b is not None and a < b for a, b in pairwise(row))


def _has_header(cells: Array, line: int) -> bool:
    first, second = ([number(cell) for cell in cells[i]] for i in (0, min(1, len(cells) - 1)))
    if first == list(range(len(first))) and len(first) > 1:
        if len(first) > 8:
            return True
        raise InputError(f"line {line} could be data or pandas' header; give the columns names")
    if len(first) > 8 and _rises(first) and not _rises(second):  # such as wavelengths
        raise InputError(f"line {line} could be data or a header; give the columns names")
    text = [a is None and b is not None for a, b in zip(first, second, strict=True)]
    # One word among numbers is a mistyped value, unless the numbers count the columns.
    counting = [value for value in first if value is not None]
    start = int(len(counting) > 1 and counting[0] == 1)
    return counting == list(range(start, start + len(counting))) and (any(text) or not counting)
