"""Windows of any geometry."""

from dataclasses import replace
from math import prod

import numpy as np

from popcheck.model.datatypes import BINARY, BIPOLAR, DataType
from popcheck.model.layers.grouped import Grouped
from popcheck.model.layers.matvec import MatVec
from popcheck.model.layers.pool import Pool
from popcheck.model.layers.sum_pool import SumPool
from popcheck.model.layers.window import Window
from popcheck.rtl.units.base import Place
from popcheck.tb.formal.proof import Proof
from popcheck.tb.formal.prover.statement import Codes, Statement, constants, widened
from popcheck.tb.kinds.base import INT2, UINT2, UINT3, Corners, MovingKind, at_rate, unit_of
from popcheck.tb.stimulus.draft import Draft

_MOST_VALUES = 400  # of a map that a random window slides over


class WindowKind(MovingKind[Window]):
    odds = 3

    def stated(self, statement: Statement, *rows: Codes) -> Codes:
        """The model moves the values' numbers, and those past the map's stand for its fill."""
        layer, (x,) = self.layer, rows
        fill = constants(np.asarray(layer.fill), layer.out_type)
        numbers = DataType(0, len(x) + len(fill))
        numbered = replace(layer, in_type=numbers, fill=len(x) + np.arange(len(fill)))
        codes = np.concatenate([widened(x, layer.in_type, layer.out_type), fill])
        return np.asarray(codes[numbered(np.arange(len(x))[None])[0]])

    @classmethod
    def example(cls, draft: Draft) -> None:
        """A convolution or a pooling."""
        tip, (height, width, channels) = draft.tip, draft.tip.shape
        if height * width == 1 or channels > 8 or prod(tip.shape) > _MOST_VALUES:
            return
        top, left, bottom, right = (draft.pick([0, 0, 1, 2]) for _ in range(4))
        room = (top + bottom + 1, left + right + 1)
        if not draft.nesting:
            room = (room[0] + height - 1, room[1] + width - 1)
        dilation = (draft.between(1, 2), draft.between(1, 2))
        ky, kx = (draft.between(1, min(3, (room[i] - 1) // dilation[i] + 1)) for i in (0, 1))
        stride = (draft.between(1, 3), draft.between(1, 2))
        if draft.nesting:
            spans, stride = (dilation[0] * (ky - 1), dilation[1] * (kx - 1)), (1, 1)
            top, left = min(top, spans[0]), min(left, spans[1])
            bottom, right = spans[0] - top, spans[1] - left
        fill = tip.dtype.random(draft.rng, (channels,)) if draft.maybe(0.3) else draft.pick([0, -1])
        padding = (top, left, bottom, right)
        window = Window(tip.shape, (ky, kx), tip.dtype, stride, dilation, padding, fill)
        draft.add(window, pixels=window.out_shape)
        draft.example(MatVec, Pool, Grouped, SumPool)

    @classmethod
    def corners(cls) -> Corners:
        return {
            "window_padded": lambda rng: at_rate(
                48, Window((2, 3, 2), (2, 2), INT2, padding=(1, 1, 0, 0), fill=np.array([-3, 2]))
            ),
            "window_strided": lambda rng: at_rate(
                70, Window((5, 7, 2), (2, 2), UINT3, (2, 3), (2, 2))
            ),
            "window_rows": lambda rng: at_rate(
                18, Window((3, 4, 2), (2, 3), BIPOLAR, (2, 2), padding=(2, 1, 1, 2))
            ),
            "window_kernel": lambda rng: at_rate(
                12, Window((3, 4, 2), (2, 3), UINT2, dilation=(2, 2), padding=(1, 2, 1, 2))
            ),
            "window_whole": lambda rng: at_rate(
                12, Window((4, 3, 2), (2, 3), UINT2, (1, 2), (2, 2), (1, 2, 0, 2), fill=-1)
            ),
            "window_margins": lambda rng: at_rate(
                42, Window((2, 3, 1), (1, 1), UINT3, padding=(2, 2, 2, 2), fill=5)
            ),
            "window_tight_ring": lambda rng: at_rate(
                12, Window((3, 4, 1), (1, 1), UINT2, (1, 2), padding=(0, 0, 0, 4))
            ),
            "window_tight_top": lambda rng: at_rate(
                12, Window((1, 3, 1), (3, 2), UINT2, padding=(2, 0, 0, 0))
            ),
            "window_deep_ring": lambda rng: at_rate(25, Window((5, 5, 1), (5, 1), UINT2)),
            # Padding that dwarfs the map, so that positions need every bit that they are given.
            "window_far_left": lambda rng: at_rate(
                48, Window((1, 1, 8), (1, 3), UINT2, (1, 32), padding=(0, 64, 0, 0))
            ),
            "window_far_below": lambda rng: at_rate(
                16, Window((3, 1, 4), (1, 1), UINT2, (50, 1), padding=(1, 0, 150, 0))
            ),
            "window_far_above": lambda rng: at_rate(
                2, Window((2, 1, 1), (2, 1), UINT2, (64, 1), (8, 1), (64, 0, 0, 0))
            ),
            "window_far_right": lambda rng: at_rate(
                5, Window((1, 3, 1), (1, 1), UINT2, (1, 64), padding=(0, 0, 0, 256))
            ),
            "window_spread_rows": lambda rng: at_rate(
                5, Window((1, 1, 1), (5, 1), UINT2, (1, 1), (32, 2), (0, 0, 128, 0))
            ),
            "window_spread_columns": lambda rng: at_rate(
                30, Window((2, 5, 1), (1, 5), UINT2, (2, 1), (64, 64), (0, 1, 0, 256))
            ),
            "window_far": lambda rng: at_rate(
                50,
                Window((1, 1, 1), (1, 1), UINT2, padding=(0, 0, 4, 0)),
                Window((1, 1, 1), (1, 2), UINT2, dilation=(1, 3), padding=(0, 0, 0, 3)),
                Window((1, 1, 1), (1, 5), UINT2, dilation=(1, 16), padding=(0, 0, 0, 64)),
            ),
        }

    @classmethod
    def proofs(cls) -> dict[str, Proof]:
        padded = Window((2, 2, 1), (2, 2), BIPOLAR, padding=(1, 0, 0, 0))
        strided = Window((1, 5, 1), (1, 2), BINARY, (1, 2))
        return {
            "window-padded": Proof(unit_of(padded, Place(1, period=8))),
            "window-strided": Proof(unit_of(strided, Place(2, period=5))),
        }
