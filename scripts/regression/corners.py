"""Tiny designs that between them elaborate every part of the handwritten RTL."""

import numpy as np

from popcheck.model.datatypes import DataType
from popcheck.model.layers import layer_kinds
from popcheck.model.synthetic import random_matvec as matvec
from popcheck.rtl.generate.options import Fold
from popcheck.tb.kinds.base import INT2, INT3, UINT2, UINT4, Corner, Corners, at_rate, kind_for
from popcheck.tb.kinds.matvec import folded
from popcheck.tb.kinds.threshold import steps

# Those of the buffers and converters. Each kind of layer adds its own.
CORNERS: Corners = {
    "fifo": lambda rng: folded(
        (matvec(rng, 5, 2, out_type=None), Fold(1, 1)),
        (matvec(rng, 2, 5, UINT2, DataType(0, 2), None), Fold(1, 1)),
    ),
    "skid": lambda rng: folded(
        (matvec(rng, 3, 2), Fold(1, 1)), (matvec(rng, 2, 3, out_type=None), Fold(1, 1))
    ),
    "odd_ratio": lambda rng: folded(
        (matvec(rng, 7, 1, UINT2, UINT2, UINT2), Fold(2, 1)),
        (matvec(rng, 1, 7, INT2, UINT2, None), Fold(1, 3)),
    ),
    "odd_ratio_down": lambda rng: folded(
        (matvec(rng, 7, 1, UINT2, UINT2, UINT2), Fold(3, 1)),
        (matvec(rng, 1, 7, INT2, UINT2, None), Fold(1, 2)),
    ),
    "long_words": lambda rng: folded(
        (matvec(rng, 12, 1, UINT2, UINT2, UINT2), Fold(3, 1)),
        (matvec(rng, 1, 12, INT2, UINT2, None), Fold(1, 2)),
    ),
    "short_words": lambda rng: at_rate(2, steps(rng, 11, UINT4, UINT4, True), port_bits=8),
    "short_tail": lambda rng: at_rate(3, steps(rng, 10, UINT4, UINT4, False), port_bits=8),
    "narrow_ports": lambda rng: at_rate(1, steps(rng, 5, INT3, INT3, False), port_bits=8),
}
for layer in layer_kinds().values():
    CORNERS |= kind_for(layer).corners()


def corner(name: str, seed: int) -> Corner:
    return CORNERS[name](np.random.default_rng(seed))
