"""Data sets: `.npz`, `.npy`, CSV, and folders of MNIST-style idx files."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from math import prod
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from popcheck.model.datatypes import Array, DataType, Ints
from popcheck.model.errors import InputError, about
from popcheck.model.files import read_npy, read_npz, reading
from popcheck.model.network import Column, Network, arrange
from popcheck.model.table import Table, read_bytes, read_table

DataLike = Path | str | ArrayLike | tuple[ArrayLike, ArrayLike | None]
Split = Literal["test", "train"]
LABEL_NAMES = ("label", "labels", "y", "target", "class")
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


@dataclass(frozen=True, eq=False)
class Data:
    x: Array
    y: Ints | None = None

    def scaled(self, scale: str | float | None) -> "Data":
        """Multiply by a number or a ratio. "1/255" divides, which rounds as `x / 255` does."""
        if scale is None:
            return self
        try:
            ratio = Fraction(scale) if "/" in str(scale) else None
            factor = float(ratio.numerator if ratio else scale)
        except (ValueError, ZeroDivisionError, OverflowError):
            factor = 0.0
        if not 0 < abs(factor) < np.inf:
            raise InputError(f"--input-scale {scale}: give a number or a ratio, such as 1/255")
        x = np.multiply(self.x, factor, dtype=np.float64)
        return replace(self, x=np.divide(x, ratio.denominator, out=x) if ratio else x)

    def fitted(self, network: Network, limit: int | None = None) -> "Data":
        """The first `limit` frames, each in the shape of the network's input."""
        x = arrange(self.x, network.input_shape)
        if self.y is not None and len(self.y) != len(x):
            raise InputError(f"has {len(x)} inputs but {len(self.y)} labels; give one for each")
        return Data(x[:limit], None if self.y is None else self.y[:limit])


def load_data(data: DataLike, split: Split = "test", network: Network | None = None) -> Data:
    """Load a file or folder, or check an array or an `(x, y)` pair.

    `split` matters for idx folders, and `network` for telling a table's labels from its inputs.
    """
    if not isinstance(data, str | Path):
        return _checked(*data) if isinstance(data, tuple) else _checked(data, None)
    path = Path(data)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder; check the path")
    if is_table(path):
        return open_table(path)(network)
    if path.is_dir():
        x, y = _read_idx_folder(path, split)
    elif path.suffix.lower() == ".npz":
        arrays = {name.lower(): array for name, array in read_npz(path).items()}
        if "x" not in arrays and len(arrays) != 1:
            raise InputError(f"{path}: holds {list(arrays)}; name the inputs x and any labels y")
        x, y = arrays.get("x", next(iter(arrays.values()))), arrays.get("y")
    elif path.suffix.lower() == ".npy":
        x, y = read_npy(path), None
    else:
        raise InputError(f"{path}: give an .npz, an .npy, a .csv or a folder of idx files")
    with about(path):
        return _checked(x, y)


def open_table(path: Path) -> Callable[[Network | None], Data]:
    """Read a table once, for any network to take its inputs and labels from."""
    table = read_table(path)

    def split(network: Network | None) -> Data:
        with about(path):
            return _checked(*_split_table(table, network))

    return split


def is_table(path: Path) -> bool:
    return path.is_file() and bool(re.search(r"\.(csv|tsv|txt)(\.gz|\.xz)?$", path.name.lower()))


def data_warnings(network: Network, data: Data) -> list[str]:
    """Whatever casts doubt on an accuracy that is measured on `data`."""
    return [warning for warning in [range_warning(network, data.x)] if warning]


def range_warning(network: Network, x: Array) -> str | None:
    """Say so if `x` plainly misses the span that the network's input was made for."""
    if network.input_range is None:
        return None
    (lo, hi), least, most = network.input_range, float(x.min()), float(x.max())
    if (hi - lo) / 32 <= most - least <= (hi - lo) * 32 and least <= hi and most >= lo:
        return None
    return (
        f"the data runs from {least:g} to {most:g}, but the model's input is made for {lo:g} to "
        f"{hi:g}, which can ruin accuracy; check --input-scale"
    )


