"""The input's type where a graph has no input quantizer, and its span where it has one."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import chain

import numpy as np

from popcheck.model.datatypes import Array, DataType, narrowest_type
from popcheck.model.errors import InputError
from popcheck.model.host import OPS, Step, run_steps
from popcheck.model.importers.qonnx.operators import Quantizer, arithmetic, single
from popcheck.model.numbers import fewest_steps

INPUT_BITS = 16
_FRACTION_BITS = 64
_UNDO = {"add": "sub", "sub": "add", "mul": "div", "div": "mul"}
_ROUNDING = 2.0**-22  # of the greatest value: what a few float32 operations leave
_MOST_STRAY = 2.0**-5  # of a step
_FEWEST_VALUES = (4, 8)  # that show a step, and a step with an offset
_NUMBER = r"[\d.]{1,30}(?:E[-+]?\d\d?)?(?:/\d{1,18})?"


def choose_type(stated: str | None, annotation: str | None, x: Array | None, scale: str) -> str:
    """The name of the input's type, as `parse_type` reads it. `scale` is `--input-scale`, or ""."""
    name = "".join((stated or "").upper().split())
    if not name and annotation and not annotation.upper().startswith(("FLOAT", "SCALEDINT")):
        with suppress(InputError):  # such as INT32: the data may well need fewer bits
            parse_type(annotation)
            name = annotation
    if not name and x is None:
        raise InputError(
            "has no input quantizer, so the input's type is unknown; give --data, or "
            "--input-type such as BIPOLAR, UINT8, 'UINT8*1/255' or 'FIXED<16,6>'"
        )
    values = np.zeros(0) if x is None else np.unique(x).astype(np.float64)
    step = "".join(scale.upper().split()).lstrip("+-")
    if stated and step and re.fullmatch(r"U?INT\d+", name):
        # The type is that of the scaled data if it can be, and otherwise that of the file's.
        whole = np.all(values % 1 == 0) if values.size else Fraction(step).denominator == 1
        return name if whole else f"{name}*{step}"
    return name or _type_of(values, step)


def parse_type(name: str) -> Quantizer:
    """A type as qonnx names it, perhaps times a step and plus an offset.

    >>> run_steps(parse_type("UINT8*1/255").encode, np.float32([[0.2, 0.3]])).round(2).tolist()
    [[51.0, 76.5]]
    """
    with suppress(InputError, ValueError, ZeroDivisionError):
        if match := re.fullmatch(rf"(\w+)\*({_NUMBER})([-+]{_NUMBER})?", name):
            dtype, step = DataType.parse(match[1]), Fraction(match[2])
            if dtype.bits <= INPUT_BITS and abs(np.log2(float(step) or np.inf)) <= _FRACTION_BITS:
                return _stepped(dtype, step, float(Fraction(match[3] or 0)))
        if match := re.fullmatch(r"FIXED<(\d{1,3}), ?(-?\d{1,3})>", name):
            dtype, fraction = DataType.of(int(match[1]), True), int(match[1]) - int(match[2])
        else:
            dtype, fraction = DataType.parse(name), 0
        if dtype.bits <= INPUT_BITS and abs(fraction) <= _FRACTION_BITS:
            unit = single(2.0**-fraction)
            decode = [Step("float32"), *arithmetic("mul", unit)]
            return Quantizer(arithmetic("div", unit), dtype, decode)
    raise InputError(
        f"cannot use the input type {name!r}; use BIPOLAR, BINARY, TERNARY, INTn, UINTn, "
        f"FIXED<width,integer bits> or such as UINT8*1/255, with at most {INPUT_BITS} bits"
    )


def _stepped(dtype: DataType, step: Fraction, offset: float) -> Quantizer:
    """A value further from a step than float32's rounding stays as it is, and so is refused."""
    size, shift = np.array([float(step)]), np.array([offset])
    reach = _ROUNDING * (max(-dtype.lo, dtype.hi) + np.abs(shift / size))
    if reach > _MOST_STRAY:
        raise InputError("float32 cannot tell its steps apart")
    encode = [Step("float64"), Step("sub", shift), Step("div", size), Step("whole", reach)]
    decode = [Step("float64"), Step("mul", size), Step("add", shift), Step("float32")]
    return Quantizer(encode, dtype, decode)


def _type_of(values: Array, step: str) -> str:
    """The narrowest type that holds each of these sorted values."""
    if not values.size or not np.all(np.isfinite(values)):
        raise InputError("the data is empty or holds NaN or infinity; check it")
    for fraction in range(_FRACTION_BITS):
        ints = values * 2.0**fraction
        if np.abs(ints).max() >= 2**INPUT_BITS:
            break
        if np.all(ints == np.rint(ints)):
            dtype = narrowest_type(np.append(ints, [-1, 0]) if fraction else ints)
            if dtype.bits <= INPUT_BITS:
                return f"FIXED<{dtype.bits},{dtype.bits - fraction}>" if fraction else str(dtype)
    for size, offset in chain([(step, 0.0)] if step else [], _own_steps(values)):
        with suppress(InputError):
            dtype = narrowest_type(np.rint((values - offset) / float(Fraction(size))))
            name = f"{dtype}*{size}{f'{offset:+.17g}' if offset else ''}".upper()
            found = parse_type(name)
            found.dtype.check(run_steps(found.encode, values[None]), "inputs")
            return name
    raise InputError(
        f"has no input quantizer, and no type of {INPUT_BITS} bits holds the data exactly; "
        "add an input quantizer, or round the data yourself, such as to multiples of 1/256"
    )


def _own_steps(values: Array) -> Iterator[tuple[str, float]]:
    """The steps that the values lie on, with their offsets. One with an offset must be wider."""
    found, peak = [], np.abs(values).max()
    for offset, least in zip((0.0, float(values[0])), _FEWEST_VALUES, strict=True):
        if len(values) >= least:
            span = np.abs(values - offset).max()
            count = fewest_steps(
                (values - offset) / span, 2**INPUT_BITS - 1, _ROUNDING * peak / span
            )
            found += [(span / count, offset)] if count else []
    for step, offset in sorted(found, key=lambda each: -each[0] / (1.5 if each[1] else 1)):
        whole = round(1 / step)
        yield f"1/{whole}" if abs(1 / step - whole) <= _ROUNDING * whole else f"{step:.17g}", offset


def input_span(head: Sequence[Step], dtype: DataType) -> tuple[float, float] | None:
    """The raw values that `head` maps on to the ends of `dtype`. None if it never rises."""
    ends = np.array([[dtype.lo], [dtype.hi]], np.float64)
    with np.errstate(all="ignore"):
        for step in reversed(head):
            if step.op in _UNDO:
                ends = OPS[_UNDO[step.op]](ends, step.operand)
            elif step.op == "count":
                low, high = step.operand.min(axis=0), step.operand.max(axis=0)
                margin = (high - low) / (2 * len(step.operand) - 2) if np.any(low < high) else 1
                ends = np.array([low - margin, high + margin], np.float64)
    ends = ends[np.isfinite(ends)]
    return (float(ends.min()), float(ends.max())) if ends.size and np.ptp(ends) else None
