"""The usual ways in which a host and a board misunderstand each other."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from popcheck.model.datatypes import Array, Ints
from popcheck.model.host import run_steps
from popcheck.model.network import Network
from popcheck.rtl.generate.design import Design
from popcheck.rtl.generate.streams import Stream

_WORDS = (2, 4, 8, 16, 32, 64)  # bytes, as buses and DMAs have them
_SCALES = {"255": 255, "1/255": 1 / 255, "256": 256, "1/256": 1 / 256, "2": 2, "1/2": 1 / 2}
_REVERSED = "the bytes of each {}-bit word of the {} are reversed. The lowest goes first"
_INVERTED = "the top bit of each {} is inverted, as when signed and unsigned are mixed up"
_STRAY = "bits that hold no value are set, as by sign extension. Mask them"
TELLING_BYTES = 6
_MOST_LATE = 4  # frames
_MOST_SHIFTS = 256  # by less than a frame


@dataclass(frozen=True)
class Cause:
    name: str
    text: str


Causes = tuple[Cause, ...]


def explanations(design: Design, x: Array, octets: Array, frames: int, whole: bool) -> list[Causes]:
    """The shortest lists of causes with which the dump is right on the first `frames` of `x`.

    If the dump should be `whole`, its length must suit them too.
    """
    stream, found = design.m, []
    inputs = _inputs(design, x[:frames])
    expected = [(causes, stream.octets(design.network.run(sent))) for causes, sent in inputs]
    for (read, beats, held), (sent, right) in product(_readings(stream, octets, frames), expected):
        for late, count in _shifts(stream):
            got, due = beats[max(count, 0) :], right[max(-count, 0) :]
            due, surplus = due[: len(got)], held - len(x) * stream.beats
            fits = (
                surplus in (0, -1, count)
                or (not whole and surplus > 0)
                or (not read and surplus < 0)
            )
            if fits and np.array_equal(got[: len(due)], due) and _is_telling(due, stream):
                found.append((*sent, *read, *late))
    return [each for each in dict.fromkeys(found) if len(each) == min(map(len, found))]


def flattening(design: Design, x: Array, frames: Array) -> Iterator[Cause]:
    """Wrong scales with which `x` gives these frames. Those are all alike, and so prove little."""
    for causes, sent in _inputs(design, x):
        for cause in (each for each in causes if each.name == "input scale"):
            if np.array_equal(design.m.octets(design.network.run(sent)).ravel(), frames.ravel()):
                yield Cause(cause.name, f"it would also be so if {cause.text}")


def _is_telling(beats: Array, stream: Stream) -> bool:
    """Whether these change enough from frame to frame that no chance would match them."""
    before = np.concatenate([np.zeros_like(beats[: stream.beats]), beats[: -stream.beats]])
    return bool(np.count_nonzero(beats != before[: len(beats)]) >= TELLING_BYTES)


def _shifts(stream: Stream) -> Iterator[tuple[Causes, int]]:
    """How many beats come before the first that is due."""
    yield (), 0
    whole = range(stream.beats, (_MOST_LATE + 1) * stream.beats, stream.beats)
    for count in (*whole, *range(1, min(stream.beats, _MOST_SHIFTS))):
        amount, unit = (count, "beat") if count % stream.beats else (count // stream.beats, "frame")
        much = f"{amount} {unit}{'s' * (amount > 1)}"
        stale = (
            f"the dump is {much} late. Reset the design and empty the DMA before the first frame"
        )
        lost = f"the dump lacks its first {much}. Start to receive before you send"
        yield (Cause(f"{unit} late", stale),), count
        yield (Cause(f"{unit} lost", lost),), -count


def _readings(stream: Stream, octets: Array, frames: int) -> Iterator[tuple[Causes, Array, int]]:
    """The dump's start as beats x bytes, read in each way, and the beats that it then holds."""
    width, count = stream.port_bits // 8, (frames + _MOST_LATE) * stream.beats
    real = np.resize(stream.real_octets, (count, width))
    tops = np.resize(stream.octets(np.full((1, stream.size), _top_bit(stream))), real.shape)
    stray = Cause("sign" if stream.dtype.signed else "word padding", _STRAY)
    for causes, cleaned in _layouts(octets, width, width * stream.beats):
        beats, held = _in_rows(cleaned, width)[:count], len(cleaned) // width
        yield causes, beats, held
        if (beats & ~real[: len(beats)]).any():
            yield (*causes, stray), beats & real[: len(beats)], held
        if not causes:
            yield (Cause("sign", _INVERTED.format("output")),), beats ^ tops[: len(beats)], held


