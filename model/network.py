"""`Network`: what every source becomes, and what all hardware is made from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from popcheck.model import limits
from popcheck.model.datatypes import Array, DataType, Ints
from popcheck.model.errors import InputError, about, at_most
from popcheck.model.host import Line, Step, run_steps
from popcheck.model.layers.argmax import Argmax
from popcheck.model.layers.base import Layer
from popcheck.model.multipliers import on_one_scale
from popcheck.model.nodes import INPUT, NO_HINTS, Hints, Node, batches, evaluate, layer_name

LabelRule = Literal["argmax", "last_argmax", "highest_bit", "above", "value"]
_LISTED_BITS = 25  # float32 tells no more values apart
_SOFTMAXES = ("softmax", "log_softmax")
_SOFTMAX_GAP = 2.0**-16  # a float32 softmax still tells the greatest score from one this far below


@dataclass(frozen=True)
class Column:
    """A named column of a table. Text becomes its position in `categories`, or -1 if unseen."""

    name: str
    categories: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Network:
    """A graph of integer layers between two lists of host steps. It is the reference model.

    Layer n gives the tensor `layer{n}`, and the last layer gives the output. `reads` names the
    tensors that each layer takes: `input`, or those of earlier layers. By default each takes the
    one before it. `hints`, if given, has an entry for each layer too.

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
    reads: tuple[tuple[str, ...], ...] = ()
    hints: tuple[Hints, ...] = ()
    out_shape: tuple[int, ...] = ()  # of one frame of scores in the source, where that is known

    def __post_init__(self) -> None:
        if not self.layers:
            raise InputError("a network needs at least one layer")
        for name in ("layers", "head", "tail", "classes", "columns", "ending", "ranking"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        shape = tuple(map(int, self.input_shape)) or (self.layers[0].operands[0][0],)
        object.__setattr__(self, "input_shape", shape)
        if self.label_rule not in get_args(LabelRule):
            raise InputError(f"unknown label rule {self.label_rule!r}")
        for name in list(self.sizes)[:-1]:
            if not self.readers[name]:
                raise InputError(f"no layer reads {name}; remove it, or make it the last")

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """Each layer in its place, after all that it reads."""
        count = len(self.layers)
        reads = self.reads or [(layer_name(i - 1) if i else INPUT,) for i in range(count)]
        hints = self.hints or [NO_HINTS] * count
        if len(reads) != count or len(hints) != count:
            raise InputError(f"`reads` and `hints` need an entry for each of the {count} layers")
        tensors, nodes = {INPUT: (self.in_size, self.in_type)}, []
        for index, layer in enumerate(self.layers):
            node = Node(index, layer, tuple(reads[index]), hints=hints[index])
            with about(node.label):
                nodes.append(node := replace(node, repeats=_rows(node, tensors)))
                at_most(node.size, limits.FRAME_VALUES, "values", "use a smaller map")
                tensors[node.name] = node.size, layer.out_type
        return tuple(nodes)

    @cached_property
    def named(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    @cached_property
    def readers(self) -> dict[str, list[Node]]:
        """By tensor. A node that reads one twice is listed twice."""
        found: dict[str, list[Node]] = {name: [] for name in self.sizes}
        for node in self.nodes:
            for name in node.inputs:
                found[name].append(node)
        return found

    @cached_property
    def sizes(self) -> dict[str, int]:
        """Values in a frame, by tensor."""
        return {INPUT: self.in_size} | {node.name: node.size for node in self.nodes}

    @cached_property
    def types(self) -> dict[str, DataType]:
        return {INPUT: self.in_type} | {node.name: node.layer.out_type for node in self.nodes}

    @cached_property
    def in_size(self) -> int:
        at_most(prod(self.input_shape), limits.FRAME_VALUES, "inputs", "use a smaller input")
        return int(run_steps(self.head, np.zeros((0, prod(self.input_shape)))).shape[1])

    @property
    def in_type(self) -> DataType:
        return self.layers[0].operands[0][1]

    @property
    def out_name(self) -> str:
        return self.nodes[-1].name

    @property
    def out_size(self) -> int:
        return self.nodes[-1].size

    @property
    def out_type(self) -> DataType:
        return self.layers[-1].out_type

    def batches(self, x: Array) -> Iterator[Array]:
        """Cut frames into pieces that keep memory flat however many there are."""
        return batches(x, max(self.sizes.values()))

    def encode(self, x: ArrayLike) -> Ints:
        """Inputs in the source's units, as the frames that the hardware takes. Never rounds."""
        flat = arrange(x, self.input_shape).reshape(-1, prod(self.input_shape))
        try:
            return np.concatenate(
                [self.in_type.check(run_steps(self.head, b), "inputs") for b in self.batches(flat)]
            )
        except InputError as error:
            raise InputError(f"{error}; check the data, --input-scale and --input-type") from None

    def activations(self, frames: Ints) -> dict[str, Ints]:
        """Every tensor by name, for these encoded frames."""
        return evaluate(self.nodes, {INPUT: frames})

    def run(self, frames: Ints) -> Ints:
        """What the hardware must give for these encoded frames."""
        return np.concatenate([self.activations(b)[self.out_name] for b in self.batches(frames)])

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
        """The same classifier with the label picked in hardware. Its one score is the label.

        Where the classes differ in bias or scale, the hardware ranks them as whole numbers. So it
        may pick another of two classes whose float32 scores differ only in their last bits.
        """
        if isinstance(self.layers[-1], Argmax):
            return self
        added: list[Layer] = []
        if self.label_rule != "argmax" or not self._tail_keeps_order():
            steps, gap = self.up_to_a_softmax
            line = Line.of(steps, self.out_size) if self.label_rule == "argmax" else None
            if not line or self.out_type.bipolar or np.abs(line.scale).min() <= gap:
                raise InputError(
                    "the label is not the greatest of the last layer's integers, each scaled and "
                    "shifted, so an argmax in hardware would change it; leave out --argmax"
                )
            added.append(on_one_scale(line, self.out_type))
        added.append(Argmax(self.out_size, added[0].out_type if added else self.out_type))
        names = (layer_name(len(self.layers) - 1 + at) for at in range(len(added)))
        return replace(
            self,
            layers=(*self.layers, *added),
            reads=(*(node.inputs for node in self.nodes), *((name,) for name in names)),
            hints=(*(node.hints for node in self.nodes), *(NO_HINTS for _ in added)),
            tail=(),
            out_shape=(),
            label_rule="value",
            ending=(),
            ranking=(),
        )

    @property
    def up_to_a_softmax(self) -> tuple[list[Step], float]:
        """The steps that lead to the label, and how far apart their results must be to count."""
        steps = [*self.tail, *self.ranking]
        return (steps[:-1], _SOFTMAX_GAP) if steps and steps[-1].op in _SOFTMAXES else (steps, 0.0)

    def _tail_keeps_order(self) -> bool:
        """Whether all up to the label is one strictly rising function, the same for each class."""
        out, previous, (steps, gap) = self.out_type, -np.inf, self.up_to_a_softmax
        if not steps:
            return True
        if out.bits > _LISTED_BITS or any(step.op in ("take", *_SOFTMAXES) for step in steps):
            return False
        for values in self.batches(out.values.astype(out.storage)):
            scores = run_steps(steps, np.repeat(values[:, None], self.out_size, axis=1))
            rises = np.diff([previous, *scores[:, 0]]) > gap
            if np.any(scores != scores[:, :1]) or not rises.all():
                return False
            previous = scores[-1, 0]
        return True


def _rows(node: Node, tensors: Mapping[str, tuple[int, DataType]]) -> int:
    """How many rows of each input the node takes in a frame, given each tensor's size and type."""
    if len(node.inputs) != len(node.layer.operands):
        raise InputError(f"takes {len(node.layer.operands)} tensors but reads {len(node.inputs)}")
    rows = set()
    for name, (length, wanted) in zip(node.inputs, node.layer.operands, strict=True):
        if name not in tensors:
            raise InputError(f"reads {name!r}, which is neither the input nor an earlier layer")
        size, given = tensors[name]
        if size % length or not size:
            raise InputError(f"takes {length} values but gets {size}")
        if given != wanted:
            raise InputError(f"takes {wanted!r} but gets {given!r}")
        rows.add(size // length)
    if len(rows) > 1:
        raise InputError(f"its inputs have {' and '.join(map(str, sorted(rows)))} rows in a frame")
    return rows.pop()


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
