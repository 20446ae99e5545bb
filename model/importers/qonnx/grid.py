"""Evenly spaced values, which are all that a product or a sum can take as integers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from popcheck.model import limits
from popcheck.model.datatypes import Array, DataType, Ints
from popcheck.model.errors import InputError
from popcheck.model.host import Line, Step, run_steps
from popcheck.model.importers.qonnx.exact import ROUNDOFF, SLACK

_TABLE_VALUES = 2**22
_ZERO_STEP = 2.0**-26  # far finer than float32 sees, yet float64 adds multiples of it exactly


@dataclass(frozen=True, eq=False)
class Grid:
    """In each channel, the integer n stands for `scale * (n - zero)`, to within `error`."""

    scale: Array
    zero: Array
    error: float
    reach: Array  # the greatest magnitude at which the steps round, beside the value's own

    @classmethod
    def of(cls, steps: Sequence[Step], dtype: DataType, channels: int, raw: bool) -> "Grid | None":
        """The grid that `steps` put the values of `dtype` on, if they are on one.

        Sums that are `raw` lie far inside their type, whose ends would hide a bias in rounding.
        """
        if raw or dtype.bits > limits.ACTIVATION_BITS:
            return cls.of_line(Line.of(steps, channels))
        count = min(dtype.steps + 1, max(256, _TABLE_VALUES // channels))
        ints = dtype.lo + dtype.step * np.linspace(0, dtype.steps, count).round()[:, None]
        with np.errstate(all="ignore"):
            real = run_steps(steps, np.repeat(ints, channels, axis=1)).astype(np.float64)
            scale = (real[-1] - real[0]) / (dtype.hi - dtype.lo)
            zero = np.rint((dtype.lo - real[0] / scale) / _ZERO_STEP) * _ZERO_STEP
            allowed = SLACK * np.abs(real).max(axis=0)
            # A whole zero point is recovered exactly, since padding must be that integer.
            whole = np.rint(zero)
            far = np.abs(ints - whole).argmax(axis=0)
            refit = real[far, np.arange(channels)] / (ints[far, 0] - whole)
            fits = np.abs(refit * (ints - whole) - real).max(axis=0) <= allowed
            scale, zero = np.where(fits, refit, scale), np.where(fits, whole, zero)
            error = np.abs(scale * (ints - zero) - real).max(axis=0)
        if not np.all(error <= allowed) or not scale.all():
            return None
        far = np.maximum(np.abs(dtype.lo - zero), np.abs(dtype.hi - zero))
        return cls(scale, zero, float(error.max()), np.abs(scale) * far)

    @classmethod
    def of_line(cls, line: Line | None) -> "Grid | None":
        if not line:
            return None
        whole = np.abs(line.zero - np.rint(line.zero)) <= 4 * ROUNDOFF * line.peak
        zero = np.where(whole, np.rint(line.zero), np.rint(line.zero / _ZERO_STEP) * _ZERO_STEP)
        return cls(line.scale, zero, ROUNDOFF, np.abs(line.scale) * line.peak)

    def integer_for(self, value: Array) -> Ints:
        ints = np.rint(self.zero + value / self.scale)
        if np.any(np.abs(self.scale * (ints - self.zero) - value) > SLACK * abs(value)):
            raise InputError(
                f"pads with {value[0]:g}, which no integer of its input stands for; use a whole "
                "zero point, put a quantizer right before it, or remove the padding"
            )
        return np.asarray(ints, np.int64)