def _layouts(octets: Array, beat: int, frame: int) -> Iterator[tuple[Causes, Array]]:
    """The dump without padding and with its bytes in order. `beat` and `frame` are in bytes."""
    rooms = {(beat, beat): ""}
    for unit, used in (("beat", beat), ("byte", 1), ("frame", frame)):
        for room in sorted({-(-used // word) * word for word in _WORDS} - {used}):
            rooms.setdefault((used, room), unit)
    for (used, room), unit in rooms.items():
        text = f"each {unit} lies in {room} bytes. Keep only the first {used}"
        padded = (Cause("word padding", text),) * bool(unit)
        for group in dict.fromkeys((1, room, *_WORDS[:3])):
            swapped = (Cause("byte order", _REVERSED.format(8 * group, "dump")),) * (group > 1)
            if len(octets) % group == 0 and len(octets) % room == 0:
                in_order = _in_rows(octets, group)[:, ::-1].ravel()
                yield padded + swapped, _in_rows(in_order, room)[:, :used].ravel()
    for stale in range(1, min(beat, _MOST_SHIFTS)):
        text = f"the dump starts with stray bytes: {stale}. Empty the port before the first frame"
        yield (Cause("byte late", text),), octets[stale:]


def _inputs(design: Design, x: Array) -> Iterator[tuple[Causes, Ints]]:
    """The frames that the board may have been given instead."""
    network, stream, right = design.network, design.s, design.network.encode(x)
    yield (), right
    for name, text, frames in (*_misprepared(network, x), *_mispacked(stream, right)):
        if frames.shape == right.shape and not np.array_equal(frames, right):
            yield (Cause(name, text),), np.clip(frames, stream.dtype.lo, stream.dtype.hi)


def _misprepared(network: Network, x: Array) -> Iterator[tuple[str, str, Ints]]:
    dtype, flat = network.in_type, x.reshape(len(x), -1).astype(np.float64)

    def wrapped(values: Array) -> Ints:
        """As a cast to the port's type would give them."""
        return dtype.decode(
            (values > 0 if dtype.bipolar else values).astype(np.int64) % 2**dtype.bits
        )

    def coded(values: Array) -> Ints:
        whole = np.rint(run_steps(network.head, values.reshape(len(x), -1)))
        if dtype.bipolar:
            return np.where(whole > 0, 1, -1).astype(dtype.storage)
        return np.asarray(np.clip(whole, dtype.lo, dtype.hi), dtype.storage)

    for name, factor in _SCALES.items():
        yield "input scale", f"the board was given the inputs times {name}", coded(flat * factor)
    yield "input scale", "the board was given 2 x - 1 for each input x", coded(2 * flat - 1)
    for name, factor in (("", 1), (" times 255", 255)):
        text = f"the board was given the inputs{name} as they are, without the driver's steps"
        yield "input scale", text, wrapped(np.rint(flat * factor) if factor > 1 else flat)
    maps = flat.reshape(len(x), *(size for size in network.input_shape if size > 1))
    for axis in (axis for axis in range(1, maps.ndim) if maps.shape[axis] == 3 and maps.ndim > 2):
        yield "channel order", "red and blue have changed places", coded(np.flip(maps, axis))
    text = (
        "the input's axes are in another order, as NHWC is to NCHW. The driver takes the source's"
    )
    for source, target in ((1, -1), (-1, 1)) if maps.ndim > 2 else ():
        yield "channel order", text, coded(moved := np.moveaxis(maps, source, target))
        yield "channel order", text, coded(np.moveaxis(flat.reshape(moved.shape), target, source))


def _mispacked(stream: Stream, frames: Ints) -> Iterator[tuple[str, str, Ints]]:
    beats = stream.octets(frames)
    tops = stream.octets(np.full(frames.shape, _top_bit(stream)))
    yield "sign", _INVERTED.format("input"), stream.from_octets(beats ^ tops)
    if stream.dtype.signed:
        yield "sign", "negative inputs reached the board as zeros", np.maximum(frames, 0)
    for group in dict.fromkeys((beats.shape[1], *_WORDS[:3])):
        if beats[: stream.beats].size % group == 0:
            text = _REVERSED.format(8 * group, "input")
            yield "byte order", text, stream.from_octets(beats.reshape(-1, group)[:, ::-1].ravel())


def _top_bit(stream: Stream) -> int:
    """The value whose code has no other."""
    return 1 << (stream.dtype.bits - 1)


def _in_rows(octets: Array, size: int) -> Array:
    return octets[: len(octets) // size * size].reshape(-1, size)
