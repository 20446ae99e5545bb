"""How the bench runs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from popcheck.model.errors import InputError
from popcheck.model.io.options import option

SimName = Literal["verilator", "icarus"]
Mode = Literal["burst", "lockstep"]


@dataclass(frozen=True)
class Settings:
    seed: int = option(0, "for all that is random", "S")
    stall: float = option(0.2, "the share of cycles in which a port stalls", "P")
    sim: SimName = option("verilator", "the simulator")
    mode: Mode = option("burst", "how the pins are sampled")
    waves: bool = option(False, "write waves.fst, up to the failure if any")
    workers: int | None = option(None, "processes; by default one for each core", "N")
    progress: bool = False  # show a bar
    fail_fast: bool = False  # a simulator skips the runs after one that fails
    code_coverage: Path | None = None  # a folder that collects Verilator's counts
    yosys: Path | None = None  # with it, compressor trees are proved and not simulated

    def __post_init__(self) -> None:
        if not 0 <= self.stall <= 0.95:
            raise InputError(f"--stall {self.stall}: give a share from 0 to 0.95")
        if self.seed < 0:
            raise InputError(f"--seed {self.seed}: give 0 or more")
        if self.mode not in ("burst", "lockstep"):
            raise InputError(f"--mode {self.mode}: give burst or lockstep")
        if self.workers is not None and self.workers < 1:
            raise InputError(f"--workers {self.workers}: give 1 or more")


@dataclass(frozen=True)
class Effort:
    """What a proof may spend."""

    timeout: float = option(600, "for each unit's proofs, and again to refute them", "SECONDS")
    memory: float = option(6, "for each process", "GB")

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not 0 < value < 10**9:
                raise InputError(f"--{name} {value}: give a number above 0")
