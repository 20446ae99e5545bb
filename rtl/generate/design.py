"""A design as plain data: instances, and the links between them. It is all that the bench needs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from popcheck.model.network import Network
from popcheck.rtl.generate.options import Hardware
from popcheck.rtl.generate.streams import Stream

Role = Literal["layer", "fork", "buffer", "converter"]
FIRST_LINK = "s_axis"


@dataclass(frozen=True)
class Link:
    """One stream in the top level, whose signals are `{name}_tdata`, `_tvalid` and `_tready`."""

    name: str  # of the instance that drives it; a fork's outputs add their number
    tensor: str
    stream: Stream


@dataclass(frozen=True)
class Instance:
    name: str
    role: Role
    layer: str  # that it is or feeds. A fork, and what leads to the output, name the one before
    inputs: tuple[str, ...]  # links
    outputs: tuple[str, ...]
    cycles: int  # for one frame
    depth: int = 0  # the beats that a buffer holds
    files: tuple[str, ...] = ()  # its generated module and its memory images
    weights: Stream | None = None  # as the top level takes them, for one vector
    weight_cycles: int = 0  # in which one vector's weights can arrive

    @property
    def weight_port(self) -> str:
        return f"s_axis_{self.name}_weights"

    @property
    def weight_file(self) -> str:
        return f"{self.name}_weights.hex"


@dataclass(frozen=True, eq=False)
class Design:
    network: Network
    options: Hardware  # with nothing left to choose
    links: tuple[Link, ...]  # from the input to the output, each after all that lead to it
    instances: tuple[Instance, ...]  # in the same order
    opaque: bool = False  # only the ports are known, and `cycles` is a guess

    @cached_property
    def link(self) -> dict[str, Link]:
        return {link.name: link for link in self.links}

    @cached_property
    def layers(self) -> dict[str, Instance]:
        return {each.name: each for each in self.instances if each.role == "layer"}

    @property
    def streamed(self) -> list[Instance]:
        """The layers whose weights arrive on a port of their own."""
        return [each for each in self.instances if each.weights]

    @cached_property
    def cycles(self) -> int:
        """Predicted, for one frame."""
        fed = (self.network.named[each.name].repeats * each.weight_cycles for each in self.streamed)
        return max(*fed, *(each.cycles for each in self.instances), 1)

    @property
    def s(self) -> Stream:
        return self.links[0].stream

    @property
    def m(self) -> Stream:
        return self.links[-1].stream
