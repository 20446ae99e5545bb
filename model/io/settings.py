"""Settings as people type them, checked: a misspelt key or a value of the wrong kind is named."""

import difflib
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import MISSING, fields, is_dataclass
from math import isfinite
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

import numpy as np

from popcheck.model.errors import InputError, about

T = TypeVar("T")
_WORDS = {int: "a whole number", float: "a number", str: "text in quotes", bool: "true or false"}


def known_keys(settings: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    """`settings` with its keys spelt as in `known`, in any case. Any other key is refused."""
    spelling = {key.lower(): key for key in known}
    found: dict[str, Any] = {}
    for key, value in settings.items():
        if (name := spelling.get(key.strip().lower())) is None:
            close = difflib.get_close_matches(key.lower(), spelling, 1)
            hint = f"did you mean {spelling[close[0]]!r}?" if close else f"use {', '.join(known)}"
            raise InputError(f"unknown key {key!r}; {hint}")
        if name in found:
            raise InputError(f"{name!r} is given twice; keep one")
        found[name] = value
    return found


def between(low: float, high: float, **values: float) -> None:
    for name, value in values.items():
        if not low <= value <= high:
            raise InputError(f"{name} must be from {low} to {high}, got {value}")


def at_least(least: int, **sizes: Any) -> None:
    """Each is a whole number, or several."""
    for name, size in sizes.items():
        if np.asarray(size).dtype.kind not in "iu" or np.min(size) < least:
            raise InputError(f"{name} must be whole and at least {least}, got {size}")


def parse(kind: type[T], settings: Mapping[str, Any]) -> T:
    """Fill the dataclass `kind`, checking each value against its field's type."""
    assert is_dataclass(kind)
    known = {field.name: field for field in fields(kind)}
    given = known_keys(settings, known)
    for name, field in known.items():
        with about(name):
            if name in given:
                given[name] = typed(field.type, given[name])
            elif field.default is field.default_factory is MISSING:
                raise InputError("is missing; add it")
    return kind(**given)


def typed(kind: Any, value: Any) -> Any:
    """`value` as a `kind`. A `Literal` matches in any case, and one item will do for a `list`."""
    origin, parts = get_origin(kind), _parts(kind)
    if origin in (Union, UnionType):
        if value is None and NoneType in get_args(kind):
            return None
        if len(parts) == 1:
            return typed(parts[0], value)
        for option in parts:
            with suppress(InputError):
                return typed(option, value)
    elif origin is Literal:
        if (word := str(value).strip().lower()) in parts:
            return word
    elif origin is list:
        return [typed(parts[0], each) for each in (value if isinstance(value, list) else [value])]
    elif origin is tuple:
        if isinstance(value, list | tuple):
            return tuple(typed(parts[0], each) for each in value)
    elif origin in (dict, Mapping):
        if isinstance(value, Mapping):
            return {name: typed(parts[1], each) for name, each in value.items()}
    elif isinstance(kind, type) and is_dataclass(kind):
        if isinstance(value, Mapping):
            return parse(kind, value)
    elif kind is float:
        with suppress(OverflowError):
            if type(value) in (int, float) and isfinite(value):
                return float(value)
    elif kind is Any or (type(value) is kind and not (kind is str and "\0" in value)):
        return value
    raise InputError(f"must be {_describe(kind)}, got {value!r}")


def _parts(kind: Any) -> list[Any]:
    return [part for part in get_args(kind) if part is not NoneType]


def _describe(kind: Any) -> str:
    origin, parts = get_origin(kind), _parts(kind)
    if origin in (Union, UnionType, Literal):
        return " or ".join(map(repr if origin is Literal else _describe, parts))
    return f"a list, each {_describe(parts[0])}" if origin is tuple else _WORDS.get(kind, "a table")
