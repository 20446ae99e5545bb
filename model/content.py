"""Compare layers and steps by what they hold."""

from collections.abc import Collection, Hashable
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np


def content(value: Any, without: Collection[str] = ()) -> Hashable:
    """Something that compares equal where the values are the same, but for fields `without`."""
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if is_dataclass(value):
        names = (field.name for field in fields(value) if field.name not in without)
        value = (type(value).__name__, *(getattr(value, name) for name in names))
    return tuple(content(each, without) for each in value) if isinstance(value, tuple) else value
