"""What the planner needs to know of a piece of hardware, and of a kind of layer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar, cast

import numpy as np

from popcheck.model.datatypes import DataType, Ints
from popcheck.model.layers.base import Layer, counterpart
from popcheck.model.nodes import Node
from popcheck.rtl.generate import syntax
from popcheck.rtl.generate.memory import Memory
from popcheck.rtl.generate.options import Fold, Hardware
from popcheck.rtl.generate.schedule import Schedule
from popcheck.rtl.generate.streams import Stream, ceil_div

L = TypeVar("L", bound=Layer)


@dataclass(frozen=True, eq=False)
class Unit:
    """A handwritten module with its parameters, between streams."""

    module: str
    parameters: syntax.Parameters
    inputs: tuple[Stream, ...]
    m: Stream
    takes: tuple[Schedule, ...]  # for each input
    gives: Schedule
    latency: int  # cycles from taking the last beat that an output needs to offering that output
    # For each beat out, the last beat in that it needs. None if that one has the same slot.
    needs: Ints | None = None
    memories: Sequence[Memory] = ()
    weights: Stream | None = None  # if they come on a stream of their own
    body: Callable[[], list[str]] | None = None  # of a layer's module, if not just the instance
    lut_levels: int = 0  # layers of tables in a row, up to its output

    @classmethod
    def even(
        cls, module: str, parameters: syntax.Parameters, s: Stream, m: Stream, latency: int = 1
    ) -> "Unit":
        """One that can move a beat in every cycle on both sides."""
        takes, gives = Schedule.even(s.beats), Schedule.even(m.beats)
        return cls(module, parameters, (s,), m, (takes,), gives, latency)

    @classmethod
    def reducing(cls, module: str, parameters: syntax.Parameters, s: Stream, m: Stream) -> "Unit":
        """One whose results come with the last beats of each vector."""
        slots = np.arange(s.vector_beats - m.vector_beats, s.vector_beats)
        gives = Schedule(slots, s.vector_beats).repeated(s.size // s.length)
        return cls(module, parameters, (s,), m, (Schedule.even(s.beats),), gives, 1)

    @property
    def s(self) -> Stream:
        return self.inputs[0]

    @property
    def cycles(self) -> int:
        """For one frame."""
        return max(schedule.cycles for schedule in (*self.takes, self.gives))

    def offers(self, period: int) -> Ints:
        """The cycles in which it offers each beat, counted from its start."""
        times = self.gives.times(period)
        lag = 0 if self.needs is None else np.max(self.takes[0].times(period)[self.needs] - times)
        return times + lag + self.latency

    @property
    def ports(self) -> list[syntax.Port]:
        """Of a layer's generated module."""
        ports = list(syntax.CLOCK)
        for name, stream in zip(input_ports(len(self.inputs)), self.inputs, strict=True):
            ports += syntax.stream_ports(name, stream.bits)
        ports += syntax.stream_ports("m_axis", self.m.bits)
        if self.weights:
            ports += syntax.stream_ports("s_axis_weights", self.weights.bits)
        return ports

    def statements(self) -> list[str]:
        """The body of that module."""
        if self.body:
            return self.body()
        wires = {name: name for _, _, name in self.ports}
        return [syntax.instance(self.module, "core", self.parameters, wires)]


def input_ports(count: int) -> list[str]:
    return ["s_axis"] if count == 1 else [f"s_axis{slot}" for slot in range(count)]


def joining(unit: Unit, dtype: DataType) -> list[str]:
    """A body for a module that takes its inputs side by side, each widened to `dtype`."""
    names, body = input_ports(len(unit.inputs)), []
    for name, stream in zip(names, unit.inputs, strict=True):
        sizes = {"LANES": stream.lanes, "IN_W": stream.dtype.bits, "OUT_W": dtype.bits}
        sizes |= {"SIGNED": stream.dtype.signed, "BIPOLAR": stream.dtype.bipolar}
        wires = {"values": f"{name}_tdata", "widened": f"{name}_wide"}
        body.append(
            f"  logic [{stream.lanes * dtype.bits - 1}:0] {name}_wide;\n"
            + syntax.instance("popcheck_widen", f"{name}_widen", sizes, wires)
        )
    wires = syntax.CLOCK_WIRES | syntax.connect("s_axis", names, [f"{n}_wide" for n in names])
    wires |= syntax.connect("m_axis", ["m_axis"])
    return [*body, syntax.instance(unit.module, "core", unit.parameters, wires)]


@dataclass(frozen=True, eq=False)
class Place:
    """What the planner has chosen for a layer, and what lies around it."""

    lanes: int  # one of its `lane_choices`
    period: int = 1  # the cycles that the design takes for a frame
    fold: Fold | None = None  # for a matrix
    hardware: Hardware = field(default_factory=Hardware)
    before: Unit | None = None  # the layer that feeds its first input
    last: bool = True


class UnitKind(ABC, Generic[L]):
    """The hardware for one kind of layer. Its file has the same name as the layer's."""

    title: ClassVar[str]  # in reports

    def __init__(self, node: Node) -> None:
        self.node, self.layer, self.repeats = node, cast(L, node.layer), node.repeats

    @abstractmethod
    def lane_choices(self) -> dict[int, int]:
        """Cycles a frame, for each number of lanes that the planner may choose."""

    @abstractmethod
    def unit(self, place: Place) -> Unit: ...

    def any_lanes(self, length: int) -> dict[int, int]:
        """`lane_choices` for a module that takes a beat a cycle, and whose rows may be padded."""
        return {lanes: self.repeats * ceil_div(length, lanes) for lanes in range(1, length + 1)}

    def stream(self, dtype: DataType, length: int, lanes: int) -> Stream:
        """One whose vectors are the layer's rows."""
        return Stream(dtype, self.repeats * length, length, lanes)


def unit_kind(node: Node) -> UnitKind[Any]:
    found = counterpart(type(node.layer), "popcheck.rtl.units", UnitKind)  # type: ignore[type-abstract]
    return found(node)
