"""The nearest reachable sum on each side of every threshold, and the extreme sums.

A change to one weight or threshold that alters the layer's function must show on one of the first.
The extremes, of whole rows and of single beats, and the sums near each power of two, show a
datapath that is too narrow.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from popcheck.model.datatypes import BINARY, BIPOLAR, TERNARY, Array, Bools, Ints
from popcheck.model.layers.matvec import MatVec
from popcheck.model.layers.threshold import Threshold
from popcheck.model.network import Network
from popcheck.model.nodes import Node
from popcheck.model.synthetic import random_matvec as matvec
from popcheck.rtl.generate.memory import Memory
from popcheck.rtl.generate.options import Fold, Hardware
from popcheck.rtl.units.base import Place
from popcheck.tb.formal.proof import Proof
from popcheck.tb.formal.prover.gates import Bits
from popcheck.tb.formal.prover.statement import Boxes, Codes, Statement
from popcheck.tb.kinds.base import (
    INT2,
    INT3,
    UINT2,
    Corner,
    Corners,
    Hits,
    Kind,
    Rng,
    flipped,
    unit_of,
)
from popcheck.tb.kinds.threshold import (
    ABOVE,
    BELOW,
    ON,
    ThresholdKind,
    find_thresholds,
    flip_threshold,
    see_thresholds,
)
from popcheck.tb.sim.env import PeProbe
from popcheck.tb.stimulus import sums
from popcheck.tb.stimulus.draft import NARROW_TYPES, TYPES, Draft

EXTREMES, BEAT_EXTREMES = "accumulator extremes", "beat extremes"
_MOST_SUMS = 2**22  # past this, every sum in the type's range is taken to be reachable


class MatVecKind(Kind[MatVec]):
    steered = (BELOW, ON)
    odds = 6

    @cached_property
    def _nearest(self) -> tuple[Array, Array, Array]:
        return sums.nearest_sums(self.layer)

    @cached_property
    def _extremes(self) -> tuple[int, int]:
        least, most = sums.row_ends(self.layer)
        return least.min(), most.max()

    @cached_property
    def _extreme_beats(self) -> list[tuple[slice, Ints]]:
        """The columns of the beat that adds least, and of that which adds most, and how."""
        found, simd = [], self.fold.simd
        for sign, ends in zip((-1, 1), sums.beat_ranges(self.layer, simd), strict=True):
            row, beat = divmod(int(np.argmax(sign * ends)), ends.shape[1])
            columns = slice(beat * simd, (beat + 1) * simd)
            found.append((columns, sign * np.sign(self.layer.weights[row, columns])))
        return found

    def bins(self) -> dict[str, Bools]:
        found = {EXTREMES: np.ones(2, bool), BEAT_EXTREMES: np.ones(2, bool)}
        if not self.layer.threshold:
            return found
        (below, at_least, most), values = self._nearest, self.layer.threshold.values
        return {
            BELOW: below < values,
            ON: at_least == values,
            ABOVE: most[:, None] > values,
        } | found

    def see(self, hit: Hits, x: Ints) -> None:
        layer, found = self.layer, self.layer.sums(x)
        hit[EXTREMES][:] |= [np.any(found == extreme) for extreme in self._extremes]
        for side, (columns, signs) in enumerate(self._extreme_beats):
            wanted = np.where(signs > 0, layer.in_type.hi, layer.in_type.lo)
            hit[BEAT_EXTREMES][side] |= ((x[:, columns] == wanted) | (signs == 0)).all(axis=1).any()
        if layer.threshold:
            see_thresholds(hit, layer.threshold, self._nearest[0], found)

    def compared(self, x: Ints) -> tuple[Threshold, Ints] | None:
        return (self.layer.threshold, self.layer.sums(x)) if self.layer.threshold else None

    def finders(self, hit: Hits, x: Ints) -> Ints:
        if not (steps := self.layer.threshold):
            return super().finders(hit, x)
        return find_thresholds(hit, steps, self._nearest[0], self.layer.sums(x))

    def directed(self, rng: Rng, seen: Ints) -> Iterator[Ints]:
        yield sums.extreme_inputs(self.layer, self.fold)
        yield from sums.sums_near_powers_of_two(self.layer, rng)
        yield from sums.threshold_sides(self.layer, rng, self.layer.sums(seen))

    def directed_rows(self) -> int:
        return 2 * self.layer.threshold.values.size if self.layer.threshold else 0

    def probes(self, node: Node, path: str) -> list[PeProbe]:
        return [PeProbe(node.name, self.layer, self.fold, node.inputs[0], node.repeats, path)]

    def flip(self, memory: Memory, index: tuple[int, ...]) -> tuple[str, bool]:
        layer, steps, row = self.layer, self.layer.threshold, index[0]
        if steps and memory.holds == "threshold":
            return flip_threshold(steps, *index, sums=_reachable(layer, layer.weights[row]))
        column, bit = index[1:]
        old = int(layer.weights[row, column])
        new, alters = flipped(old, bit, layer.weight_type), True
        if (
            steps
            and (others := _reachable(layer, np.delete(layer.weights[row], column))) is not None
        ):
            level = partial(np.searchsorted, steps.values[row], side="right")
            terms = [(0, 1)] if layer.xnor else [(old * x, new * x) for x in layer.in_type.values]
            alters = any(np.any(level(others + a) != level(others + b)) for a, b in terms)
        return f"row {row}, column {column}: {old} => {new}", alters

    def stated(self, statement: Statement, *rows: Codes) -> list[Bits]:
        layer = self.layer
        sums = statement.sums(layer.weights, rows[0], layer.in_type, layer.sum_type, layer.xnor)
        if not layer.threshold:
            return sums
        return ThresholdKind(layer.threshold, self.fold).stated(statement, np.array(sums))

    def boxes(self) -> Boxes:
        types = self.layer.in_type, self.layer.weight_type
        return Boxes(("popcheck_lanes",), ("popcheck_tree_adder",), (), *types, self.layer.xnor)

    @classmethod
    def example(cls, draft: Draft) -> None:
        if draft.tip.dtype.bits > 16:
            draft.example(Threshold)
        tip = draft.tip
        rows = draft.between(1, 24 if tip.shape[:2] == (1, 1) else 6)
        weights = BIPOLAR if tip.dtype == BIPOLAR and draft.maybe(0.7) else draft.pick(TYPES)
        layer = matvec(draft.rng, rows, tip.channels, weights, tip.dtype, None)
        if draft.maybe(0.25):
            draft.add(layer)
            if layer.out_type.bits > 8:
                draft.example(Threshold)
            return
        out = draft.pick(NARROW_TYPES)
        values = layer.sums(draft.rng.choice(tip.rows, out.steps)).T
        steps = Threshold(values, layer.sum_type, out, draft.rng.random(rows) < 0.1)
        draft.add(replace(layer, threshold=steps))

    @classmethod
    def corners(cls) -> Corners:
        return {
            "xnor": lambda rng: folded((matvec(rng, 5, 7), Fold(2, 3))),
            "signed_streamed": lambda rng: folded(
                (matvec(rng, 3, 5, INT2, INT3, INT2), Fold(2, 2, True, 2))
            ),
            "bipolar_inputs": lambda rng: folded(
                (matvec(rng, 2, 5, UINT2, BIPOLAR, None), Fold(2, 3))
            ),
            "bipolar_weights": lambda rng: folded(
                (matvec(rng, 3, 2, BIPOLAR, UINT2, TERNARY), Fold(1, 2, pipeline=1))
            ),
            "bipolar_by_signed": lambda rng: folded(
                (matvec(rng, 2, 5, BIPOLAR, INT2, None), Fold(1, 3))
            ),
            "bipolar_by_bits": lambda rng: folded(
                (matvec(rng, 2, 5, BIPOLAR, BINARY, None), Fold(1, 3))
            ),
            "bipolar_by_wide": lambda rng: folded(
                (matvec(rng, 2, 3, BIPOLAR, INT3, None), Fold(1, 2))
            ),
            "two_bits_signed": lambda rng: folded(
                (matvec(rng, 2, 3, INT2, INT2, None), Fold(1, 3))
            ),
            "three_by_two_bits": lambda rng: folded(
                (matvec(rng, 2, 3, INT3, UINT2, None), Fold(1, 2))
            ),
            "many_integers": lambda rng: folded(
                (matvec(rng, 2, 5, BINARY, BINARY, None), Fold(1, 5))
            ),
            "unsigned": lambda rng: folded((matvec(rng, 2, 3, UINT2, UINT2, None), Fold(1, 2))),
            "shared_weights": lambda rng: folded((matvec(rng, 5, 17), Fold(4, 9))),
            "shared_one_word": lambda rng: folded((matvec(rng, 4, 9), Fold(4, 9))),
            "small_trees": lambda rng: _trees(rng, (14, 4, 4), (6, 1, 1), (12, 1, 2)),
            "full_trees": lambda rng: _trees(
                rng, (65, 1, 0), (22, 1, 0)
            ),  # counts that need a top bit
            "uneven_trees": lambda rng: _trees(rng, (64, 1, 0), (5, 1, 0), (4, 1, 0)),
            "large_trees": lambda rng: _trees(rng, (80, 1, 3), (27, 4, 0), (37, 1, 4)),
        }

    @classmethod
    def proofs(cls) -> dict[str, Proof]:
        rng, folds = np.random.default_rng(0), {}
        for pipeline in (0, 1):
            for weights, out_type in (("rom", BIPOLAR), ("streamed", None)):
                fold = Fold(2, 2, weights == "streamed", pipeline)
                folds[f"mvtu-{weights}-pipeline-{pipeline}"] = (
                    matvec(rng, 3, 3, out_type=out_type),
                    fold,
                )
        # Wide enough for the PEs to share a compressor tree.
        folds["mvtu-shared-tree"] = matvec(rng, 8, 18), Fold(4, 9, False, 1)
        return {
            name: Proof(unit_of(layer, Place(fold.simd, fold=fold)))
            for name, (layer, fold) in folds.items()
        }


def folded(*parts: tuple[MatVec, Fold], port_bits: int | None = None) -> Corner:
    layers, folds = zip(*parts, strict=True)
    return Network(layers), Hardware(folds=dict(enumerate(folds)), port_bits=port_bits)


def _trees(rng: Rng, *shapes: tuple[int, int, int]) -> Corner:
    """A layer for each (lanes, PE, pipeline). Four PEs share their inputs' parities."""
    rows = [lanes for lanes, _, _ in shapes[1:]] + [4]
    return folded(
        *(
            (matvec(rng, count, lanes), Fold(pe, lanes, pipeline=pipeline))
            for count, (lanes, pe, pipeline) in zip(rows, shapes, strict=True)
        )
    )


def _reachable(layer: MatVec, weights: Array) -> Array | None:
    """Every sum that these weights can give. None if there are too many to list."""
    if layer.xnor:
        return np.arange(len(weights) + 1)
    if layer.sum_type.steps > _MOST_SUMS:
        return None
    kind, least, found = layer.in_type, 0, 1  # bit n of `found` stands for `least` + n
    for weight in weights.tolist():
        least += min(weight * kind.lo, weight * kind.hi)
        steps = 0
        while steps < kind.steps:
            more = min(steps + 1, kind.steps - steps)
            found |= found << abs(weight) * kind.step * more
            steps += more
    octets = np.frombuffer(found.to_bytes(found.bit_length() // 8 + 1, "little"), np.uint8)
    return least + np.flatnonzero(np.unpackbits(octets, bitorder="little"))