def _checked(inputs: ArrayLike, labels: ArrayLike | None) -> Data:
    x = np.asarray(inputs)
    if x.dtype.kind not in "biuf":
        raise InputError(f"the inputs must be numbers, got {x.dtype}")
    if not x.size or not x.ndim:
        raise InputError(f"the data is empty (shape {x.shape}); give at least one frame")
    if x.dtype.kind == "f" and not np.isfinite([x.min(), x.max()]).all():
        frame = np.argwhere(~np.isfinite(x))[0][0]
        raise InputError(f"frame {frame} holds NaN or infinity; correct or remove it")
    x = x.view(np.uint8) if x.dtype == bool else x
    if labels is None:
        return Data(x)
    y = DataType(-1, 2**31 - 1).check(labels, "labels").astype(np.int64)
    if y.ndim == 2 and y.shape[1] > 1 and np.all(y >= 0) and np.all(y.sum(axis=1) == 1):
        y = y.argmax(axis=1)  # one-hot
    # Two classes are often written -1 and +1.
    return Data(x, (np.maximum(y, 0) if np.all(np.abs(y) == 1) else y).reshape(-1))


def _read_idx_folder(folder: Path, split: Split) -> tuple[Array, Array | None]:
    def read(kind: str) -> Array | None:
        pattern = rf"{'(t10k|test)' if split == 'test' else split}.{kind}.idx\d.ubyte(\.gz)?$"
        files = [p for p in sorted(folder.iterdir()) if re.search(pattern, p.name.lower())]
        if len({file.name.removesuffix(".gz") for file in files}) > 1:
            raise InputError(f"{folder}: holds several sets of {split} {kind}; keep one in it")
        return _read_idx(files[0]) if files else None

    if (images := read("images")) is None:
        example = f"{'t10k' if split == 'test' else split}-images-idx3-ubyte"
        raise InputError(f"{folder}: holds no file like {example}; give the folder that does")
    return images, read("labels")


def _read_idx(path: Path) -> Array:
    with reading(path, "an idx file"):
        content = read_bytes(path)
        if len(content) < 4 or content[:2] != b"\0\0" or content[2] not in _IDX_TYPES:
            raise ValueError("its first bytes are not an idx header")
        shape = np.frombuffer(content, ">u4", content[3], offset=4)
        return np.frombuffer(content, _IDX_TYPES[content[2]], offset=4 + shape.nbytes).reshape(
            shape
        )


def _split_table(table: Table, network: Network | None) -> tuple[Array, Array | None]:
    names = (network.label_column,) if network and network.label_column else LABEL_NAMES
    found = [at for name in names if (at := table.find(name)) is not None]
    inputs = [Column("")] * table.rows.shape[1]
    if network and network.columns:
        x = np.stack([_named_column(table, column) for column in network.columns], axis=1)
    else:
        spare = len(inputs) - prod(network.input_shape) if network else min(len(found), 1)
        if spare == 1 and len(found) != 1:
            found = [_guess_label(table, network)]
        found = found if spare else []
        x = np.stack([table.numbers(i) for i in range(len(inputs)) if i not in found], axis=1)
    if not found:
        return x, None
    classes = [name.lower() for name in network.classes] if network else []
    cells = np.strings.lower(table.text(found[0]))
    if classes and np.isin(cells, np.array(classes, cells.dtype)).any():
        return x, positions(cells, classes)
    return x, table.numbers(found[0])


def _named_column(table: Table, column: Column) -> Array:
    if (at := table.find(column.name)) is None:
        raise InputError(f"has no column {column.name!r}, which the model takes; check the header")
    if not column.categories:
        return table.numbers(at)
    return positions(np.strings.lower(table.text(at)), [c.lower() for c in column.categories])


def positions(cells: Iterable[str], names: list[str]) -> Array:
    """Where each cell stands in `names`, or -1."""
    position = {name: at for at, name in enumerate(names)}
    return np.array([position.get(cell, -1) for cell in cells])


def _guess_label(table: Table, network: Network | None) -> int:
    """The first or the last column, if only one of them could hold this network's classes."""
    classes = max(network.sizes[-1], 2) if network else 0
    ends = {at: table.numbers(at) for at in (0, table.rows.shape[1] - 1)}
    likely = [at for at, values in ends.items() if np.isin(values, range(classes)).all()]
    if len(likely) != 1:
        raise InputError(
            "has one column more than the model has inputs, and it is unclear which holds the "
            "labels; add a header in which that column alone is named label"
        )
    return likely[0]
