"""Frames for one layer that reach what data seldom does. Its kind knows which those are."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from popcheck.model.datatypes import Ints
from popcheck.tb.kinds.base import kind_in
from popcheck.tb.sim.env import Env
from popcheck.tb.stimulus.frames import random_operands

_RANDOM_VALUES = 2**14


@dataclass(frozen=True, eq=False)
class DirectedFrames:
    env: Env
    seed: int

    def __iter__(self) -> Iterator[Ints]:
        kind, rng, repeats = kind_in(self.env), np.random.default_rng(self.seed), self._repeats
        seen = random_operands(kind.layer.operands, self._random, rng)
        for rows in chain([seen], kind.directed(rng, seen)):
            if repeats > 1:  # only where there is one input
                rows = np.resize(rows, (-(-len(rows) // repeats), repeats * rows.shape[1]))
            yield rows

    @property
    def _repeats(self) -> int:
        return self.env.nodes[0].repeats

    @property
    def _random(self) -> int:
        return int(np.clip(_RANDOM_VALUES // self.env.nodes[0].layer.operands[0][0], 8, 64))

    def __len__(self) -> int:
        """Roughly, for sharing out work."""
        return (self._random + kind_in(self.env).directed_rows()) // self._repeats + 1
