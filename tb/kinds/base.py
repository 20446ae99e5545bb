"""What the bench needs of a kind of layer. A kind that lacks a part cannot be made."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from popcheck.model.datatypes import Bools, DataType, Ints
from popcheck.model.layers.base import Layer, counterpart
from popcheck.model.layers.threshold import Threshold
from popcheck.model.network import Network
from popcheck.model.nodes import Node
from popcheck.rtl.generate.memory import Memory
from popcheck.rtl.generate.options import Fold, Hardware
from popcheck.rtl.units.base import Place, Unit, unit_kind
from popcheck.tb.formal.proof import Proof
from popcheck.tb.formal.prover.gates import Bits
from popcheck.tb.formal.prover.statement import Boxes, Codes, Statement
from popcheck.tb.sim.env import Env, PeProbe
from popcheck.tb.stimulus.draft import Draft

L = TypeVar("L", bound=Layer)
Rng = np.random.Generator
Hits = Mapping[str, Bools]  # by group of bins
Corner = tuple[Network, Hardware]
Corners = dict[str, Callable[[Rng], Corner]]
INT2, INT3 = (DataType.of(bits, signed=True) for bits in (2, 3))
UINT2, UINT3, UINT4 = (DataType.of(bits) for bits in (2, 3, 4))
BOTH_ENDS = "inputs at both ends"


class Kind(ABC, Generic[L]):
    """Its file has the same name as the layer's. A row holds all of the inputs side by side."""

    odds: ClassVar[int] = 1  # of being drawn for a random network
    steered: ClassVar[tuple[str, ...]] = ()  # groups of bins to aim at from a network's input

    def __init__(self, layer: L, fold: Fold) -> None:
        self.layer, self.fold = layer, fold  # PE and SIMD are the lanes out and in

    @abstractmethod
    def bins(self) -> dict[str, Bools]:
        """By group, the bins that some input can reach."""

    @abstractmethod
    def see(self, hit: Hits, *rows: Any, **_: Any) -> None:
        """Mark in `hit` the bins that these rows of each input reach."""

    @abstractmethod
    def directed(self, rng: Rng, seen: Ints) -> Iterator[Ints]:
        """Rows that hit every bin, and whatever else random ones like `seen` would miss."""

    @classmethod
    @abstractmethod
    def example(cls, draft: Draft) -> None:
        """Add a random one, if the draft's tip suits it."""

    @classmethod
    @abstractmethod
    def corners(cls) -> Corners:
        """Tiny designs that between them elaborate all of its RTL.

        Sizes are odd and unequal, so that one parameter used for another shows.
        """

    @classmethod
    @abstractmethod
    def proofs(cls) -> dict[str, Proof]:
        """Small instances whose stream rules are proved."""

    @abstractmethod
    def stated(self, statement: Statement, *rows: Codes) -> Codes | list[Bits]:
        """Its mathematics as gates, for `prove`: the code of each value out, from those in."""

    def boxes(self) -> Boxes:
        """For a kind with long sums: the modules in which `prove` finds their terms."""
        return Boxes()

    def directed_rows(self) -> int:
        """Roughly how many `directed` gives, where that can be many."""
        return 0

    def compared(self, x: Ints) -> tuple[Threshold, Ints] | None:
        """For a kind that ends in thresholds: those, and what these rows bring to them."""
        return None

    def finders(self, hit: Hits, x: Ints) -> Ints:
        """For each bin of the `steered` groups that is new in these rows, one row that hits it."""
        return np.zeros(0, np.int64)

    def probes(self, node: Node, path: str) -> list[PeProbe]:
        """What to record inside the module at `path`. Its links are recorded anyway."""
        return []

    def flip(self, memory: Memory, index: tuple[int, ...]) -> tuple[str, bool]:
        """For a kind with memories: what flipping that bit means, and if any input shows it.

        That is worked out from the model alone, not from the stimulus, which is what is on trial.
        """
        raise NotImplementedError(f"{type(self).__name__} has a memory, and so needs `flip`")


def kind_for(layer: type[Layer]) -> type[Kind[Any]]:
    return counterpart(layer, "popcheck.tb.kinds", Kind)  # type: ignore[type-abstract]


def kind_of(layer: Layer, fold: Fold | None = None) -> Kind[Any]:
    return kind_for(type(layer))(layer, fold or Fold())


def kind_in(env: Env) -> Kind[Any]:
    """That of an env's only layer."""
    layer, into, out = env.nodes[0].layer, env.links[0].stream, env.links[-1].stream
    return kind_of(
        layer, Fold(min(out.lanes, layer.out_len), min(into.lanes, layer.operands[0][0]))
    )


class MovingKind(Kind[L]):
    """A layer that only moves values, so each input has just its two ends to reach."""

    def bins(self) -> dict[str, Bools]:
        return {BOTH_ENDS: np.ones(ends_of(self.layer.operands).shape, bool)}

    def see(self, hit: Hits, *rows: Ints) -> None:
        hit[BOTH_ENDS][:] |= (np.hstack(rows)[:, None] == ends_of(self.layer.operands)).any(axis=0)

    def directed(self, rng: Rng, seen: Ints) -> Iterator[Ints]:
        yield ends_of(self.layer.operands).astype(seen.dtype)


def ends_of(operands: Sequence[tuple[int, DataType]]) -> Ints:
    """A row of the least values, and a row of the greatest."""
    return np.hstack([np.repeat([[t.lo], [t.hi]], length, axis=1) for length, t in operands])


def at_rate(cycles: int, *layers: Layer, port_bits: int | None = None) -> Corner:
    return Network(layers), Hardware(cycles, port_bits=port_bits)


def unit_of(layer: Layer, place: Place) -> Unit:
    return unit_kind(Node(0, layer, ())).unit(place)


def flipped(value: int, bit: int, dtype: DataType) -> int:
    code = int(dtype.encode(np.array([value]))[0]) % 2**dtype.bits ^ 1 << bit
    return int(dtype.decode(np.array([code]))[0])
