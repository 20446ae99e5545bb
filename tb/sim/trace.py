"""What the samplers record."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from popcheck.model.datatypes import Bools, Ints
from popcheck.rtl.generate.streams import Beats

VALID, READY, LAST, RESET, UNKNOWN = 1, 2, 4, 8, 16


@dataclass(frozen=True, eq=False)
class LinkTrace:
    """A stream's pins. A cycle that has no row repeats the row before, and has no handshake."""

    cycle: Ints
    flags: NDArray[np.uint8]
    data: Beats

    def where(self, mask: int, wanted: int) -> Bools:
        rows: Bools = self.flags & mask == wanted
        return rows

    @property
    def offered(self) -> Bools:
        return self.where(VALID | RESET, VALID)

    @cached_property
    def taken(self) -> Bools:
        return self.where(VALID | READY | RESET, VALID | READY)

    @cached_property
    def waiting(self) -> Bools:
        """On offer, and not taken."""
        return self.where(VALID | READY | RESET, VALID)

    def __getitem__(self, rows: slice) -> "LinkTrace":
        return LinkTrace(self.cycle[rows], self.flags[rows], self.data[rows])

    def after(self, earlier: "LinkTrace | None") -> "LinkTrace":
        """A copy that starts with the last row of the block before."""
        return self.joined([earlier[-1:], self] if earlier else [self])

    @staticmethod
    def joined(parts: list["LinkTrace"]) -> "LinkTrace":
        return LinkTrace(
            np.concatenate([part.cycle for part in parts]),
            np.concatenate([part.flags for part in parts]),
            np.concatenate([part.data for part in parts]),
        )


@dataclass(frozen=True, eq=False)
class PeTrace:
    """Each cycle in which an MVTU fires: what every PE added, and its accumulator after that."""

    cycle: Ints
    dots: Ints  # cycles x PE
    totals: Ints
