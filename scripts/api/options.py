"""A command's keywords, sorted into the dataclasses that declare them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from popcheck.model.io.options import Reading, Waivers
from popcheck.rtl.generate.options import Hardware
from popcheck.tb.options import Settings


@dataclass(frozen=True)
class Options:
    reading: Reading = field(default_factory=Reading)
    hardware: Hardware = field(default_factory=Hardware)
    waivers: Waivers = field(default_factory=Waivers)
    settings: Settings = field(default_factory=Settings)

    @classmethod
    def of(cls, given: Mapping[str, Any], *kinds: type) -> "Options":
        """From keywords that must belong to `kinds`, or else to any. None leaves the default."""
        rest, parts = dict(given), {}
        for part in fields(cls):
            if not kinds or part.type in kinds:
                assert isinstance(part.type, type)
                own = {name: rest.pop(name, None) for name in names_in(part.type)}
                parts[part.name] = part.type(**{k: v for k, v in own.items() if v is not None})
        if rest:
            raise TypeError(f"unknown option {min(rest)!r}")
        return cls(**parts)

    def keywords(self) -> dict[str, Any]:
        """Those that differ from their defaults."""
        return {
            name: value
            for part in vars(self).values()
            for name, value in vars(part).items()
            if value != getattr(type(part)(), name)
        }


def names_in(kind: type) -> list[str]:
    return [each.name for each in fields(kind)]


def declared(kind: type, *names: str) -> dict[str, Any]:
    """The fields of `kind` that users can set, or those named."""
    found = {each.name: each for each in fields(kind) if each.metadata}
    return {name: found[name] for name in names or found}
