"""Labelled data, split for training. The split is the same for every seed."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from popcheck.model.datatypes import Array, Ints
from popcheck.model.errors import InputError, about, at_most
from popcheck.model.io.columns import index_columns, label_cells, label_columns
from popcheck.model.io.csv_files import Table, read_table
from popcheck.model.io.data import DataLike, has_test_split, is_table, open_data
from popcheck.model.io.files import npz_bytes
from popcheck.model.io.labels import TEXT_KINDS, class_numbers, name_classes
from popcheck.model.io.settings import known_keys
from popcheck.model.io.spelling import number, plain, positions
from popcheck.model.network import Column, arrange
from popcheck.model.nn.config import DataSettings

_CATEGORIES = 64  # of one text column; rarer ones count as unseen
_CLASSES = 4096
_STEPS = 8  # the most values of a column such as 1st, 2nd, 3rd
_MISSING = ("", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none")
_AMOUNT = re.compile(
    r"[+-]?(?P<sign>[$€£¥(]|(?:USD|EUR|GBP|CHF) )? ?[+-]?\d[\d\s.,']*(?P<unit>[^\d\s.,']{1,8})?"
)


@dataclass(frozen=True, eq=False)
class Split:
    x: Array
    y: Ints

    def rows(self, at: Ints) -> "Split":
        return Split(self.x[at], self.y[at])


@dataclass(frozen=True, eq=False)
class Dataset:
    train: Split
    validation: Split
    test: Split
    classes: int
    files: dict[str, bytes]  # the test split, where the data did not bring its own
    class_names: tuple[str, ...] = ()
    columns: tuple[Column, ...] = ()
    label_column: str = ""
    id_columns: tuple[str, ...] = ()  # left out without being asked

    @property
    def categories(self) -> list[int]:
        return [len(column.categories) for column in self.columns]


def load_dataset(data: DataLike, settings: DataSettings) -> Dataset:
    """Read a CSV, an `.npz`, an idx folder or an `(x, y)` pair."""
    path = Path(data) if isinstance(data, str | Path) else None
    if path and is_table(path):
        table = read_table(path)
        with about(path):
            return _from_table(table, settings)
    if settings.label or settings.ignore:
        raise InputError("label and ignore name the columns of a CSV, but the data is not one")
    x, labels = open_data(data, "train")(None)
    own_test, names, files = has_test_split(data), tuple[str, ...](), {}
    with about(path or "the data"):
        if labels is not None and np.asarray(labels).dtype.kind in TEXT_KINDS:
            labels, names = name_classes(np.asarray(labels).astype(str).ravel().tolist())
        every = _labelled(x, labels, settings.shape)
        train, validation, held = _cut(len(every.y), 0 if own_test else settings.test, settings)
        classes, test = _classes(every.y), every.rows(held)
    if own_test:
        x, labels = open_data(data, "test")(None)
        with about(path):
            if names and labels is not None:
                labels = positions(np.asarray(labels).astype(str).ravel().tolist(), names)
            test = _labelled(x, labels, every.x.shape[1:])
    if len(held):
        files["test.npz"] = npz_bytes(
            {"x": test.x, "y": np.array(names)[test.y] if names else test.y}
        )
    return Dataset(every.rows(train), every.rows(validation), test, classes, files, names)


def _labelled(x: Array, labels: ArrayLike | None, shape: tuple[int, ...]) -> Split:
    y = None if labels is None else class_numbers(labels, None)
    if y is None or len(y) != len(x) or y.min() < 0:
        raise InputError("training needs a label, from 0 up, for each input; add them as y")
    return Split(arrange(x, shape or _usual_shape(x.shape[1:])), y)


def _usual_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Images have their channels first."""
    if len(shape) == 2:
        return (1, *shape)
    if len(shape) == 3 and shape[2] < min(shape[:2]):
        return (shape[2], *shape[:2])
    return shape or (1,)


