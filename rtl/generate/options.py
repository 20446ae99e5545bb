"""Everything beside the network that shapes the hardware."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

from popcheck.model.errors import InputError
from popcheck.model.io.options import option

Family = Literal["xilinx", "ice40"]


@dataclass(frozen=True)
class Fold:
    """How one matrix is spread over hardware."""

    pe: int = 1
    simd: int = 1
    streamed: bool = False  # weights arrive on a stream of their own
    pipeline: int = 0  # registers inside each PE's sum

    def sf(self, columns: int) -> int:
        return -(-columns // self.simd)

    def nf(self, rows: int) -> int:
        return -(-rows // self.pe)


@dataclass(frozen=True)
class Hardware:
    target_cycles: int | None = option(None, "fold for a frame every N cycles", "N")
    folding: str | Path | Mapping[str, Any] | None = option(
        None, "PE and SIMD for each matrix, in FINN's JSON", "FILE"
    )
    argmax: bool = option(False, "pick the label in hardware")
    register_every: int = option(1, "LUT layers for each pipeline register", "N")
    port_bits: int | None = option(None, "narrow each TDATA to at most N bits", "N")
    primitives: Family | None = option(None, "write LUT layers as this family's own cells")
    top: str = option("popcheck_top", "the top module's name", "NAME")
    folds: Mapping[int, Fold] = field(default_factory=dict)  # by layer: `folding`, once it is read

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z]\w{0,99}", self.top, re.ASCII):
            raise InputError(f"--top {self.top!r}: use a letter, then letters, digits or _")
        if self.primitives not in (None, *get_args(Family)):
            families = " or ".join(get_args(Family))
            raise InputError(f"--primitives {self.primitives}: give {families}")
        if self.port_bits is not None and self.port_bits < 8:
            raise InputError(f"--port-bits {self.port_bits}: use 8 or more")
        if self.register_every < 1:
            raise InputError(f"--register-every {self.register_every}: use 1 or more")
        if self.target_cycles is not None and self.folding is not None:
            raise InputError("--target-cycles and --folding both choose the folding; give one")
