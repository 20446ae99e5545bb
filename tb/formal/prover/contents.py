"""What one RAM holds, as terms. Many states share a content, so each content has a number."""

from collections.abc import Callable

import numpy as np

from popcheck.model.datatypes import Array, Bools, Ints
from popcheck.tb.formal.prover.circuit import Ram
from popcheck.tb.formal.prover.gates import FALSE, TRUE, UNKNOWN
from popcheck.tb.formal.prover.terms import ROW, addresses, in_row, split


class Numbered:
    """Rows of equal length, each kept once. Number 0 is all `blank`."""

    def __init__(self, length: int, blank: int) -> None:
        self.table = np.full((1, length), blank)
        self._numbers = {self.table[0].tobytes(): 0}

    def number(self, row: Ints) -> int:
        found = self._numbers.setdefault(row.tobytes(), len(self._numbers))
        if found == len(self.table):
            self.table = np.pad(self.table, ((0, found), (0, 0)))
        self.table[found] = row
        return found


class Contents:
    """A word is its literals' number, with its row above that. Number 0 says nothing, of a word
    or of a whole content."""

    def __init__(self, ram: Ram) -> None:
        self._ram, self._words, self._all = ram, Numbered(ram.width, UNKNOWN), Numbered(ram.size, 0)
        self._results: dict[tuple[int, ...], int] = {}

    def read(self, held: Ints, address: Array) -> Array:
        """Labels, as bits x cases."""
        at, size = addresses(address, self._ram.size), self._ram.size
        words = np.where(at < size, self._all.table[held, np.minimum(at, size - 1)], 0)
        return in_row(self._words.table[words % ROW].T, words // ROW)

    def after(self, held: Ints, write: Array, turns: Ints, finished: Bools) -> Ints:
        """After one step, with these labels at its write port. An unsure write spoils it all."""
        ram, enable = self._ram, write[0]
        address = np.where(enable == TRUE, addresses(write[1 + ram.width :], ram.size), ram.size)
        held = np.where((enable == FALSE) | (address < ram.size), held, 0)
        literals, rows = split(write[1 : 1 + ram.width, address < ram.size])
        numbers = _by_case(literals, lambda *word: self._words.number(np.array(word)))
        words = np.zeros(len(held), np.int64)
        words[address < ram.size] = np.where(numbers, numbers + rows * ROW, 0)
        return _by_case(np.stack([held, address, words, turns, finished]), self._stepped)

    def _stepped(self, *step: int) -> int:
        if step not in self._results:
            held, address, word, turn, finished = step
            words = self._all.table[held].copy()
            words[address : address + 1] = word
            words = np.roll(words, -turn)
            self._results[step] = self._all.number(np.maximum(words - ROW * finished, 0))
        return self._results[step]

    def common(self, one: int, other: int) -> int:
        """The words on which two contents agree."""
        if (one, other) not in self._results:
            a, b = self._all.table[[one, other]]
            self._results[one, other] = self._all.number(np.where(a == b, a, 0))
        return self._results[one, other]


def _by_case(columns: Array, work: Callable[..., int]) -> Ints:
    """`work` of each column, called once for those that are equal."""
    cases = np.ascontiguousarray(columns.T, np.int64)
    keys = cases.view(f"V{8 * cases.shape[1]}").ravel().tolist()
    found = {key: work(*np.frombuffer(key, np.int64).tolist()) for key in dict.fromkeys(keys)}
    return np.fromiter(map(found.__getitem__, keys), np.int64, len(keys))
