"""A memory image: the values that it holds, and where each of their bits lies."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from popcheck.model.datatypes import BINARY, Array, Ints
from popcheck.rtl.generate.streams import Stream, to_hex


@dataclass(frozen=True, eq=False)
class Memory:
    file: str
    holds: str  # such as "weight"
    channels: Ints  # the layer's outputs that it serves
    bits: Callable[[], Array]  # of what it holds, with an axis for `channels` first
    arrange: Callable[[Array], Array]  # turns such an array into lines x bits, padded with zeros

    def image(self) -> str:
        lines = self.arrange(self.bits())
        width = lines.shape[1]
        return to_hex(Stream(BINARY, width, width, width).pack(lines), width)

    def locate(self, index: tuple[int, ...]) -> tuple[int, int]:
        """The line, and the place in that line's word, of one of `bits`."""
        marked = np.zeros_like(self.bits())
        marked[index] = 1
        line, bit = np.argwhere(self.arrange(marked))[0].tolist()
        return line, bit


def by_channel(file: str, holds: str, channels: int, bits: Callable[[], Array], pe: int) -> Memory:
    """A line has the bits of `pe` channels side by side."""

    def arrange(rows: Array) -> Array:
        return in_lines(rows.reshape(1, -1), pe * rows.shape[1])

    return Memory(file, holds, np.arange(channels), bits, arrange)


def in_lines(rows: Array, width: int) -> Array:
    """Cut each row into lines of `width`. A row starts on a new line."""
    spare = -rows.shape[1] % width
    return (np.pad(rows, ((0, 0), (0, spare))) if spare else rows).reshape(-1, width)
