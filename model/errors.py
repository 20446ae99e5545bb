"""The one exception that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input or a missing tool: exit status 2. The text gives the cause and the way out."""


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Put the name of a file or layer in front of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None


def at_most(value: int, limit: int, what: str, way_out: str) -> None:
    """Refuse a size past one of the limits in `popcheck.model.limits`."""
    if value > limit:
        raise InputError(f"{value:,} {what} is past the limit of {limit:,}; {way_out}")