def _cut(rows: int, test: float, settings: DataSettings) -> tuple[Ints, Ints, Ints]:
    """The rows for training, validation and test, each in the file's order."""
    order = np.random.default_rng(0).permutation(rows)
    held, rest = np.split(order, [round(rows * test)])
    validation, train = np.split(rest, [round(len(rest) * settings.validation)])
    if len(train) < 2:
        raise InputError(f"{len(train)} of {rows} inputs are left to train on; give more data")
    return np.sort(train), np.sort(validation), np.sort(held)


def _classes(y: Ints) -> int:
    if y.min() == y.max():
        raise InputError("every input has the same label; give at least two classes")
    at_most(int(y.max()) + 1, _CLASSES, "classes", "check that the labels are classes")
    return int(y.max()) + 1


def _from_table(table: Table, settings: DataSettings) -> Dataset:
    indexes = {table.names[at] for at in index_columns(table)}
    if not table.names or "" in set(table.names) - indexes:
        raise InputError("needs a header that names every column; add one")
    usual = [table.names[at] for at in label_columns(table)]
    if not settings.label and len(usual) != 1:
        raise InputError("does not show which column to learn; set label under [data]")
    with about("label and ignore must name its columns"):
        label, *ignored = known_keys(
            dict.fromkeys([settings.label or usual[0], *settings.ignore]), table.names
        )
    table.find(label)  # refuses two of that name
    train, validation, test = _cut(len(table.rows), settings.test, settings)
    aside = {label, *ignored, *indexes}
    inputs = [_column(table, name, train) for name in table.names if name not in aside]
    if not inputs:
        raise InputError("has no column left to learn from; ignore fewer")
    x, columns = np.stack([values for values, _ in inputs], 1), tuple(c for _, c in inputs)
    if settings.shape:
        if any(column.categories for column in columns):
            raise InputError("has text columns, so it cannot be an image; leave out shape")
        x = arrange(x, settings.shape)
    y, names = name_classes(label_cells(table, table.names.index(label)))
    every, text = Split(x, y), io.StringIO()
    csv.writer(text, delimiter=table.separator).writerows([table.names, *table.rows[test].tolist()])
    files = {"test.csv": text.getvalue().encode()} if len(test) else {}
    splits = every.rows(train), every.rows(validation), every.rows(test)
    ids = tuple(sorted(indexes - {label, *ignored}))
    return Dataset(*splits, _classes(y), files, names, columns, label, ids)


def _column(table: Table, name: str, train: Ints) -> tuple[Array, Column]:
    """A column is text if most of it is: one word among numbers is a mistake, and is named."""
    at = table.find(name)
    assert at is not None
    try:
        values = table.numbers(at)
    except InputError:
        cells = table.text(at)
        counts = Counter(cells)
        filled = {cell: count for cell, count in counts.items() if cell.lower() not in _MISSING}
        if (
            sum(n for cell, n in filled.items() if number(cell) is not None)
            > sum(filled.values()) / 2
        ):
            raise
        if cell := _with_unit(filled):
            raise InputError(
                f"{table.place(at, cell)} is a number with a unit; remove the unit from the "
                "column's cells, or add the column to ignore under [data]"
            ) from None
        names = {cell: plain(cell) for cell in counts}
        common = Counter(names[cells[row]] for row in train.tolist()).most_common(_CATEGORIES)
        categories = tuple(text for text, _ in common)
        return positions(cells, categories), Column(name, categories)
    if not (fits := np.abs(values) <= np.finfo(np.float32).max).all():
        line = table.lines[fits.argmin()]
        raise InputError(f"line {line}, column {name!r}: is NaN or too large; correct or remove it")
    return values, Column(name)


def _with_unit(counts: dict[str, int]) -> str | None:
    """A cell such as $5 or 1.5 kg, if the column is made of those. 36 and 60 months are text."""
    found = {cell: match for cell in counts if (match := _AMOUNT.fullmatch(cell))}
    amounts = [cell for cell, match in found.items() if match["sign"] or match["unit"]]
    if not amounts or sum(counts[cell] for cell in found) <= sum(counts.values()) / 2:
        return None
    few_words = len(found) <= _STEPS and all(re.fullmatch(r"\d+ ?\w*", cell) for cell in found)
    return None if few_words else amounts[0]
