"""Which of a table's columns are inputs, which holds the labels, and which only name the rows."""

import re
from contextlib import suppress
from itertools import pairwise
from math import prod

import numpy as np

from popcheck.model.datatypes import Array
from popcheck.model.errors import InputError
from popcheck.model.io.csv_files import Table
from popcheck.model.io.labels import class_count, class_numbers, label_rank
from popcheck.model.io.spelling import plain, positions
from popcheck.model.network import Column, Network

_INDEX = re.compile(r"id|idx|index|unnamed( \d+)+|level 0")
_MAYBE_INDEX = re.compile(
    r"(.* )?(id|ids|uid|uuid)|id .*|(file|image|img)? ?(name|path)|file|image|img"
    r"|(row|sample|record|image|img|frame|case|serial|s|sl|sr)? ?(id|idx|index|no|nr|num|number)"
    r"|row|sample|record|frame|serial|key|#|"
)
_MAYBE_COUNT = re.compile(r".*(id|idx|index| no| nr| num|number|key)|i|n|count(er)?")
_MANY = 12  # rows: fewer could be one example of each class, in order
_NO_LABEL = ("", "nan", "null", "#n/a")


def split_table(table: Table, network: Network | None) -> tuple[Array, Array | None]:
    """The inputs, and the labels as they were written."""
    if network and network.columns:
        x = np.stack([_named_column(table, column) for column in network.columns], axis=1)
        label = _trained_label(table, network)
    else:
        inputs, label = _by_count(table, network)
        if network and table.names:
            _refuse_shuffled([table.names[at] for at in inputs])
        x = table.matrix(inputs)
    if label is None or not any(map(str.strip, table.rows[:, label])):
        return x, None
    if network and network.classes:
        return x, np.array(label_cells(table, label, network.classes), object)
    return x, table.numbers(label)


def label_columns(table: Table) -> list[int]:
    """The columns whose names say most plainly that they hold labels."""
    ranks = _label_ranks(table)
    return [at for at, rank in ranks.items() if rank == max(ranks.values())] if ranks else []


def label_cells(table: Table, at: int, classes: tuple[str, ...] = ()) -> list[str]:
    cells = table.text(at)
    missing = set(_NO_LABEL) - set(map(plain, classes))
    if gaps := {cell for cell in set(cells) if cell.lower() in missing}:
        line = next(line for line, cell in zip(table.lines, cells, strict=True) if cell in gaps)
        raise InputError(f"line {line} has no label; add it or remove the row")
    return cells


def index_columns(table: Table) -> list[int]:
    """The columns that only tell the rows apart. All but the plainest names must prove it."""
    words = [_words(name) for name in table.names]
    columns = [at for at, name in enumerate(words) if not label_rank(name)]
    odd = _outside_series(table, columns)
    return [
        at
        for at in columns
        if _INDEX.fullmatch(words[at])
        or (_MAYBE_INDEX.fullmatch(words[at]) and _is_key(table, at))
        or ((at == odd or _MAYBE_COUNT.fullmatch(words[at])) and _counts_rows(table, at, _MANY))
    ]


