"""Data sets: `.npz`, `.npy`, CSV, and folders of MNIST-style idx files."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Literal
from zipfile import ZipFile

import numpy as np
from numpy.typing import ArrayLike

from popcheck.model.datatypes import Array, Ints
from popcheck.model.errors import InputError, about
from popcheck.model.io.columns import split_table
from popcheck.model.io.csv_files import Table, read_bytes, read_table
from popcheck.model.io.files import read_npy, read_npz, reading
from popcheck.model.io.labels import (
    as_targets,
    class_count,
    class_numbers,
    could_be_labels,
    label_rank,
)
from popcheck.model.network import Network, arrange

DataLike = Path | str | ArrayLike | tuple[ArrayLike, ArrayLike | None]
Split = Literal["test", "train"]
_INPUT_NAMES = ("x", "xs", "input", "inputs", "image", "images", "imgs", "data", "features")
_NPZ_LABELS = {"y": 2, "label": 1, "labels": 1}  # which name prevails
_NOT_LABELS = ("id", "ids", "idx", "index", "indices", "names", "files", "filenames", "paths")
_SAMPLE = 64  # frames
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


@dataclass(frozen=True, eq=False)
class Data:
    x: Array
    y: Ints | None = None
    targets: Array | None = None  # in place of labels: what the model's output should be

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
        if self.targets is None:
            return Data(x[:limit], None if self.y is None else self.y[:limit])
        if len(self.targets) != len(x):
            raise InputError(
                f"has {len(x)} inputs but {len(self.targets)} targets; give one for each"
            )
        return Data(x[:limit], None, self.targets[:limit])


def load_data(data: DataLike, split: Split = "test", network: Network | None = None) -> Data:
    """Load a file or folder, or check an array or an `(x, y)` pair.

    `split` matters for idx folders and an `.npz` that holds both. `network` tells a table's labels
    from its inputs, and gives the labels their classes.
    """
    x, labels = open_data(data, split)(network)
    return with_labels(Data(x), labels, network, data)


def open_data(
    data: DataLike, split: Split = "test"
) -> Callable[[Network | None], tuple[Array, ArrayLike | None]]:
    """Read data once, for any network to take its inputs from. Labels stay as they were written."""
    x: ArrayLike
    labels: ArrayLike | None
    if not isinstance(data, str | Path):
        x, labels = data if isinstance(data, tuple) else (data, None)
    elif not (path := Path(data)).exists():
        raise InputError(f"{path}: no such file or folder; check the path")
    elif is_table(path):
        return partial(_from_table, path, read_table(path))
    elif path.is_dir():
        x, labels = _read_idx_folder(path, split)
    elif path.suffix.lower() == ".npz":
        x, labels = _read_npz(path, split)
    elif path.suffix.lower() == ".npy":
        x, labels = read_npy(path), None
    else:
        raise InputError(f"{path}: give an .npz, an .npy, a .csv or a folder of idx files")
    with _about(data):
        checked = _checked(x)
    return lambda _: (checked, labels)


def with_labels(
    data: Data, labels: ArrayLike | None, network: Network | None, origin: DataLike
) -> Data:
    with _about(origin):
        if labels is not None and network and (targets := as_targets(labels, network)) is not None:
            return replace(data, targets=targets)
        return data if labels is None else replace(data, y=class_numbers(labels, network))


def has_test_split(data: DataLike) -> bool:
    """Whether data that has been read already holds inputs for training and others for a test."""
    if not isinstance(data, str | Path) or Path(data).suffix.lower() != ".npz":
        return isinstance(data, str | Path) and Path(data).is_dir()
    with ZipFile(data) as archive:
        found = [_part_and_role(name.removesuffix(".npy")) for name in archive.namelist()]
    return {"train", "test"} <= {part for part, role in found if role in _INPUT_NAMES}


def _about(data: DataLike) -> AbstractContextManager[None]:
    return about(data) if isinstance(data, str | Path) else nullcontext()


def _from_table(path: Path, table: Table, network: Network | None) -> tuple[Array, Array | None]:
    with about(path):
        x, labels = split_table(table, network)
        return _checked(x), labels


def is_table(path: Path) -> bool:
    return path.is_file() and bool(re.search(r"\.(csv|tsv|txt)(\.gz|\.xz)?$", path.name.lower()))


def data_warnings(network: Network, data: Data) -> list[str]:
    """Whatever casts doubt on an accuracy that is measured on `data`."""
    found = [range_warning(network, data.x), _label_warning(network, data)]
    return [warning for warning in found if warning]


def _label_warning(network: Network, data: Data) -> str | None:
    if data.y is None or not (count := class_count(network)):
        return None
    if strange := int(np.sum((data.y < 0) | (data.y >= count))):
        return (
            f"{strange:,} of {len(data.y):,} labels are none of the model's {count} classes, and "
            "count as wrong; check that the data belongs to this model"
        )
    # Labels that count from 1 are refused, unless the last class is missing from the data.
    if data.y.min() > 0 and np.ptp(truth := data.y[:_SAMPLE]):
        gaps = truth - network.predict(data.x[:_SAMPLE])[1]
        if np.mean(gaps == 1) > 0.7:
            return "most labels are one more than the model's; if they count from 1, subtract 1"
    return None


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


def _checked(inputs: ArrayLike) -> Array:
    x = np.asarray(inputs)
    if x.dtype.kind not in "biuf":
        raise InputError(f"the inputs must be numbers, got {x.dtype}")
    if not x.size or not x.ndim:
        raise InputError(f"the data is empty (shape {x.shape}); give at least one frame")
    if x.dtype.kind == "f" and not np.isfinite([x.min(), x.max()]).all():
        frame = np.argwhere(~np.isfinite(x))[0][0]
        raise InputError(f"frame {frame} holds NaN or infinity; correct or remove it")
    return x.view(np.uint8) if x.dtype == bool else x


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


def _read_npz(path: Path, split: Split) -> tuple[Array, Array | None]:
    arrays = read_npz(path)
    parts = {name: _part_and_role(name) for name in arrays}
    # Arrays of the split that is asked for come first, then those of none, then any others.
    order = [split, "", "val" if split == "test" else split, *(part for part, _ in parts.values())]
    inputs = [name for name in arrays if parts[name][1] in _INPUT_NAMES or len(arrays) == 1]
    part = min((parts[name][0] for name in inputs), key=order.index, default="")
    roles = {name: role for name, (its, role) in parts.items() if its == part}
    inputs = [n for n in roles if roles[n] == "x"] or [n for n in roles if n in inputs]
    if len(inputs) != 1:
        raise InputError(f"{path}: holds {list(arrays)}; name the inputs x and any labels y")
    x = arrays[inputs[0]]
    if part and not any(map(label_rank, roles.values())):
        roles |= {name: role for name, (its, role) in parts.items() if not its}
    del roles[inputs[0]]
    # An array such as `classes` may list the classes, rather than give one for each input.
    each = [name for name in arrays if name != inputs[0] and x.shape[:1] == arrays[name].shape[:1]]
    named = [n for n, role in roles.items() if label_rank(role)]
    named = [n for n in named if n in each or not re.search("classes|name", roles[n])]
    best = max((_NPZ_LABELS.get(roles[name], 0) for name in named), default=0)
    named = [name for name in named if _NPZ_LABELS.get(roles[name], 0) == best]
    if len(named) == 1:
        return x, arrays[named[0]]
    unread = [n for n in each if parts[n][1] not in _NOT_LABELS and (n in roles or not part)]
    if doubtful := named or [name for name in unread if could_be_labels(arrays[name])]:
        raise InputError(
            f"{path}: {' or '.join(map(repr, doubtful))} could hold the labels; name the labels y, "
            "or save the inputs alone"
        )
    return x, None


def _part_and_role(name: str) -> tuple[str, str]:
    """`X_test` and `testX` are both ("test", "x")."""
    word = re.sub(r"[\W_]", "", name.lower())
    part = re.search("train|test|val", word)
    return part[0] if part else "", re.sub("(train|test)(ing)?|val(id(ation)?)?", "", word)
