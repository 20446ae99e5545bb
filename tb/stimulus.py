"""Stall patterns, padding and random frames. All of it follows from the seed."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from popcheck.model.datatypes import Bools, DataType, Ints
from popcheck.rtl.generate.streams import Beats

_PAGE = 2**15


class Pattern:
    """The cycles in which a port may move, the same however they are cut into blocks.

    The pattern runs in stretches of up to `burst` cycles. Half of them stall at random, and the
    others stall throughout or not at all. Overall it stalls a share `rate` of the time, and
    in all but one of `every` cycles besides.
    """

    def __init__(self, rng: np.random.Generator, rate: float, burst: int, every: int = 1) -> None:
        self._rng, self._rate, self._burst, self._every = rng, rate, burst, every
        self._ahead: Bools = np.zeros(0, bool)
        self._cycle = 0

    def take(self, cycles: int) -> Bools:
        taken = np.ones(cycles, bool)
        if self._rate:
            while len(self._ahead) < cycles:
                self._ahead = np.concatenate([self._ahead, self._page()])
            taken, self._ahead = self._ahead[:cycles], self._ahead[cycles:]
        if self._every > 1:
            taken &= np.arange(self._cycle, self._cycle + cycles) % self._every == 0
        self._cycle += cycles
        return taken

    def _page(self) -> Bools:
        lengths = self._rng.integers(1, self._burst + 1, 2 * _PAGE // self._burst + 1)
        kind = self._rng.random(len(lengths))
        level = np.where(kind < 0.5, int(255 * self._rate), 255 * (kind > 1 - self._rate / 2))
        levels = np.repeat(level.astype(np.uint8), lengths)
        noise = self._rng.bit_generator.random_raw(len(levels) // 8 + 1).view(np.uint8)
        return noise[: len(levels)] >= levels


def with_random_padding(beats: Beats, mask: Beats, bits: int, rng: np.random.Generator) -> Beats:
    """Fill the rest of a `bits`-wide TDATA with noise. `mask` covers the beats of one vector."""
    padding = ~mask
    padding[:, -1] &= np.uint64(2 ** ((bits - 1) % 64 + 1) - 1)
    if not padding.any():
        return beats
    noise = rng.bit_generator.random_raw(beats.size).reshape(-1, *mask.shape)
    return (beats.reshape(noise.shape) & mask | noise & padding).reshape(beats.shape)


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


@dataclass(frozen=True)
class RandomFrames:
    """Made a few at a time at first, for runs that stop once they have done what they are for."""

    dtype: DataType
    size: int
    count: int
    seed: int
    most: int = 2**14  # frames in a batch

    def __iter__(self) -> Iterator[Ints]:
        rng, made = np.random.default_rng(self.seed), 0
        most = min(self.most, max(4, 2**18 // self.size))
        while batch := min(max(made, 4), most, self.count - made):
            yield random_frames(self.dtype, self.size, batch, rng)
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
