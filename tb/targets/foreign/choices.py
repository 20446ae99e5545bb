"""Every way in which `dut.toml` and the ports' widths allow a design's streams to be read."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from popcheck.model.datatypes import DataType, Ints
from popcheck.model.errors import InputError, about
from popcheck.model.network import Network
from popcheck.model.nodes import INPUT
from popcheck.rtl.generate.options import Fold
from popcheck.rtl.generate.streams import Stream
from popcheck.tb.targets.foreign import layouts
from popcheck.tb.targets.foreign.adapter import LONGEST_FOUND_LATENCY, InnerLink, data_bits
from popcheck.tb.targets.foreign.binding import weights_of
from popcheck.tb.targets.foreign.function import Function
from popcheck.tb.targets.foreign.hierarchy import Module
from popcheck.tb.targets.foreign.matches import Match
from popcheck.tb.targets.foreign.settings import Lanes, Matrix


@dataclass(frozen=True, eq=False)
class Choices:
    """For one link, the likeliest first."""

    matches: Sequence[Match]
    latencies: Sequence[int] = ()  # none for a link that has a valid

    @property
    def open(self) -> bool:
        return len(self.matches) > 1 or len(self.latencies) > 1


class Chooser:
    """`tensors` are the model's on some frames. They show how wide a link must be at least."""

    def __init__(self, module: Module, network: Network, tensors: Mapping[str, Ints]) -> None:
        self._module, self._dut, self._network, self._tensors = module, module.dut, network, tensors
        self._matrix = self._dut.matrix or Matrix()

    def source(self) -> Choices:
        dut = self._dut
        with about("input"):
            return Choices(self._port("input", [INPUT], self._matrix.simd, dut.takes_whole_frames))

    def sink(self, tensors: Sequence[str], source: Match) -> Choices:
        """`tensors` are those that the output may be. With weights, it depends on the source."""
        dut = self._dut
        whole = dut.takes_whole_frames and not (
            dut.output.ready or (dut.output.valid and not dut.is_hls)
        )
        with about("output"):
            matches = self._port("output", tensors, self._matrix.pe, whole)
        if "weights" in dut.streams and (len(matches) > 1 or dut.input.lanes == "auto"):
            matches = [each for each in matches if self._fills_weights(source, each)]
        return Choices(matches, self._latencies(dut.latency) if dut.latency is not None else ())

    def tap(self, tap: InnerLink) -> Choices:
        link, network = tap.link, self._network
        tensors = [self._tensor(link.tensor)] if link.tensor else list(network.sizes)
        matches = []
        for name in tensors:
            lanes = link.lanes if isinstance(link.lanes, int) else None
            lanes = lanes if link.valid else network.sizes[name]
            with suppress(*() if link.tensor else (InputError,)):
                found = self._possible(link, name, tap.bits, lanes, gives=True)
                matches += found or (
                    [self._stated(link, name, tap.bits, lanes, True)]
                    if link.tensor and lanes
                    else []
                )
        if link.tensor and not matches:
            raise InputError(
                f"no lanes of {link.tensor}'s values fill {tap.bits} bits; give `lanes` and `type`"
            )
        return Choices(matches, () if link.valid else self._latencies(link.latency))

    def _tensor(self, given: str) -> str:
        """By our name for it, or by the source's for its layer."""
        names = {node.layer.origin: node.name for node in self._network.nodes}
        names |= {name: name for name in self._network.sizes}
        if given not in names:
            labels = ", ".join([INPUT, *(node.label for node in self._network.nodes)])
            raise InputError(f"the model has no tensor {given!r}; it has {labels}")
        return names[given]

    def _latencies(self, given: int | str | None) -> Sequence[int]:
        if isinstance(given, int):
            return [given]
        return range(LONGEST_FOUND_LATENCY + 1 if self._dut.clock else 1)

    def _whole(self, tensor: str) -> Stream:
        network = self._network
        node = network.named.get(tensor)
        length = node.layer.out_len if node else network.layers[0].operands[0][0]
        return Stream(network.types[tensor], network.sizes[tensor], length, length)

    def _stated(self, pins: Lanes, tensor: str, bits: int, lanes: int | None, gives: bool) -> Match:
        whole = self._whole(tensor)
        stream = layouts.with_lanes(whole, lanes or whole.length)
        return Match(tensor, layouts.stated(pins, stream, bits, gives))

    def _possible(
        self, pins: Lanes, tensor: str, bits: int, lanes: int | None, gives: bool
    ) -> list[Match]:
        values, whole = self._tensors[tensor], self._whole(tensor)
        seen = DataType(min(values.min(), 0), max(values.max(), 0)) if gives else None
        # FINN trims its sums, and AXI-Stream pads to bytes. Any other port is one whole number.
        if (self._dut.preset or "").lower().startswith("finn"):
            found = layouts.possible(pins, whole, bits, lanes, seen, "any")
        else:
            padded = pins is not self._dut.output or "tdata" in pins.data[0].lower()
            found = layouts.possible(pins, whole, bits, lanes, seen, "tight" if padded else "whole")
        return [Match(tensor, each) for each in found]

    def _port(
        self, stream: str, tensors: Sequence[str], folded: int | None, whole: bool
    ) -> list[Match]:
        pins, gives = self._dut.streams[stream], stream == "output"
        bits, lanes = data_bits(self._module, pins), pins.lanes if pins.lanes != "auto" else None
        if lanes and folded and lanes != folded:
            raise InputError(f"`lanes` is {lanes}, but [matrix] makes it {folded}; keep one")
        lanes, sizes = lanes or folded, self._network.sizes
        if whole and lanes not in (None, sizes[tensors[0]]):
            raise InputError("without handshakes a frame is one beat; leave out lanes, pe and simd")
        function = isinstance(self._network.layers[0], Function)
        whole |= function and not gives and not pins.size  # its size was taken from one beat
        untyped = function and gives and not pins.type
        refusal = None
        try:
            given = self._stated(
                pins, tensors[0], bits, sizes[tensors[0]] if whole else lanes, gives
            )
            if pins.lanes != "auto" and not untyped:
                return [given]
        except InputError as error:
            if lanes and pins.lanes != "auto" and not untyped:
                raise
            refusal = None if untyped else error
        found = [
            r
            for name in tensors
            for r in self._possible(pins, name, bits, sizes[name] if whole else lanes, gives)
        ]
        if found:
            return found
        raise refusal or InputError(
            f"no lanes of its {sizes[tensors[0]]} values in a frame fill the {bits} bits of "
            f"{', '.join(pins.data)}; check the model, or give `lanes`, `type` and `pitch`"
        )

    def _fills_weights(self, source: Match, sink: Match) -> bool:
        fold = Fold(sink.packing.stream.lanes, source.packing.stream.lanes)
        with suppress(InputError):
            packing = weights_of(self._network.nodes, fold, self._module)[0].packing
            return packing is not None and packing.bits - packing.span < max(8, packing.pitch)
        return False
