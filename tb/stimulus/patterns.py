"""Stall patterns and padding. All of it follows from the seed."""

import numpy as np

from popcheck.model.datatypes import Bools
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
