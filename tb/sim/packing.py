"""How a stream's values lie on the data ports of a design that packs them in its own way."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from popcheck.model.datatypes import BINARY, DataType, Ints, from_bits, to_bits
from popcheck.rtl.generate.streams import Beats, Stream, ceil_div, from_ints, to_ints


@dataclass(frozen=True)
class Packing:
    """The bench works on the beats of `stream`. The design takes and gives words of `bits`."""

    stream: Stream
    lane: DataType  # how the design codes a value
    pitch: int  # bits from one lane to the next
    bits: int
    reverse: bool = False  # the first lane is the highest
    last: bool = False  # one more bit, on top, marks the last beat of a frame

    def __str__(self) -> str:
        lanes = f"{self.stream.lanes} x {self.lane}"
        return lanes if self.pitch == self.lane.bits else f"{lanes} at a pitch of {self.pitch}"

    @property
    def span(self) -> int:
        """How many of a word's bits the lanes reach over."""
        return (self.stream.lanes - 1) * self.pitch + self.lane.bits

    @cached_property
    def used(self) -> int:
        """A word that has a 1 wherever a lane lies."""
        bits = np.zeros((1, self.bits), np.int8)
        bits[:, self._places] = 1
        return to_ints(self._wire.pack(bits))[0]

    @cached_property
    def _places(self) -> Ints:
        starts = np.arange(self.stream.lanes)[:: -1 if self.reverse else 1] * self.pitch
        return np.add.outer(starts, np.arange(self.lane.bits)).ravel()

    @cached_property
    def _wire(self) -> Stream:
        return Stream(BINARY, self.bits, self.bits, self.bits)

    @property
    def _same(self) -> bool:
        ours, tight = self.stream.dtype, self.pitch == self.lane.bits
        return tight and not self.reverse and self.lane.codes_like(ours)

    def encode(self, beats: Beats, rng: np.random.Generator) -> Beats:
        """The words for whole frames, with noise in the bits that no lane covers."""
        if not self._same:
            bits = np.zeros((len(beats), self.bits), np.int8)
            bits[:, self._places] = to_bits(self.stream.values(beats), self.lane)
            beats = self._wire.pack(bits)
        count = ceil_div(self.bits + self.last, 64)
        words = np.pad(beats, ((0, 0), (0, count - beats.shape[1])))
        if spare := 2**self.bits - 1 - self.used:
            words |= rng.bit_generator.random_raw(words.shape) & from_ints([spare], count)
        if self.last:
            words[self.stream.beats - 1 :: self.stream.beats] |= from_ints([1 << self.bits], count)
        return words

    def values(self, words: Beats) -> Ints:
        """Words x lanes."""
        return from_bits(self._wire.values(words).view(np.uint8)[:, self._places], self.lane)

    def decode(self, words: Beats) -> Beats:
        stream = self.stream
        if self._same:
            return words[:, : stream.words] & from_ints([self.used], stream.words)
        whole = Stream(stream.dtype, stream.lanes, stream.lanes, stream.lanes)
        return whole.pack(self.values(words).astype(stream.dtype.storage)) if len(words) else words
