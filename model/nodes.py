"""A layer in its place in a network: its name, and the tensors that it reads."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from popcheck.model.datatypes import Array, Ints
from popcheck.model.io.settings import at_least
from popcheck.model.layers.base import Layer

INPUT = "input"  # the tensor that the host sends
# A batch's widest tensor stays in the processor's cache. A power of two would thrash it.
_BATCH_VALUES = 500_000


def layer_name(index: int) -> str:
    """How reports, RTL instances and memory images all call a layer, and the tensor it gives."""
    return f"layer{index}"


def with_origin(name: str, origin: str | None) -> str:
    """Our name for a layer, with the source's beside it."""
    return f"{name} ({' '.join(origin.split())})" if origin else name


@dataclass(frozen=True)
class Hints:
    """How a trainer meant a layer of tables to be built. No value depends on it."""

    # Above 0, block RAM with words of that many bits. Neurons that have identical wiring then
    # share one memory, as many as fit in a word.
    memory_width: int = 0
    registered: bool = True  # False marks a level of logic that needs no pipeline register

    def __post_init__(self) -> None:
        at_least(0, memory_width=self.memory_width)


NO_HINTS = Hints()


@dataclass(frozen=True, eq=False)
class Node:
    index: int
    layer: Layer
    inputs: tuple[str, ...]
    repeats: int = 1  # rows in a frame
    hints: Hints = NO_HINTS

    @property
    def name(self) -> str:
        return layer_name(self.index)

    @property
    def label(self) -> str:
        return with_origin(self.name, self.layer.origin)

    @property
    def size(self) -> int:
        """Of the tensor that it gives, in one frame."""
        return self.repeats * self.layer.out_len


def evaluate(nodes: Iterable[Node], given: Mapping[str, Ints]) -> dict[str, Ints]:
    """Every tensor, each frames x values, from those that are given."""
    tensors = dict(given)
    for node in nodes:
        operands = zip(node.inputs, node.layer.operands, strict=True)
        rows = (tensors[name].reshape(-1, length) for name, (length, _) in operands)
        tensors[node.name] = node.layer(*rows).reshape(-1, node.size)
    return tensors


def batches(x: Array, widest: int) -> Iterator[Array]:
    """Cut frames into pieces that keep memory flat, if no tensor has over `widest` values."""
    frames = max(1, _BATCH_VALUES // widest)
    return (x[start : start + frames] for start in range(0, max(len(x), 1), frames))
