"""Sliding windows over a ring buffer."""

from dataclasses import replace

import numpy as np

from popcheck.model.datatypes import DataType, Ints
from popcheck.model.layers.window import Window
from popcheck.model.numbers import divisors
from popcheck.rtl.generate.schedule import ring_depth
from popcheck.rtl.generate.streams import Stream
from popcheck.rtl.generate.syntax import Packed
from popcheck.rtl.units.base import Place, Unit, UnitKind


class WindowUnit(UnitKind[Window]):
    title = "Window"

    def lane_choices(self) -> dict[int, int]:
        """A beat out carries part of a tap, a tap, a kernel row or the whole kernel."""
        layer, channels = self.layer, self.layer.shape[2]
        widths = {*divisors(channels), channels * layer.kernel[1], channels * layer.taps}
        return {
            lanes: self.repeats * max(layer.out_len // lanes, layer.in_len // min(lanes, channels))
            for lanes in sorted(widths)
        }

    def unit(self, place: Place) -> Unit:
        layer, repeats, lanes = self.layer, self.repeats, place.lanes
        channels = layer.shape[2]
        in_lanes = min(lanes, channels)
        taps_w = min(lanes // in_lanes, layer.kernel[1])
        s = Stream(layer.in_type, repeats * layer.in_len, channels, in_lanes)
        m = Stream(layer.out_type, repeats * layer.out_len, channels * layer.taps, lanes)
        oldest, newest = _beats_read(layer, in_lanes, lanes // in_lanes)
        depth = ring_depth(s.beats // repeats, newest, oldest, place.period // repeats)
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
        needs = (np.arange(repeats)[:, None] * (s.beats // repeats) + newest).ravel()
        return replace(Unit.even("popcheck_window", parameters, s, m, latency=2), needs=needs)


def _beats_read(layer: Window, lanes: int, taps: int) -> tuple[Ints, Ints]:
    """For each beat out of one map: the first beat in that must still be held, and the last."""
    (height, width, channels), (rows, columns) = layer.shape, layer.out_shape
    pixel = channels // lanes
    beats = DataType(0, height * width * pixel)
    numbered = replace(layer, shape=(height, width, pixel), in_type=beats, fill=0)
    newest = numbered(np.arange(beats.hi)[None]).reshape(-1, taps).max(axis=1)
    y = np.arange(rows)[:, None] * layer.stride[0] - layer.padding[0]
    x = np.arange(columns) * layer.stride[1] - layer.padding[1]
    oldest = np.where(y < 0, 0, np.minimum((y * width + np.clip(x, 0, width)) * pixel, beats.hi))
    return np.repeat(oldest, len(newest) // oldest.size), newest
