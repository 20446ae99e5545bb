"""One instance of a module, and what is to be proved of it beyond the stream rules."""

from dataclasses import dataclass

from popcheck.rtl.units.base import Unit


@dataclass(frozen=True, eq=False)
class Proof:
    unit: Unit
    wrapper: str | None = None  # in this folder; gives stream ports to a module that lacks them
    ordered: bool = False  # each input's values leave unchanged, a row of each in turn
    tlast: bool = False
    outputs: int = 1  # more for a fork
