"""Frames to send: random ones that follow from the seed, and stored ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from popcheck.model.datatypes import DataType, Ints

Operands = Sequence[tuple[int, DataType]]  # the size and type of each part of a frame


def near_powers_of_two(lo: int, hi: int) -> Ints:
    """Where a value first needs another bit, and so where a narrow comparison goes wrong."""
    powers = 1 << np.arange(max(-lo, hi, 1).bit_length() + 1)
    values = np.add.outer(np.concatenate([-powers, powers]), [-1, 0, 1])
    return np.unique(np.clip(values, lo, hi))


def random_frames(dtype: DataType, size: int, count: int, rng: np.random.Generator) -> Ints:
    """Uniform frames, then frames that lean ever more to the type's ends, then the two ends.

    Uniform values of a wide type are never small or alike. So there, some frames have values of
    every magnitude, and some have values within one of each other.
    """
    frames = dtype.random(rng, (count, size))
    if dtype.bits > 4:
        mixed, alike = frames[1 : count // 2 : 4], frames[3 : count // 2 : 4]
        shifts = rng.integers(dtype.bits, size=mixed.shape, dtype=np.int8)
        mixed[:] = np.clip(mixed >> shifts, dtype.lo, dtype.hi)
        around = rng.choice(near_powers_of_two(dtype.lo, dtype.hi), (len(alike), 1))
        alike[:] = np.clip(around + rng.integers(-1, 2, alike.shape), dtype.lo, dtype.hi)
    leaning = frames[count // 2 :]
    lean = np.linspace(-1, 1, len(leaning))[:, None]
    at_end = rng.random(leaning.shape, np.float32) < np.abs(lean)
    leaning[:] = np.where(at_end, np.where(lean < 0, dtype.lo, dtype.hi), leaning)
    return frames


def random_operands(operands: Operands, count: int, rng: np.random.Generator) -> Ints:
    """Frames for several inputs, side by side."""
    return np.hstack([random_frames(dtype, size, count, rng) for size, dtype in operands])


@dataclass(frozen=True)
class RandomFrames:
    """Made a few at a time at first, for runs that stop once they have done what they are for."""

    operands: Operands
    count: int
    seed: int
    most: int = 2**14  # frames in a batch

    def __iter__(self) -> Iterator[Ints]:
        rng, made = np.random.default_rng(self.seed), 0
        most = min(self.most, max(4, 2**18 // sum(size for size, _ in self.operands)))
        while batch := min(max(made, 4), most, self.count - made):
            yield random_operands(self.operands, batch, rng)
            made += batch

    def __len__(self) -> int:
        return self.count


@dataclass(frozen=True)
class StoredFrames:
    """Part of an `.npy` of encoded frames."""

    path: Path
    start: int
    stop: int

    def __iter__(self) -> Iterator[Ints]:
        yield np.asarray(np.load(self.path, mmap_mode="r")[self.start : self.stop])

    def __len__(self) -> int:
        return self.stop - self.start


@dataclass(frozen=True, eq=False)
class ListedFrames:
    frames: Ints

    def __iter__(self) -> Iterator[Ints]:
        yield self.frames

    def __len__(self) -> int:
        return len(self.frames)
