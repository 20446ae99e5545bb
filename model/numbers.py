"""Whole numbers, and the common step of some real ones."""

from math import isqrt

import numpy as np

from popcheck.model.datatypes import Array

_FEW_VALUES, _FEW_STEPS = 8, 255  # a fine step would fit so few values by chance
_SIFTED = 16


def divisors(number: int) -> list[int]:
    small = [d for d in range(1, isqrt(number) + 1) if number % d == 0]
    return sorted({*small, *(number // d for d in small)})


def fewest_steps(shares: Array, most: int, tolerance: float) -> int | None:
    """The least n, up to `most`, for which each of `shares` is within `tolerance` of some k / n.

    >>> fewest_steps(np.array([0.4, -0.6, 1.0]), 100, 1e-7)
    5
    """
    shares = np.unique(np.abs(shares))
    counts = np.arange(1, 1 + (most if len(shares) >= _FEW_VALUES else min(most, _FEW_STEPS)))

    def near(values: Array, n: Array | int) -> Array:
        return np.asarray(np.abs(values * n - np.rint(values * n)) <= tolerance * n)

    for share in shares[np.linspace(0, len(shares) - 1, _SIFTED).astype(int)]:
        counts = counts[near(share, counts)]
    return next((n for n in counts.tolist() if near(shares, n).all()), None)
