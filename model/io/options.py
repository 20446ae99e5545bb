"""Options are dataclass fields. The command line, Python and regressions all take them from there.

Files that declare options import nothing slow, so that `--help` is quick.
"""

from dataclasses import dataclass, field
from typing import Any, TypeVar

from popcheck.model.errors import InputError

T = TypeVar("T")


def option(default: Any, summary: str, metavar: str | None = None) -> Any:
    """A field that users can set, as `--name` or as a keyword."""
    return field(default=default, metadata={"summary": summary, "metavar": metavar})


@dataclass(frozen=True)
class Reading:
    """How to read the model and the data."""

    limit: int | None = option(None, "use the first N frames", "N")
    input_scale: str | float | None = option(None, "multiply the data by F, such as 1/255", "F")
    input_type: str | None = option(None, "for a graph with no input quantizer, such as UINT8", "T")

    def __post_init__(self) -> None:
        if self.limit is not None and self.limit < 1:
            raise InputError(f"--limit {self.limit}: give 1 or more")


@dataclass(frozen=True)
class Waivers:
    """What may differ without failing the run."""

    accept_ties: int | str = option(
        0, "frames whose label the source's rounding may change", "N|P%"
    )
