"""Seeded integer networks with every kind of layer, at awkward sizes and random foldings."""

from math import prod

import numpy as np

from popcheck.model.layers import layer_kinds
from popcheck.model.layers.base import Layer
from popcheck.model.layers.matvec import MatVec
from popcheck.model.network import Network
from popcheck.rtl.generate.folding import MAX_PIPELINE, matrices
from popcheck.rtl.generate.options import Fold, Hardware
from popcheck.tb.kinds.base import kind_for
from popcheck.tb.stimulus.draft import Draft

_MOST_VALUES = 200  # in a map that may become one row


def random_network(seed: int) -> tuple[Network, Hardware]:
    draft = Draft(np.random.default_rng(seed), _example)
    least = draft.between(2, 6)
    while len(draft.graph.layers) < least:
        if draft.graph.layers and prod(draft.tip.shape) <= _MOST_VALUES and draft.maybe(0.3):
            draft.flatten()
        draft.example()
    network = draft.graph.network((prod(draft.input.shape),))
    return network, Hardware(
        folds={index: _fold(draft, layer) for index, layer in matrices(network).items()},
        register_every=draft.between(1, 2),
        port_bits=draft.pick([None, None, None, 32]),
        primitives=draft.pick([None, None, None, "xilinx", "ice40"]),
    )


def _example(draft: Draft, *layers: type[Layer]) -> None:
    kinds = [kind_for(layer) for layer in layers or layer_kinds().values()]
    draft.pick([kind for kind in kinds for _ in range(kind.odds)]).example(draft)


def _fold(draft: Draft, layer: MatVec) -> Fold:
    pe, simd = (
        draft.pick([1, n, draft.between(1, n), draft.between(1, n)]) for n in layer.weights.shape
    )
    pipeline = draft.pick([0, *range(MAX_PIPELINE + 1)])
    return Fold(min(pe, 8), min(simd, 48), draft.maybe(0.2), pipeline)
