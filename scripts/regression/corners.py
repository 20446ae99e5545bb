"""Tiny designs that between them elaborate every part of the handwritten RTL.

Sizes are odd and unequal, so that one parameter used for another shows.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from popcheck.model.datatypes import BINARY, BIPOLAR, TERNARY, DataType
from popcheck.model.layers import Argmax, GroupSum, Layer, Lut, MatVec, Pool, Threshold, Window
from popcheck.model.network import Network
from popcheck.model.synthetic import random_matvec as matvec
from popcheck.rtl.generate.design import Options
from popcheck.rtl.generate.folding import Fold

Rng = np.random.Generator
Corner = tuple[Network, Options]
INT2, INT3 = (DataType.of(bits, signed=True) for bits in (2, 3))
UINT2, UINT3, UINT4 = (DataType.of(bits) for bits in (2, 3, 4))


def _folded(*parts: tuple[MatVec, Fold], port_bits: int | None = None) -> Corner:
    layers, folds = zip(*parts, strict=True)
    return Network(layers), Options(folds=dict(enumerate(folds)), port_bits=port_bits)


def _paced(cycles: int, *layers: Layer, port_bits: int | None = None) -> Corner:
    return Network(layers), Options(cycles, port_bits=port_bits)


def _steps(rng: Rng, channels: int, given: DataType, out: DataType, falling: bool) -> Threshold:
    values = rng.integers(given.lo, given.hi + 2, (channels, out.steps))
    return Threshold(values, given, out, falling & (np.arange(channels) % 2 == 0))


def _lut(rng: Rng, neurons: int, bits: int, size: int, given: DataType, out: DataType) -> Lut:
    wiring = np.array([rng.permutation(size * given.bits)[:bits] for _ in range(neurons)])
    return Lut(wiring, out.random(rng, (neurons, 2**bits)), size, given, out)


def _trees(rng: Rng, *shapes: tuple[int, int, int]) -> Corner:
    """A layer for each (lanes, PE, pipeline). Four PEs share their inputs' parities."""
    rows = [lanes for lanes, _, _ in shapes[1:]] + [4]
    return _folded(
        *(
            (matvec(rng, count, lanes), Fold(pe, lanes, pipeline=pipeline))
            for count, (lanes, pe, pipeline) in zip(rows, shapes, strict=True)
        )
    )


