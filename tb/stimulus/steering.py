"""Search the model for inputs that reach the bins inside it, where no layer can be driven alone.

Frames that hit a new bin are kept, and the next ones are bred from those.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from popcheck.model.datatypes import Ints
from popcheck.model.nodes import Node
from popcheck.tb.checking.coverage import Bins, Coverage
from popcheck.tb.kinds.base import kind_of
from popcheck.tb.sim.env import Env
from popcheck.tb.stimulus.directed import DirectedFrames
from popcheck.tb.stimulus.frames import RandomFrames

_VALUES = 2**26  # that the model works out, over all its tensors: about two seconds
_BATCH, _PATIENCE = 2**12, 12  # frames; and batches that find nothing, after which the search ends


def steer(
    env: Env, nodes: Sequence[Node], data: Ints, seed: int, most: int
) -> tuple[Ints, Coverage]:
    """About `most` frames at most, and what they reach in each of `nodes`."""
    kinds, coverage = [], Coverage()
    for node in nodes:
        kind = kind_of(node.layer)
        bins = kind.bins() if kind.steered else {}
        hit = {group: ~reachable for group, reachable in bins.items()}
        if groups := [group for group in kind.steered if group in bins]:
            kinds.append((node, kind, hit))
            coverage |= {(f"{g}, in the model", node.name): Bins(bins[g], hit[g]) for g in groups}
    if not kinds:
        return data[:0], coverage
    kept, rng, barren = [data[:0]], np.random.default_rng(seed), 0
    left = _VALUES // (data.shape[1] + sum(node.size for node in env.nodes))
    starts = chain(
        [data[: min(_BATCH, left // 4 + 1)]],
        RandomFrames(env.operands, min(_BATCH, left // 4), seed),
        islice(_directed(env, seed), 64),
    )
    for frames in (b for each in chain(starts, _bred(env, kept, rng)) for b in env.batches(each)):
        tensors, finders = env.tensors(frames), list[Ints]()
        rows = [
            tensors[node.inputs[0]].reshape(len(frames), node.repeats, -1) for node, _, _ in kinds
        ]
        for x, (node, kind, hit) in zip(rows, kinds, strict=True):
            finders.append(kind.finders(hit, x.reshape(-1, x.shape[2])) // node.repeats)
        new = np.unique(np.concatenate(finders))[:most]
        for x, (_, kind, hit) in zip(rows, kinds, strict=True) if len(new) else ():
            kind.see(hit, x[new].reshape(-1, x.shape[2]))
        kept.append(frames[new])
        most, left, barren = (
            most - len(new),
            left - len(frames),
            0 if len(new) else barren + len(frames),
        )
        if (
            min(most, left) <= 0
            or barren > _PATIENCE * _BATCH
            or not any(b.holes for b in coverage.values())
        ):
            break
    return np.concatenate(kept), coverage


def _directed(env: Env, seed: int) -> Iterator[Ints]:
    """The first layer's own, since the input reaches all of it."""
    first = env.nodes[0]
    return iter(
        DirectedFrames(replace(env, nodes=(first,)), seed) if len(first.inputs) == 1 else ()
    )


def _bred(env: Env, kept: list[Ints], rng: np.random.Generator) -> Iterator[Ints]:
    """Each is a kept frame with some values changed: at random, or to those of another."""
    (size, dtype), *_ = env.operands
    count = int(np.clip(2**19 // sum(node.size for node in env.nodes), 4, _BATCH))
    while batches := [each for each in kept if len(each)]:
        parents = np.concatenate(batches[-64:])
        # The latest finds are the rarest, so they are the likeliest to lie near others.
        late = -1 - (len(parents) * rng.random(count) ** 2).astype(np.int64)
        others = parents[rng.integers(len(parents), size=count)]
        others[::2] = dtype.random(rng, others[::2].shape)
        changed = rng.random((count, size), np.float32) < float(size) ** -rng.random((count, 1))
        yield np.where(changed, others, parents[late])
