"""Labelled data, split for training. The split is the same for every seed."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from popcheck.model.data import LABEL_NAMES, DataLike, is_table, load_data, positions
from popcheck.model.datatypes import Array, Ints
from popcheck.model.errors import InputError, about, at_most
from popcheck.model.files import npz_bytes
from popcheck.model.network import Column, arrange
from popcheck.model.nn.config import DataSettings
from popcheck.model.settings import known_keys
from popcheck.model.table import Table, read_table

_CATEGORIES = 64  # of one text column; rarer ones count as unseen
_CLASSES = 4096
_NUMBER = re.compile(r"[+-]?\d*[.,]?\d+(e[+-]?\d+)?")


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
    every, files = _labelled(data, "train", settings.shape), {}
    own_test = path is not None and path.is_dir()
    train, validation, held = _cut(len(every.y), 0 if own_test else settings.test, settings)
    test = _labelled(data, "test", every.x.shape[1:]) if own_test else every.rows(held)
    if len(held):
        files["test.npz"] = npz_bytes({"x": test.x, "y": test.y})
    return Dataset(every.rows(train), every.rows(validation), test, _classes(every.y), files)


def _labelled(data: DataLike, split: str, shape: tuple[int, ...]) -> Split:
    found = load_data(data, "train" if split == "train" else "test")
    if found.y is None or len(found.y) != len(found.x) or found.y.min() < 0:
        raise InputError("training needs a label, from 0 up, for each input; add them as y")
    return Split(arrange(found.x, shape or _usual_shape(found.x.shape[1:])), found.y)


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
    if not table.names or not all(table.names):
        raise InputError("needs a header that names every column; add one")
    usual = [name for name in LABEL_NAMES if table.find(name) is not None]
    if not settings.label and len(usual) != 1:
        raise InputError("does not show which column to learn; set label under [data]")
    with about("label and ignore must name its columns"):
        label, *ignored = known_keys(
            dict.fromkeys([settings.label or usual[0], *settings.ignore]), table.names
        )
    train, validation, test = _cut(len(table.rows), settings.test, settings)
    inputs = [_column(table, n, train) for n in table.names if n not in (label, *ignored)]
    if not inputs:
        raise InputError("has no column left to learn from; ignore fewer")
    x, columns = np.stack([values for values, _ in inputs], 1), tuple(c for _, c in inputs)
    if settings.shape:
        if any(column.categories for column in columns):
            raise InputError("has text columns, so it cannot be an image; leave out shape")
        x = arrange(x, settings.shape)
    y, names = _labels(table, table.names.index(label))
    every, text = Split(x, y), io.StringIO()
    csv.writer(text, delimiter=table.separator).writerows([table.names, *table.rows[test].tolist()])
    files = {"test.csv": text.getvalue().encode()} if len(test) else {}
    splits = every.rows(train), every.rows(validation), every.rows(test)
    return Dataset(*splits, _classes(y), files, names, columns, label)


def _column(table: Table, name: str, train: Ints) -> tuple[Array, Column]:
    """A column is text if most of it is: one word among numbers is a mistake, and is named."""
    at = table.find(name)
    assert at is not None
    try:
        values = table.numbers(at)
    except InputError:
        cells = np.strings.lower(table.text(at)).tolist()
        if sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > len(cells) / 2:
            raise
        common = Counter(cells[row] for row in train).most_common(_CATEGORIES)
        categories = [text for text, _ in common]
        return positions(cells, categories), Column(name, tuple(categories))
    if not (fits := np.abs(values) <= np.finfo(np.float32).max).all():
        line = table.lines[fits.argmin()]
        raise InputError(f"line {line}, column {name!r}: is NaN or too large; correct or remove it")
    return values, Column(name)


def _labels(table: Table, at: int) -> tuple[Ints, tuple[str, ...]]:
    """Labels that count from 0 are the classes. Any others are names, in sorted order."""
    cells = np.strings.lower(table.text(at))
    if (empty := cells == "").any():
        raise InputError(
            f"line {table.lines[empty.argmax()]} has no label; add it or remove the row"
        )
    _, first, y = np.unique(cells, return_index=True, return_inverse=True)
    with suppress(InputError):
        numbers = table.numbers(at)
        if np.array_equal(np.unique(numbers), np.arange(len(np.unique(numbers)))):
            return numbers.astype(np.int64), ()
    return y, tuple(table.text(at)[first].tolist())
