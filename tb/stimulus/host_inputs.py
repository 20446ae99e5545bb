"""Inputs in the source's units that try a host's steps, for a model with no data to hand."""

from collections.abc import Iterator
from contextlib import suppress
from math import prod

import numpy as np

from popcheck.model.datatypes import Array
from popcheck.model.errors import InputError
from popcheck.model.host import Line
from popcheck.model.network import Network


def host_inputs(network: Network, frames: int, rng: np.random.Generator) -> Array:
    """Frames x values in float32, each of which the model takes. There may be none."""
    size = prod(network.input_shape)
    taken = [np.zeros((0, size), np.float32)]
    with np.errstate(all="ignore"):
        for drawn in _draws(network, (frames, size), rng):
            x = drawn.astype(np.float32)
            for each in (x, np.nextafter(x, -np.inf), np.nextafter(x, np.inf)):
                with suppress(InputError):
                    network.encode(each)
                    taken += [each] * bool(np.isfinite(each).all())
    return np.concatenate(taken)


def _draws(network: Network, shape: tuple[int, int], rng: np.random.Generator) -> Iterator[Array]:
    """Also those that the first scales and shifts bring to codes, halves, or the next operand."""
    low, high = network.input_range or (-1, 1)
    yield rng.uniform(low, high, shape)
    yield rng.integers(256, size=shape)
    line, steps = Line.of((), shape[1]), list(network.head)
    assert line
    while steps and (longer := line.then(steps[:1])):
        line, steps = longer, steps[1:]
    codes = network.in_type.random(rng, shape)
    levels = [codes, codes + rng.integers(-2, 3, shape) / 2]
    for operand in (step.operand for step in steps[:2] if step.operand.size):
        rows = operand.reshape(-1, shape[1] if operand.shape[-1:] == shape[1:] else 1)
        picked = rng.integers(len(rows), size=shape)
        levels.append(rows[picked, np.arange(shape[1]) % rows.shape[1]])
    yield from (each / line.scale + line.zero for each in levels)
