"""`Network`: what every source becomes, and what all hardware is made from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from popcheck.model import limits
from popcheck.model.datatypes import Array, DataType, Ints
from popcheck.model.errors import InputError, about, at_most
from popcheck.model.host import Step, run_steps
from popcheck.model.layers import Argmax, Layer

LabelRule = Literal["argmax", "last_argmax", "highest_bit", "above", "value"]
# A batch's widest activation stays in the processor's cache. A power of two would thrash it.
_BATCH_VALUES = 500_000
_SOFTMAXES = ("softmax", "log_softmax")
_SOFTMAX_GAP = 2.0**-16  # a float32 softmax still tells the greatest score from one this far below


def layer_name(index: int) -> str:
    """How reports, RTL instances and memory images all call a layer."""
    return f"layer{index}"


@dataclass(frozen=True)
class Column:
    """A named column of a table. Text becomes its position in `categories`, or -1 if unseen."""

    name: str
    categories: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Network:
    """Integer layers between two lists of host steps. Running it is the reference model.

    `head` turns a flattened input into the first layer's integers, and `tail` turns the last
    layer's integers into scores in the source's units. `ending` turns the scores into the source's
    real output, such as by a sigmoid. `label_rule` picks the class, from the scores as the steps
    of `ranking` leave them:

    - `argmax`: the first of the greatest scores;
    - `last_argmax`: the last of them;
    - `highest_bit`: the last score that is positive, or 0 if none is;
    - `above`: 1 if the only score is above `label_cut`, else 0;
    - `value`: the only score is the class.

    `input_range` is the span of inputs that the head was made for, where that is known.
    """

    layers: tuple[Layer, ...]
    input_shape: tuple[int, ...] = ()  # of one input; by default one row of the first layer
    head: tuple[Step, ...] = ()
    tail: tuple[Step, ...] = ()
    label_rule: LabelRule = "argmax"
    label_cut: float = 0.0
    input_range: tuple[float, float] | None = None
    classes: tuple[str, ...] = ()
    columns: tuple[Column, ...] = ()  # the inputs, for a network trained on a table
    label_column: str = ""
    ending: tuple[Step, ...] = ()
    ranking: tuple[Step, ...] = ()

    def __post_init__(self) -> None:
        if not self.layers:
            raise InputError("a network needs at least one layer")
        for name in ("layers", "head", "tail", "classes", "columns", "ending", "ranking"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        shape = tuple(map(int, self.input_shape)) or (self.layers[0].in_len,)
        object.__setattr__(self, "input_shape", shape)
        if self.label_rule not in get_args(LabelRule):
            raise InputError(f"unknown label rule {self.label_rule!r}")
        for index, layer in enumerate(self.layers):
            with about(layer_name(index)):
                at_most(self.sizes[index + 1], limits.FRAME_VALUES, "values", "use a smaller map")
                if self.sizes[index] % layer.in_len or not self.sizes[index]:
                    raise InputError(f"takes {layer.in_len} values but gets {self.sizes[index]}")
                if index and layer.in_type != (given := self.layers[index - 1].out_type):
                    raise InputError(f"takes {layer.in_type!r} but gets {given!r}")

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """Values in a frame at the input of each layer, and after the last."""
        at_most(prod(self.input_shape), limits.FRAME_VALUES, "inputs", "use a smaller input")
        sizes = [run_steps(self.head, np.zeros((0, prod(self.input_shape)))).shape[1]]
        for layer in self.layers:
            sizes.append(sizes[-1] // layer.in_len * layer.out_len)
        return tuple(sizes)

    @property
    def in_type(self) -> DataType:
        return self.layers[0].in_type

    @property
    def out_type(self) -> DataType:
        return self.layers[-1].out_type

    def repeats(self, index: int) -> int:
        """How many rows layer `index` takes in a frame."""
        return self.sizes[index] // self.layers[index].in_len

    def batches(self, x: Array) -> Iterator[Array]:
        """Cut frames into pieces that keep memory flat however many there are."""
        frames = max(1, _BATCH_VALUES // max(self.sizes))
        return (x[start : start + frames] for start in range(0, max(len(x), 1), frames))

    def encode(self, x: ArrayLike) -> Ints:
        """Inputs in the source's units, as the frames that the hardware takes. Never rounds."""
        flat = arrange(x, self.input_shape).reshape(-1, prod(self.input_shape))
        try:
            return np.concatenate(
                [self.in_type.check(run_steps(self.head, b), "inputs") for b in self.batches(flat)]
            )
        except InputError as error:
            raise InputError(f"{error}; check the data, --input-scale and --input-type") from None

    def activations(self, frames: Ints) -> list[Ints]:
        """The frames at the input of each layer, and after the last."""
        values = [frames]
        for layer, size in zip(self.layers, self.sizes[1:], strict=True):
            values.append(layer(values[-1].reshape(-1, layer.in_len)).reshape(-1, size))
        return values

    def run(self, frames: Ints) -> Ints:
        """What the hardware must give for these encoded frames."""
        return np.concatenate([self.activations(batch)[-1] for batch in self.batches(frames)])

    def decode(self, outputs: Ints) -> tuple[Array, Ints]:
        """Scores and labels, from the frames that the hardware gives."""
        scores = run_steps(self.tail, outputs)
        return scores, self.labels(scores)

    def output(self, scores: Array) -> Array:
        """What the source gives for these scores, as frames x values."""
        return run_steps(self.ending, scores)

    def labels(self, scores: Array) -> Ints:
        scores = run_steps(self.ranking, scores)
        if self.label_rule == "argmax":
            labels = scores.argmax(axis=1)
        elif self.label_rule == "last_argmax":
            labels = scores.shape[1] - 1 - scores[:, ::-1].argmax(axis=1)
        elif self.label_rule == "highest_bit":
            labels = ((scores > 0) * np.arange(scores.shape[1])).max(axis=1)
        else:
            labels = scores[:, 0] > self.label_cut if self.label_rule == "above" else scores[:, 0]
        return np.asarray(labels, np.int64)

    def predict(self, x: ArrayLike) -> tuple[Array, Ints]:
        """Scores and labels for inputs in the source's units."""
        return self.decode(self.run(self.encode(x)))

    def with_argmax(self) -> "Network":
        """The same classifier with the label picked in hardware. Its one score is the label."""
        if isinstance(self.layers[-1], Argmax):
            return self
        if self.label_rule != "argmax" or not self._tail_keeps_order():
            raise InputError(
                "the label is not simply the greatest of the last layer's integers, so an argmax "
                "in hardware would change it; leave out --argmax"
            )
        layers = (*self.layers, Argmax(self.sizes[-1], self.out_type))
        return replace(self, layers=layers, tail=(), label_rule="value", ending=(), ranking=())

    def _tail_keeps_order(self) -> bool:
        """Whether all up to the label is one strictly rising function, the same for each class."""
        out, previous = self.out_type, -np.inf
        steps, gap = [*self.tail, *self.ranking], 0.0
        if steps and steps[-1].op in _SOFTMAXES:
            steps, gap = steps[:-1], _SOFTMAX_GAP
        if not steps:
            return True
        if any(step.op in ("take", *_SOFTMAXES) for step in steps):
            return False
        for values in self.batches(np.arange(out.lo, out.hi + 1, out.step).astype(out.storage)):
            scores = run_steps(steps, np.repeat(values[:, None], self.sizes[-1], axis=1))
            rises = np.diff([previous, *scores[:, 0]]) > gap
            if np.any(scores != scores[:, :1]) or not rises.all():
                return False
            previous = scores[-1, 0]
        return True


def arrange(x: ArrayLike, shape: tuple[int, ...]) -> Array:
    """Bring a set of inputs, or one alone, to frames x `shape`.

    Flat rows are read in the model's own order. Maps with the channels at the other end (NHWC
    for NCHW, or the reverse) are transposed. A flat model takes any array of the right size.
    """
    array = np.asarray(x)
    wanted = tuple(size for size in shape if size != 1)
    for frames in (array, array[None]):
        given = tuple(size for size in frames.shape[1:] if size != 1)
        if frames.ndim == 0 or prod(given) != prod(wanted):
            continue
        if given == wanted or len(given) == 1 or len(wanted) == 1:
            return frames.reshape(len(frames), *shape)
        for source, target in ((-1, 1), (1, -1)):
            moved = np.moveaxis(frames.reshape(len(frames), *given), source, target)
            if moved.shape[1:] == wanted:
                return moved.reshape(len(frames), *shape)
    raise InputError(
        f"the data has shape {array.shape}, but the model takes frames of shape {shape} "
        f"({prod(shape)} values); check that the data belongs to this model"
    )
