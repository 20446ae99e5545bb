"""From labels as they were written to the numbers of a network's classes, or to targets."""

import difflib
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from popcheck.model.datatypes import Array, DataType, Ints
from popcheck.model.errors import InputError
from popcheck.model.io.spelling import number, plain, positions
from popcheck.model.layers.argmax import Argmax
from popcheck.model.network import Network, arrange

TEXT_KINDS = "SUTO"  # of NumPy's types
_PLAIN_NAMES = ("label", "labels", "y", "target", "class")
_OTHER_NAMES = re.compile(
    r"(true|actual)?(label|target|class)(e?s)?(id|idx|index|name|no)?"
    r"|y(s|true|test|train)|(ground)?truth|gt|digit"
)


def label_rank(name: str) -> int:
    """2 for the usual names of labels, 1 for names that suggest them, and otherwise 0."""
    word = re.sub(r"[\W_]", "", name.lower())
    return 2 if word in _PLAIN_NAMES else int(bool(_OTHER_NAMES.fullmatch(word)))


def class_count(network: Network) -> int | None:
    """How many labels the network can give, if it looks like a classifier."""
    last = network.layers[-1]
    if network.classes:
        return len(network.classes)
    if isinstance(last, Argmax):
        return last.in_len
    if network.label_rule == "above":
        return 2
    scores = network.decode(np.zeros((0, network.out_size), np.int64))[0].shape[1]
    return scores if scores > 1 else None


def name_classes(cells: Sequence[str]) -> tuple[Ints, tuple[str, ...]]:
    """Each label's class, and the classes' sorted names. Labels that count from 0 need none."""
    spellings = {plain(cell): cell for cell in reversed(dict.fromkeys(cells))}
    values = {name: value for name in spellings if (value := number(name)) is not None}
    if len(values) == len(spellings):
        names = tuple(sorted(values, key=values.__getitem__))
    else:
        names = tuple(spellings[name] for name in sorted(spellings))
    return positions(cells, names), () if names == tuple(map(str, range(len(names)))) else names


def class_numbers(labels: ArrayLike, network: Network | None) -> Ints:
    """The class of each label, which may be a name, a number or a one-hot row.

    A label that is none of the network's is refused where it could be another spelling of one.
    That leaves data with more classes than the network, whose other labels count as wrong.
    """
    given = np.asarray(labels)
    if _is_one_hot(given):
        return np.asarray(given.argmax(axis=1))
    if given.dtype.kind not in "biuf" + TEXT_KINDS:
        raise InputError(f"labels must be numbers or text, got {given.dtype}")
    is_text, names = given.dtype.kind in TEXT_KINDS, network.classes if network else ()
    if not (is_text or names):
        given = _whole(given)  # here, so that a message says where
    kinds, which = np.unique(given.astype(str) if is_text else given, return_inverse=True)
    spelt = [str(kind).strip() for kind in kinds.tolist()]
    by_name = positions(spelt, names)
    if network and names and _are_names(spelt, by_name, is_text, network):
        classes = by_name
    else:
        classes = _whole(_numbers(spelt))
        if np.all(np.abs(classes) == 1):  # two classes are often written -1 and +1
            classes = np.maximum(classes, 0)
    if network and (count := class_count(network)):
        strange = [s for s, at in zip(spelt, classes, strict=True) if not 0 <= at < count]
        _refuse_misspelt(strange, {plain(each) for each in spelt}, names, count)
    return classes[which.reshape(-1)]


