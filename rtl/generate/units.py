"""For each kind of layer: the handwritten module that computes it, its parameters and timing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from math import isqrt, lcm

import numpy as np

from popcheck.model.datatypes import BINARY, DataType
from popcheck.model.errors import at_most
from popcheck.model.layers import Argmax, GroupSum, Lut, MatVec, Pool, Threshold, Window
from popcheck.rtl.generate import images, tables
from popcheck.rtl.generate.folding import Fold
from popcheck.rtl.generate.pacing import Pace, ring_depth
from popcheck.rtl.generate.streams import Stream, ceil_div
from popcheck.rtl.generate.syntax import Packed, Parameters


@dataclass(frozen=True, eq=False)
class Unit:
    """One instance of a handwritten module, between two streams."""

    name: str
    module: str  # empty for a LUT layer that `tables` wires up from memories or primitives
    parameters: Parameters
    s: Stream
    m: Stream
    takes: Pace
    gives: Pace
    images: Mapping[str, Callable[[], str]] = field(default_factory=dict)
    fold: Fold | None = None  # of an MVTU

    @property
    def cycles(self) -> int:
        """For one frame."""
        return max(self.takes.cycles, self.gives.cycles)


def divisors(number: int) -> list[int]:
    small = [d for d in range(1, isqrt(number) + 1) if number % d == 0]
    return sorted({*small, *(number // d for d in small)})


def _even(name: str, module: str, parameters: Parameters, s: Stream, m: Stream) -> Unit:
    return Unit(name, module, parameters, s, m, Pace.even(s.beats), Pace.even(m.beats))


def _quantizer(layer: Threshold) -> dict[str, int]:
    return {
        "STEPS": layer.out_type.steps,
        "OUT_W": layer.out_type.bits,
        "OUT_BASE": 0 if layer.out_type.bipolar else layer.out_type.lo,
        "DESCENDING": bool(np.any(layer.descending)),
    }


def dot_type(layer: MatVec, fold: Fold) -> DataType:
    """Holds what one PE adds in one cycle."""
    sums = layer.sum_type
    return DataType(sums.lo // layer.in_len * fold.simd, sums.hi // layer.in_len * fold.simd)


def mvtu(name: str, layer: MatVec, repeats: int, fold: Fold) -> Unit:
    parameters: dict[str, int | str] = {"ROWS": layer.out_len, "COLUMNS": layer.in_len}
    parameters |= {"PE": fold.pe, "SIMD": fold.simd}
    for side, dtype in (("IN", layer.in_type), ("WEIGHT", layer.weight_type)):
        parameters[f"{side}_W"] = dtype.bits
        parameters |= {f"{side}_SIGNED": dtype.signed, f"{side}_BIPOLAR": dtype.bipolar}
    parameters |= {"DOT_W": dot_type(layer, fold).bits, "ACC_W": layer.sum_type.bits}
    parameters |= {"ACC_SIGNED": layer.sum_type.signed, "STEPS": 0, "OUT_W": layer.out_type.bits}
    parameters |= {
        "PIPELINE": fold.pipeline,
        "SHARE": fold.shares(layer),
        "STREAMED": fold.streamed,
    }
    files: dict[str, Callable[[], str]] = {}
    if not fold.streamed:
        parameters["WEIGHT_FILE"] = file = f"{name}_weights.hex"
        files[file] = partial(images.weight_image, layer, fold)
    if layer.threshold:
        parameters |= _quantizer(layer.threshold)
        parameters["THRESHOLD_W"] = layer.threshold.value_type.bits
        parameters["THRESHOLD_FILE"] = file = f"{name}_thresholds.hex"
        files[file] = partial(images.threshold_image, layer.threshold, fold.pe)
    sf, nf = fold.sf(layer), fold.nf(layer)
    return Unit(
        name,
        "popcheck_mvtu",
        parameters,
        Stream(layer.in_type, repeats * layer.in_len, layer.in_len, fold.simd),
        Stream(layer.out_type, repeats * layer.out_len, layer.out_len, fold.pe),
        Pace(np.arange(sf), sf * nf).repeated(repeats),
        Pace(np.arange(nf) * sf + sf - 1, sf * nf).repeated(repeats),
        files,
        fold,
    )


def threshold(name: str, layer: Threshold, repeats: int, lanes: int) -> Unit:
    file = f"{name}_thresholds.hex"
    parameters: dict[str, int | str] = {"CHANNELS": layer.in_len, "PE": lanes}
    parameters |= {"IN_W": layer.in_type.bits, "SIGNED": layer.in_type.signed}
    parameters |= {"VALUE_W": layer.value_type.bits, **_quantizer(layer), "FILE": file}
    s = Stream(layer.in_type, repeats * layer.in_len, layer.in_len, lanes)
    unit = _even(name, "popcheck_threshold", parameters, s, replace(s, dtype=layer.out_type))
    return replace(unit, images={file: partial(images.threshold_image, layer, lanes)})


def window_lanes(layer: Window) -> list[int]:
    """What a beat out can carry: part of a tap, a tap, a kernel row or the whole kernel."""
    channels = layer.shape[2]
    return sorted({*divisors(channels), channels * layer.kernel[1], channels * layer.taps})


def window(name: str, layer: Window, repeats: int, lanes: int, period: int) -> Unit:
    channels = layer.shape[2]
    in_lanes = min(lanes, channels)
    taps_w = min(lanes // in_lanes, layer.kernel[1])
    s = Stream(layer.in_type, repeats * layer.in_len, channels, in_lanes)
    m = Stream(layer.out_type, repeats * layer.out_len, channels * layer.taps, lanes)
    depth = _window_ring(layer, in_lanes, lanes // in_lanes, period // repeats)
    sizes = {
        "HEIGHT WIDTH CHANNELS": layer.shape,
        "KERNEL_H KERNEL_W": layer.kernel,
        "STRIDE_H STRIDE_W": layer.stride,
        "DILATION_H DILATION_W": layer.dilation,
        "PAD_TOP PAD_LEFT": layer.padding[:2],
        "OUT_HEIGHT OUT_WIDTH": layer.out_shape,
        "LANES TAPS_H TAPS_W": (in_lanes, lanes // in_lanes // taps_w, taps_w),
        "IN_W IN_SIGNED": (layer.in_type.bits, layer.in_type.signed),
        "TO_INTEGER": (layer.in_type.bipolar and not layer.out_type.bipolar,),
        "OUT_W ADDR_W": (layer.out_type.bits, max(depth - 1, 1).bit_length()),
    }
    parameters: dict[str, int | Packed] = {
        key: value
        for keys, row in sizes.items()
        for key, value in zip(keys.split(), row, strict=True)
    }
    if any(layer.padding):
        parameters["FILL"] = Packed(np.asarray(layer.fill), layer.out_type)
    return _even(name, "popcheck_window", parameters, s, m)


def _window_ring(layer: Window, lanes: int, taps: int, period: int) -> int:
    (height, width, channels), (rows, columns) = layer.shape, layer.out_shape
    pixel = channels // lanes
    beats = DataType(0, height * width * pixel)
    numbered = replace(layer, shape=(height, width, pixel), in_type=beats, fill=0)
    newest = numbered(np.arange(beats.hi)[None]).reshape(-1, taps).max(axis=1)
    y = np.arange(rows)[:, None] * layer.stride[0] - layer.padding[0]
    x = np.arange(columns) * layer.stride[1] - layer.padding[1]
    oldest = np.where(y < 0, 0, np.minimum((y * width + np.clip(x, 0, width)) * pixel, beats.hi))
    return ring_depth(beats.hi, newest, np.repeat(oldest, len(newest) // oldest.size), period)


def pool(name: str, layer: Pool, repeats: int, lanes: int) -> Unit:
    parameters: dict[str, int | Packed] = {"TAPS": layer.taps, "CHANNELS": layer.channels}
    parameters |= {"LANES": lanes, "VALUE_W": layer.in_type.bits, "SIGNED": layer.in_type.signed}
    if np.any(layer.minimum):
        parameters["MINIMUM"] = Packed(np.asarray(layer.minimum, np.int8), BINARY)
    s = Stream(layer.in_type, repeats * layer.in_len, layer.in_len, lanes)
    m = Stream(layer.in_type, repeats * layer.channels, layer.channels, lanes)
    return _reducing(name, "popcheck_pool", parameters, s, m)


def argmax(name: str, layer: Argmax, repeats: int, lanes: int) -> Unit:
    parameters = {"LENGTH": layer.in_len, "LANES": lanes}
    parameters |= {"VALUE_W": layer.in_type.bits, "SIGNED": layer.in_type.signed}
    s = Stream(layer.in_type, repeats * layer.in_len, layer.in_len, lanes)
    return _reducing(name, "popcheck_argmax", parameters, s, Stream(layer.out_type, repeats, 1, 1))


def _reducing(name: str, module: str, parameters: Parameters, s: Stream, m: Stream) -> Unit:
    """A unit whose results come with the last beats of each vector."""
    gives = Pace(np.arange(s.vector_beats - m.vector_beats, s.vector_beats), s.vector_beats)
    return replace(_even(name, module, parameters, s, m), gives=gives.repeated(s.size // s.length))


def _whole(layer: Lut | GroupSum, repeats: int) -> tuple[Stream, Stream]:
    return (
        Stream(layer.in_type, repeats * layer.in_len, layer.in_len, layer.in_len),
        Stream(layer.out_type, repeats * layer.out_len, layer.out_len, layer.out_len),
    )


def lut(name: str, layer: Lut, repeats: int, registered: bool, primitives: bool) -> Unit:
    s, m = _whole(layer, repeats)
    if layer.memory_width:
        return replace(_even(name, "", {}, s, m), images=tables.block_images(name, layer))
    if primitives:
        return _even(name, "", {"REGISTERED": registered}, s, m)
    at_most(s.bits, 2**16, "input bits", "use a narrower layer")
    file = f"{name}_tables.hex"
    parameters: Parameters = {
        "IN_W": s.bits,
        "NEURONS": layer.out_len,
        "ADDR_W": layer.address_bits,
        "OUT_W": layer.out_type.bits,
        "REGISTERED": registered,
        "FILE": file,
        "WIRING": Packed(layer.wiring.ravel().astype(np.int32), DataType.of(16)),
    }
    unit = _even(name, "popcheck_lut", parameters, s, m)
    return replace(unit, images={file: partial(images.table_image, layer)})


def group_sum(name: str, layer: GroupSum, repeats: int) -> Unit:
    parameters = {"GROUPS": layer.groups, "SIZE": layer.size}
    parameters |= {"IN_W": layer.in_type.bits, "OUT_W": layer.out_type.bits}
    return _even(name, "popcheck_group_sum", parameters, *_whole(layer, repeats))


def buffer(name: str, stream: Stream, depth: int) -> Unit:
    """A skid buffer for two beats, a FIFO for more."""
    if depth == 2:
        return _even(f"{name}_skid", "popcheck_skid", {"DATA_W": stream.bits}, stream, stream)
    parameters = {"DATA_W": stream.bits, "DEPTH": depth}
    return _even(f"{name}_fifo", "popcheck_fifo", parameters, stream, stream)


def converters(s: Stream, m: Stream) -> list[Unit]:
    """The width converters, as yet unnamed, that turn one stream into the other."""
    if s.lanes == m.lanes and (s.length == m.length or (s.dense and m.dense)):
        return []
    if s.dense and m.dense:
        return [_converter(s, m, lcm(s.lanes, m.lanes))]
    if s.length == m.length or (s.dense and m.length % s.lanes == 0):
        return [_converter(s, m, m.length)]
    if m.dense and s.length % m.lanes == 0:
        return [_converter(s, m, s.length)]
    # The vectors differ in length, so go by way of a stream without padding.
    padded = m if s.dense else s
    dense = replace(padded, lanes=min(d for d in divisors(padded.length) if d >= padded.lanes))
    return converters(s, dense) + converters(dense, m)


def _converter(s: Stream, m: Stream, length: int) -> Unit:
    word = lcm(s.lanes, m.lanes)
    # A short last word would make the two sides wait for each other, unless one is a single beat.
    if word > length or (length % word and word not in (s.lanes, m.lanes)):
        word = length
    parameters = {"VALUE_W": s.dtype.bits, "LENGTH": length, "S_LANES": s.lanes}
    parameters |= {"M_LANES": m.lanes, "WORD": word}
    unit = _even("", "popcheck_width", parameters, s, m)
    if length % word == 0:
        return unit
    # The wide side moves one beat for each word of the narrow side, whose last word is short.
    narrow = min(s.lanes, m.lanes)
    beats, starts = ceil_div(length, narrow), np.arange(0, length, word) // narrow
    if narrow == m.lanes:
        return replace(unit, takes=Pace(starts, beats).repeated(s.size // length))
    return replace(unit, gives=Pace(np.append(starts[1:], beats), beats).repeated(s.size // length))
