"""Inputs in the source's units that try a host's steps, for a model with no data to hand."""

from collections.abc import Iterator
from contextlib import suppress
from math import prod

import numpy as np
from numpy.typing import DTypeLike

from popcheck.model.datatypes import Array
from popcheck.model.errors import InputError
from popcheck.model.host import Line
from popcheck.model.network import Network


def host_inputs(network: Network, frames: int, rng: np.random.Generator, dtype: DTypeLike) -> Array:
    """Frames x values, each of which the model takes. There may be none."""
    size = prod(network.input_shape)
    taken = [np.zeros((0, size), dtype)]
    with np.errstate(all="ignore"):
        for drawn in _draws(network, (frames, size), rng):
            x = drawn.astype(dtype)
            for each in (x, np.nextafter(x, -np.inf), np.nextafter(x, np.inf)):
                with suppress(InputError):
                    network.encode(each)
                    taken += [each] * bool(np.isfinite(each).all())
    return np.concatenate(taken)


def _draws(network: Network, shape: tuple[int, int], rng: np.random.Generator) -> Iterator[Array]:
    """Also those that come to each step's operand, and to codes and the halves between them."""
    low, high = network.input_range or (-1, 1)
    yield rng.uniform(low, high, shape)
    yield rng.integers(256, size=shape)
    line, source = Line.of((), shape[1]), np.arange(shape[1])  # of each value, so far
    assert line

    def leading_to(levels: Array, line: Line) -> Array:
        """Where several values come from one input, each has its turn."""
        x, turns = np.zeros(shape), rng.random(levels.shape).argsort(axis=1)
        wanted = np.take_along_axis(levels / line.scale + line.zero, turns, axis=1)
        np.put_along_axis(x, source[turns], wanted, axis=1)
        return x

    for step in network.head:
        if step.op == "take":
            line, source = (
                Line(*(each[step.operand] for each in vars(line).values())),
                source[step.operand],
            )
        elif step.op in ("append", "products"):
            break
        elif longer := line.then([step]):
            line = longer
        elif (operand := step.operand).size:
            rows = operand.reshape(-1, len(source) if operand.shape[-1:] == source.shape else 1)
            picked = rng.integers(len(rows), size=(shape[0], len(source)))
            yield leading_to(rows[picked, np.arange(len(source)) % rows.shape[1]], line)
    codes = network.in_type.random(rng, (shape[0], len(source)))
    yield leading_to(codes, line)
    yield leading_to(codes + rng.integers(-2, 3, codes.shape) / 2, line)