def as_targets(labels: ArrayLike, network: Network) -> Array | None:
    """Frames x values, if these are what the output should be, and not the numbers of classes."""
    given = np.asarray(labels)
    if network.classes or network.label_rule == "value" or not given.ndim or _is_one_hot(given):
        return None
    if given.dtype.kind in TEXT_KINDS:
        values = [number(str(cell).strip()) for cell in given.ravel().tolist()]
        given = np.array(values, object if None in values else float).reshape(given.shape)
    size = network.output(network.decode(np.zeros((0, network.out_size), np.int64))[0]).shape[1]
    if (
        given.dtype.kind not in "biuf"
        or not given.size
        or any("top" in s.op for s in network.ending)
    ):
        return None
    if given[0].size != size:
        if given.dtype.kind == "f" and np.any(given % 1 > 0):
            raise InputError(
                f"labels must be whole numbers, and targets must have {size} values in a frame as "
                f"the model's output does, not {given[0].size}"
            )
        return None
    if size == 1 and not np.any(given % 1) and len(np.unique(given)) <= 2:
        return None  # two classes, however they are numbered
    if not np.all(np.isfinite(given)):
        raise InputError("the targets hold NaN or infinity; correct or remove those frames")
    if network.out_shape:
        try:
            given = arrange(given, network.out_shape)
        except InputError:
            raise InputError(
                f"the targets have shape {given.shape}, but the model gives frames of shape "
                f"{network.out_shape}; save them in that shape"
            ) from None
    return given.reshape(len(given), size)


def could_be_labels(array: Array) -> bool:
    """Whether each row is one word, one whole number or one-hot."""
    if array.size != len(array) or array.dtype.kind != "f":
        return array.size == len(array) or _is_one_hot(array)
    return np.array_equal(array, array.round())


def _is_one_hot(y: Array) -> bool:
    rows = y.dtype.kind in "biuf" and y.ndim == 2 and y.shape[1] > 1
    return bool(rows and np.all((y == 0) | (y == 1)) and np.all(y.sum(axis=1) == 1))


def _whole(labels: ArrayLike) -> Ints:
    return DataType(-1, 2**31 - 1).check(labels, "labels").astype(np.int64)


def _numbers(spelt: list[str]) -> list[float]:
    values = [number(each) for each in spelt]
    if None in values:
        raise InputError(
            f"has the label {spelt[values.index(None)]!r}, but no model here names its classes; "
            "give each label as a number from 0"
        )
    return [value for value in values if value is not None]


def _are_names(spelt: list[str], by_name: Ints, is_text: bool, network: Network) -> bool:
    """Whether the labels name the classes, rather than count them from 0."""
    values, named = [number(each) for each in spelt], by_name >= 0
    if is_text:
        return bool(named.any() or None in values or network.label_column)
    # `load_data` gives -1 for a label that is no class, and its result may be passed back in.
    lowest = 0 if "-1" in map(plain, network.classes) else -1
    if not set(values) <= set(range(lowest, len(network.classes))):
        return bool(named.any())
    if named.all() and by_name.tolist() != values:
        raise InputError(
            f"the labels {_some(spelt)} could name the model's classes ({_some(network.classes)}) "
            "or count them from 0; give the names as text, or give one-hot rows"
        )
    return False


def _refuse_misspelt(strange: list[str], kinds: set[str], names: Sequence[str], count: int) -> None:
    if not strange:
        return
    classes = _some(names) if names else f"0 to {count - 1}"
    problem = f"the label {strange[0]} is not one of the model's classes ({classes})"
    if len(kinds) <= count:
        from_one = not names and kinds <= set(map(str, range(1, count + 1)))
        way_out = "if the labels count from 1, subtract 1" if from_one else "write them as it does"
        raise InputError(f"{problem}; {way_out}, or leave the labels out")
    words = {plain(name): name for name in names if number(name) is None}
    for label in strange[: 4 * count]:  # enough to find a slip, and quick if the column is no label
        if close := difflib.get_close_matches(plain(label), words, 1, 0.8):
            raise InputError(
                f"the label {label} is not one of the model's classes; "
                f"write {words[close[0]]}, or remove its rows"
            )


def _some(names: Sequence[str]) -> str:
    return ", ".join(names if len(names) <= 10 else [*names[:9], "...", names[-1]])
