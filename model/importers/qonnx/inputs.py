"""The input's type where a graph has no input quantizer, and its span where it has one."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from popcheck.model.datatypes import Array, DataType, narrowest_type
from popcheck.model.errors import InputError
from popcheck.model.host import OPS, Step

INPUT_BITS = 16
_FRACTION_BITS = 64
_UNDO = {"add": "sub", "sub": "add", "mul": "div", "div": "mul"}


def choose_type(stated: str | None, annotation: str | None, x: Array | None) -> str:
    """The name of the input's type, as `parse_type` reads it."""
    if stated:
        return "".join(stated.upper().split())
    if annotation and not annotation.upper().startswith(("FLOAT", "SCALEDINT")):
        with suppress(InputError):  # such as INT32: the data may well need fewer bits
            parse_type(annotation)
            return annotation
    if x is None:
        raise InputError(
            "has no input quantizer, so the input's type is unknown; give --data, or "
            "--input-type such as BIPOLAR, UINT8 or 'FIXED<16,6>'"
        )
    return _type_of(np.asarray(x))


def parse_type(name: str) -> tuple[DataType, int]:
    """The integers of a type that qonnx names, and how many of their bits are fraction.

    >>> parse_type("FIXED<4,1>")
    (DataType(lo=-8, hi=7, bipolar=False), 3)
    """
    try:
        if match := re.fullmatch(r"FIXED<(\d{1,3}), ?(-?\d{1,3})>", name):
            dtype, fraction = DataType.of(int(match[1]), True), int(match[1]) - int(match[2])
        else:
            dtype, fraction = DataType.parse(name), 0
        if dtype.bits <= INPUT_BITS and abs(fraction) <= _FRACTION_BITS:
            return dtype, fraction
    except InputError:
        pass
    raise InputError(
        f"cannot use the input type {name!r}; use BIPOLAR, BINARY, TERNARY, INTn, UINTn or "
        f"FIXED<width,integer bits>, with at most {INPUT_BITS} bits"
    )


def _type_of(x: Array) -> str:
    """The narrowest type that holds every value exactly."""
    values = np.unique(x).astype(np.float64)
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
    raise InputError(
        f"has no input quantizer, and no type of {INPUT_BITS} bits holds the data exactly; "
        "add an input quantizer, or round the data yourself, such as to multiples of 1/256"
    )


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
