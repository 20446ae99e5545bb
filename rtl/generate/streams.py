"""How a frame's values lie in the beats of a stream."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from popcheck.model.datatypes import DataType, Ints, from_bits, to_bits
from popcheck.model.errors import InputError
from popcheck.model.numbers import divisors

Beats = NDArray[np.uint64]  # beats x words, the lowest word first


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


@dataclass(frozen=True)
class Stream:
    """Frames of `size` values, cut into vectors of `length`, sent `lanes` a beat, lane 0 lowest.

    Each vector starts on a new beat. The lanes past its end are padding and mean nothing.
    """

    dtype: DataType
    size: int
    length: int
    lanes: int

    @property
    def bits(self) -> int:
        return self.lanes * self.dtype.bits

    @property
    def port_bits(self) -> int:
        """The width at the top level, where TDATA is a whole number of bytes."""
        return 8 * ceil_div(self.bits, 8)

    @property
    def words(self) -> int:
        return ceil_div(self.bits, 64)

    @property
    def vector_beats(self) -> int:
        return ceil_div(self.length, self.lanes)

    @property
    def beats(self) -> int:
        """In a frame."""
        return self.size // self.length * self.vector_beats

    @property
    def dense(self) -> bool:
        """Whether no lane is ever padding."""
        return self.length % self.lanes == 0

    @cached_property
    def mask(self) -> Beats:
        """The bits that carry values, for each beat of a vector."""
        return self._words(np.ones((1, self.length * self.dtype.bits), np.uint8))

    def narrowed(self, bits: int | None) -> "Stream":
        """The stream with at most `bits` a beat, by a whole ratio if that wastes few of them."""
        if bits is None or self.port_bits <= bits:
            return self
        if not (most := bits // 8 * 8 // self.dtype.bits):
            needed = 8 * ceil_div(self.dtype.bits, 8)
            raise InputError(f"--port-bits {bits}: one value needs {needed}")
        even = max(lanes for lanes in divisors(self.lanes) if lanes <= most)
        return replace(self, lanes=even if 4 * even >= most else most)

    def pack(self, frames: Ints) -> Beats:
        """Beats, with zeros as padding."""
        return self._words(to_bits(frames.reshape(-1, self.length), self.dtype))

    def unpack(self, beats: Beats) -> Ints:
        """Whole frames."""
        return (
            self.values(beats)
            .reshape(-1, self.vector_beats * self.lanes)[:, : self.length]
            .reshape(-1, self.size)
        )

    def octets(self, frames: Ints) -> NDArray[np.uint8]:
        """Beats x bytes, as they lie in a host's memory."""
        return self.pack(frames).view(np.uint8)[:, : self.port_bits // 8]

    def from_octets(self, octets: NDArray[np.uint8]) -> Ints:
        """Whole frames."""
        beats = octets.reshape(-1, width := self.port_bits // 8)
        return self.unpack(np.pad(beats, ((0, 0), (0, -width % 8))).view(np.uint64))

    @property
    def real_octets(self) -> NDArray[np.uint8]:
        """`mask`, as bytes."""
        return self.mask.view(np.uint8)[:, : self.port_bits // 8]

    def values(self, beats: Beats) -> Ints:
        """Beats x lanes, padding included."""
        octets = np.ascontiguousarray(beats).view(np.uint8)
        return from_bits(np.unpackbits(octets, 1, self.bits, "little"), self.dtype)

    def locate(self, beat: int, lane: int = 0) -> tuple[int, int]:
        """The frame and the channel that a lane of the nth beat carries."""
        return beat // self.beats, beat % self.vector_beats * self.lanes + lane

    def _words(self, vectors: NDArray[np.uint8]) -> Beats:
        if not self.dense:
            spare = self.vector_beats * self.bits - vectors.shape[1]
            vectors = np.pad(vectors, ((0, 0), (0, spare)))
        word = np.min_scalar_type(2 ** min(self.bits, 64) - 1)
        flat, width = vectors.ravel(), 8 * word.itemsize * self.words
        # Short rows are slow in NumPy, so each beat is copied as one item, and all packed as one.
        if width > self.bits:
            beat = np.dtype({"names": ["bits"], "formats": [f"V{self.bits}"], "itemsize": width})
            wide = np.zeros(len(flat) // self.bits, beat)
            wide["bits"] = flat.view(beat["bits"])
            flat = wide.view(np.uint8)
        words = np.packbits(flat, bitorder="little").view(word).astype(np.uint64, copy=False)
        return words.reshape(-1, self.words)


def to_hex(beats: Beats, bits: int) -> str:
    """One word a line, as `$readmemh` reads it."""
    text = np.frombuffer(beats[:, ::-1].astype(">u8").tobytes().hex().encode(), np.uint8)
    digits = text.reshape(len(beats), -1)[:, -ceil_div(bits, 4) :]
    return np.pad(digits, ((0, 0), (0, 1)), constant_values=ord("\n")).tobytes().decode()


def from_ints(values: list[int], words: int) -> Beats:
    octets = b"".join(value.to_bytes(8 * words, "little") for value in values)
    return np.frombuffer(octets, np.uint64).reshape(len(values), words)


def to_ints(beats: Beats) -> list[int]:
    if beats.shape[1] == 1:
        return list(beats[:, 0].tolist())
    return [int.from_bytes(beat.tobytes(), "little") for beat in beats]
