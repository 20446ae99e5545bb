"""Numbers and names, however people spell them."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from popcheck.model.datatypes import Ints

OTHER_MARK = {".": ",", ",": "."}
_TRUTH = {"true": 1.0, "false": 0.0}
_GROUPED = re.compile(r"([+-]?[1-9]\d{0,2}([\s'\u2019.,])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d*))?")
_DOUBTFUL = re.compile(r"\s*[+\u2212-]?[1-9]\d{0,2}[.,]\d{3}\s*")


def number(text: str) -> float | None:
    """A lone point or comma is the decimal mark. See `is_doubtful` for when it might not be.

    >>> [number(text) for text in ("7,75", "1 608", "1.608,5", "1,608.5", "TRUE", "1 6")]
    [7.75, 1608.0, 1608.5, 1608.5, 1.0, None]
    """
    text = text.replace("\u2212", "-")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        if found := _GROUPED.fullmatch(text.strip()):
            return float(f"{found[1].replace(found[2], '')}.{found[3] or 0}")
        return _TRUTH.get(text.strip().lower())


def is_doubtful(text: str) -> bool:
    """Whether its mark could set off decimals or thousands, as in 2.856."""
    return bool(_DOUBTFUL.fullmatch(text))


def decimal_mark(text: str) -> str | None:
    """The decimal mark of whoever wrote this number, if it shows."""
    marks = [character for character in text if character in OTHER_MARK]
    if not marks or is_doubtful(text) or number(text) is None:
        return None
    return marks[-1] if marks.count(marks[-1]) == 1 else OTHER_MARK[marks[-1]]


def plain(name: str) -> str:
    """One spelling for all of a name's, whatever its case, spacing or full stop, or a number's.

    >>> [plain(name) for name in ("1.0", "+01", "True", " Iris  Setosa")]
    ['1', '1', '1', 'iris setosa']
    """
    value = number(name)
    # Past 2^53 two numbers can share a float, and Python alone reads 1_2 as twelve.
    if value is not None and abs(value) < 2**53 and "_" not in name:
        return repr(value + 0.0).removesuffix(".0")
    words = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return words.rstrip(".\0") or words


def positions(cells: Sequence[str], names: Sequence[str]) -> Ints:
    """Where each cell stands in `names`, or -1. A name that is spelt just so comes first."""
    exact, alike = ({form(n): at for at, n in enumerate(names)} for form in (str.lower, plain))
    found = {cell: exact.get(cell.lower(), alike.get(plain(cell), -1)) for cell in set(cells)}
    return np.array([found[cell] for cell in cells], np.int64)