CORNERS: dict[str, Callable[[Rng], Corner]] = {
    "xnor": lambda rng: _folded((matvec(rng, 5, 7), Fold(2, 3))),
    "signed_streamed": lambda rng: _folded(
        (matvec(rng, 3, 5, INT2, INT3, INT2), Fold(2, 2, True, 2))
    ),
    "bipolar_inputs": lambda rng: _folded((matvec(rng, 2, 5, UINT2, BIPOLAR, None), Fold(2, 3))),
    "bipolar_weights": lambda rng: _folded(
        (matvec(rng, 3, 2, BIPOLAR, UINT2, TERNARY), Fold(1, 2, pipeline=1))
    ),
    "bipolar_by_signed": lambda rng: _folded((matvec(rng, 2, 5, BIPOLAR, INT2, None), Fold(1, 3))),
    "bipolar_by_bits": lambda rng: _folded((matvec(rng, 2, 5, BIPOLAR, BINARY, None), Fold(1, 3))),
    "bipolar_by_wide": lambda rng: _folded((matvec(rng, 2, 3, BIPOLAR, INT3, None), Fold(1, 2))),
    "two_bits_signed": lambda rng: _folded((matvec(rng, 2, 3, INT2, INT2, None), Fold(1, 3))),
    "three_by_two_bits": lambda rng: _folded((matvec(rng, 2, 3, INT3, UINT2, None), Fold(1, 2))),
    "many_integers": lambda rng: _folded((matvec(rng, 2, 5, BINARY, BINARY, None), Fold(1, 5))),
    "unsigned": lambda rng: _folded((matvec(rng, 2, 3, UINT2, UINT2, None), Fold(1, 2))),
    "shared_weights": lambda rng: _folded((matvec(rng, 5, 17), Fold(4, 9))),
    "shared_one_word": lambda rng: _folded((matvec(rng, 4, 9), Fold(4, 9))),
    "fifo": lambda rng: _folded(
        (matvec(rng, 5, 2, out_type=None), Fold(1, 1)),
        (matvec(rng, 2, 5, UINT2, DataType(0, 2), None), Fold(1, 1)),
    ),
    "skid": lambda rng: _folded(
        (matvec(rng, 3, 2), Fold(1, 1)), (matvec(rng, 2, 3, out_type=None), Fold(1, 1))
    ),
    "odd_ratio": lambda rng: _folded(
        (matvec(rng, 7, 1, UINT2, UINT2, UINT2), Fold(2, 1)),
        (matvec(rng, 1, 7, INT2, UINT2, None), Fold(1, 3)),
    ),
    "odd_ratio_down": lambda rng: _folded(
        (matvec(rng, 7, 1, UINT2, UINT2, UINT2), Fold(3, 1)),
        (matvec(rng, 1, 7, INT2, UINT2, None), Fold(1, 2)),
    ),
    "long_words": lambda rng: _folded(
        (matvec(rng, 12, 1, UINT2, UINT2, UINT2), Fold(3, 1)),
        (matvec(rng, 1, 12, INT2, UINT2, None), Fold(1, 2)),
    ),
    "short_words": lambda rng: _paced(2, _steps(rng, 11, UINT4, UINT4, True), port_bits=8),
    "short_tail": lambda rng: _paced(3, _steps(rng, 10, UINT4, UINT4, False), port_bits=8),
    "narrow_ports": lambda rng: _paced(1, _steps(rng, 5, INT3, INT3, False), port_bits=8),
    "signed_steps": lambda rng: _paced(3, _steps(rng, 5, INT3, INT2, True)),
    "argmax_signed": lambda rng: _paced(3, Argmax(7, INT2)),
    "argmax_wide": lambda rng: _paced(2, Argmax(13, UINT3)),
    "argmax_one_beat": lambda rng: _paced(1, Argmax(5, UINT2)),
    "pool_signed": lambda rng: _paced(9, Pool(3, 6, INT3, np.arange(6) % 3 == 0)),
    "pool_unsigned": lambda rng: _paced(2, Pool(2, 3, UINT2, np.arange(3) == 1)),
    "window_padded": lambda rng: _paced(
        48, Window((2, 3, 2), (2, 2), INT2, padding=(1, 1, 0, 0), fill=np.array([-3, 2]))
    ),
    "window_strided": lambda rng: _paced(70, Window((5, 7, 2), (2, 2), UINT3, (2, 3), (2, 2))),
    "window_rows": lambda rng: _paced(
        18, Window((3, 4, 2), (2, 3), BIPOLAR, (2, 2), padding=(2, 1, 1, 2))
    ),
    "window_kernel": lambda rng: _paced(
        12, Window((3, 4, 2), (2, 3), UINT2, dilation=(2, 2), padding=(1, 2, 1, 2))
    ),
    "window_whole": lambda rng: _paced(
        12, Window((4, 3, 2), (2, 3), UINT2, (1, 2), (2, 2), (1, 2, 0, 2), fill=-1)
    ),
    "window_margins": lambda rng: _paced(
        42, Window((2, 3, 1), (1, 1), UINT3, padding=(2, 2, 2, 2), fill=5)
    ),
    "window_tight_ring": lambda rng: _paced(
        12, Window((3, 4, 1), (1, 1), UINT2, (1, 2), padding=(0, 0, 0, 4))
    ),
    "window_tight_top": lambda rng: _paced(
        12, Window((1, 3, 1), (3, 2), UINT2, padding=(2, 0, 0, 0))
    ),
    "window_deep_ring": lambda rng: _paced(25, Window((5, 5, 1), (5, 1), UINT2)),
    # Padding that dwarfs the map, so that positions need every bit that they are given.
    "window_far_left": lambda rng: _paced(
        48, Window((1, 1, 8), (1, 3), UINT2, (1, 32), padding=(0, 64, 0, 0))
    ),
    "window_far_below": lambda rng: _paced(
        16, Window((3, 1, 4), (1, 1), UINT2, (50, 1), padding=(1, 0, 150, 0))
    ),
    "window_far_above": lambda rng: _paced(
        2, Window((2, 1, 1), (2, 1), UINT2, (64, 1), (8, 1), (64, 0, 0, 0))
    ),
    "window_far_right": lambda rng: _paced(
        5, Window((1, 3, 1), (1, 1), UINT2, (1, 64), padding=(0, 0, 0, 256))
    ),
    "window_spread_rows": lambda rng: _paced(
        5, Window((1, 1, 1), (5, 1), UINT2, (1, 1), (32, 2), (0, 0, 128, 0))
    ),
    "window_spread_columns": lambda rng: _paced(
        30, Window((2, 5, 1), (1, 5), UINT2, (2, 1), (64, 64), (0, 1, 0, 256))
    ),
    "window_far": lambda rng: _paced(
        50,
        Window((1, 1, 1), (1, 1), UINT2, padding=(0, 0, 4, 0)),
        Window((1, 1, 1), (1, 2), UINT2, dilation=(1, 3), padding=(0, 0, 0, 3)),
        Window((1, 1, 1), (1, 5), UINT2, dilation=(1, 16), padding=(0, 0, 0, 64)),
    ),
    "tables": lambda rng: (
        Network((_lut(rng, 5, 3, 3, UINT2, UINT2), _lut(rng, 3, 4, 5, UINT2, UINT3))),
        Options(register_every=2),
    ),
    "tables_in_ram": lambda rng: _paced(
        1, replace(_lut(rng, 2, 3, 5, BINARY, UINT2), memory_width=9)
    ),
    "count_bits": lambda rng: _paced(1, GroupSum(2, 36, BINARY)),
    "count_column": lambda rng: _paced(1, GroupSum(1, 31, BINARY)),
    "count_halves": lambda rng: _paced(1, GroupSum(1, 33, BINARY)),  # each needs a top bit
    "count_twenty": lambda rng: _paced(1, GroupSum(1, 20, BINARY)),
    "count_one": lambda rng: _paced(1, GroupSum(2, 1, BINARY)),
    "count_values": lambda rng: _paced(1, GroupSum(3, 3, UINT2)),
    "count_many_values": lambda rng: _paced(1, GroupSum(1, 32, UINT2)),
    "small_trees": lambda rng: _trees(rng, (14, 4, 4), (6, 1, 1), (12, 1, 2)),
    "full_trees": lambda rng: _trees(rng, (65, 1, 0), (22, 1, 0)),  # counts that need a top bit
    "uneven_trees": lambda rng: _trees(rng, (64, 1, 0), (5, 1, 0), (4, 1, 0)),
    "large_trees": lambda rng: _trees(rng, (80, 1, 3), (27, 4, 0), (37, 1, 4)),
}


def corner(name: str, seed: int) -> Corner:
    return CORNERS[name](np.random.default_rng(seed))
