"""The sum and the threshold behind a wrong value."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from popcheck.model.datatypes import Ints
from popcheck.tb.checking.failure import Failure
from popcheck.tb.kinds.base import kind_of
from popcheck.tb.sim.env import Env


def with_threshold(failure: Failure, env: Env, frames: Iterable[Ints]) -> Failure:
    """`frames` are those of the run that failed, which gives the same ones again."""
    if failure.check not in ("link_data", "output_data") or env.opaque:
        return failure
    link = next(link for link in env.links if link.name == failure.layer)
    nodes = [node for node in env.nodes if node.name == link.tensor]
    # Further on, it may be a buffer that is at fault, or an earlier layer that no link shows.
    if not nodes or (link.name != link.tensor and len(env.nodes) > 1):
        return failure
    node, (length, _) = nodes[0], nodes[0].layer.operands[0]
    if (frame := _nth(frames, failure.frame or 0)) is None:
        return failure
    row, channel = divmod(failure.offset + (failure.channel or 0), node.layer.out_len)
    rows = env.tensors(frame)[node.inputs[0]].reshape(-1, length)
    if not (compared := kind_of(node.layer).compared(rows[row : row + 1])):
        return failure
    steps, total = compared[0], int(compared[1][0, channel])
    reached = int(np.searchsorted(steps.values[channel], total, side="right"))
    too_few = (float(failure.actual or 0) < float(failure.expected or 0)) != np.asarray(
        steps.descending
    )[channel]
    step = min(max(reached - too_few, 0), steps.out_type.steps - 1)
    return replace(failure, sum=total, threshold=int(steps.values[channel, step]))


def _nth(frames: Iterable[Ints], index: int) -> Ints | None:
    for batch in frames:
        if index < len(batch):
            return batch[index : index + 1]
        index -= len(batch)
    return None