def _words(name: str) -> str:
    """`ImageId` and `image_id` are both `image id`."""
    return " ".join(re.findall(r"[^\W_]+|#", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _label_ranks(table: Table) -> dict[int, int]:
    ranks = {at: rank for at, name in enumerate(table.names) if (rank := label_rank(name))}
    names = [name.lower() for name in table.names]
    if ("x", "y") in pairwise(names) and len(names) - len(index_columns(table)) > 2:
        del ranks[names.index("y")]  # a coordinate
    return ranks


def _values(table: Table, at: int) -> Array | None:
    with suppress(InputError):
        return table.numbers(at)
    return None


def _is_key(table: Table, at: int) -> bool:
    """Whether each row has a word or a whole number of its own."""
    values = _values(table, at)
    whole = values is None or np.array_equal(values, values.round())
    return whole and len(set(table.text(at))) == len(table.rows)


def _counts_rows(table: Table, at: int, least: int = 3) -> bool:
    values = _values(table, at)
    return values is not None and len(values) >= least and bool(np.all(np.diff(values) == 1))


def _named_column(table: Table, column: Column) -> Array:
    if (at := table.find(column.name)) is None:
        raise InputError(f"has no column {column.name!r}, which the model takes; check the header")
    return positions(table.text(at), column.categories) if column.categories else table.numbers(at)


def _trained_label(table: Table, network: Network) -> int | None:
    """The column that training learnt, or else a spare one that says it holds the classes."""
    if network.label_column and (own := table.find(network.label_column)) is not None:
        return own
    taken = {table.find(column.name) for column in network.columns}
    spare = [at for at in label_columns(table) if at not in taken]
    with suppress(InputError):
        if len(spare) == 1 and class_numbers(table.text(spare[0]), network).min() >= 0:
            return spare[0]
    return None


def _by_count(table: Table, network: Network | None) -> tuple[list[int], int | None]:
    """For a model that knows only how many inputs it takes."""
    labels, aside = label_columns(table), {*_label_ranks(table), *index_columns(table)}
    if network and network.label_column and (own := table.find(network.label_column)) is not None:
        labels, aside = [own], {own, *aside}
    inputs = [at for at in range(table.rows.shape[1]) if at not in aside]
    wanted = prod(network.input_shape) if network else max(len(inputs), 1)
    point = sorted(inputs + labels)
    if labels and wanted == 2 and [table.names[at].lower() for at in point] == ["x", "y"]:
        return point, None
    outranked = [at for at in _label_ranks(table) if at not in labels]
    if len(inputs + outranked) == wanted:
        inputs = sorted(inputs + outranked)
    if len(inputs) < wanted and aside:
        others = " and ".join(repr(table.names[at]) for at in sorted(aside))
        raise InputError(
            f"has {len(inputs)} columns besides {others}, but the model takes {wanted} inputs; "
            "add what is missing, or rename a column that is an input"
        )
    if len(labels) > 1:
        both = " and ".join(repr(table.names[at]) for at in labels)
        raise InputError(f"both {both} could hold the labels; remove or rename all but one")
    label = labels[0] if labels else None
    if network and len(inputs) == wanted + 1:
        spare, is_label = _spare_column(table, inputs, network, label is None)
        return [at for at in inputs if at != spare], spare if is_label else label
    if network and len(inputs) == wanted > 3 and label is None:
        odd = _outside_series(table, inputs)
        if (
            odd in (inputs[0], inputs[-1])
            and odd is not None
            and _could_be_classes(table, odd, network)
        ):
            raise InputError(
                f"has {wanted - 1} numbered columns and {table.names[odd]!r}, which could hold the "
                f"labels, but the model takes {wanted} inputs; add what is missing, or if that "
                "column is an input, name it like the others"
            )
    if network and len(inputs) != wanted and (table.names or len(inputs) > 1):
        raise InputError(
            f"has {len(inputs)} columns of inputs, but the model takes {wanted}; check that the "
            "data belongs to this model, and name any other columns label or id"
        )
    return inputs, label


def _refuse_shuffled(names: list[str]) -> None:
    """Sorted as text, pixel10 comes before pixel2. The model could have learnt either order."""
    parts = [re.split(r"(\d{1,9})", name.lower()) for name in names]
    if len(parts[0]) != 3 or any(each[::2] != parts[0][::2] for each in parts):
        return
    numbers = [int(each[1]) for each in parts]
    run = list(range(min(numbers), min(numbers) + len(numbers)))
    if numbers != run == sorted(numbers):
        at = next(at for at in range(1, len(names)) if numbers[at] < numbers[at - 1])
        raise InputError(
            f"has {names[at - 1]!r} before {names[at]!r}, but this model takes its inputs by "
            "position; put the columns in order, or rename them if this is the model's order"
        )


def _spare_column(
    table: Table, inputs: list[int], network: Network, may_be_label: bool
) -> tuple[int, bool]:
    """Which of `inputs` is one too many, and whether it holds labels. In doubt, refuse."""
    odd = _outside_series(table, inputs)
    ends = [inputs[0], inputs[-1]] if odd is None else [odd]
    likely = [at for at in ends if may_be_label and _could_be_classes(table, at, network)]
    if odd is not None and not likely and (not may_be_label or _is_key(table, odd)):
        return odd, False
    if len(likely) == 1 and not any(_counts_rows(table, at) for at in ends):
        rivals = [at for at in ends if at not in likely]
        if not rivals or _stands_out(table, likely[0], rivals[0], inputs[1:-1], network):
            return likely[0], True
    raise InputError(
        "has one column more than the model has inputs, and it is unclear which holds the labels, "
        "if any does; add a header that names that column label or id, or remove it"
    )


def _outside_series(table: Table, inputs: list[int]) -> int | None:
    """The one column whose name is not like the others', such as pixel0, pixel1 and so on."""
    stems: dict[str, list[int]] = {}
    for at in inputs if table.names else ():
        stems.setdefault(re.sub(r"\d+", "0", table.names[at].lower()), []).append(at)
    groups = sorted(stems.values(), key=len)
    return groups[0][0] if len(groups) == 2 and len(groups[0]) == 1 < len(groups[1]) else None


def _could_be_classes(table: Table, at: int, network: Network) -> bool:
    if network.classes and (positions(table.text(at), network.classes) >= 0).all():
        return True
    values, count = _values(table, at), class_count(network) or 2
    return values is not None and bool(np.isin(values, range(count)).all())


def _stands_out(table: Table, label: int, rival: int, middle: list[int], network: Network) -> bool:
    """Whether `label` is more than an input that happens to be small, such as a corner pixel."""
    values, others = _values(table, label), table.numbers(rival)
    if values is None or not middle:
        return True
    rest = table.matrix(middle)
    lo, hi = rest.min(), rest.max()
    if values.min() < lo or values.max() > hi:
        return True
    # The rival may be an id, or labels that are spelt in another way.
    few = len(np.unique(others)) <= (class_count(network) or 2)
    marks_rows = np.array_equal(others, others.round()) and (few or _is_key(table, rival))
    return bool(np.ptp(values) and not (marks_rows and (others.min() < lo or others.max() > hi)))
