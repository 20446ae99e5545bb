"""What a check says when it fails, and which of several failures to name."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from popcheck.model.nodes import with_origin

Snapshot = dict[str, dict[int, int]]  # for each signal, its value in the cycles in which it has one
_WRONG_VALUES = ("popcount", "accumulator", "link_data", "output_data")


@dataclass(frozen=True)
class Failure:
    """The first thing that a check found wrong. `cycle` counts from the run's reset."""

    check: str
    layer: str | None = None
    frame: int | None = None
    channel: int | None = None
    cycle: int | None = None
    expected: float | str | None = None
    actual: float | str | None = None
    run: str | None = None
    origin: str | None = None  # the source's name for that layer, or for the one that it serves
    around: Snapshot = field(default_factory=dict, compare=False, repr=False)
    offset: int = field(
        default=0, compare=False, repr=False
    )  # in the frame, of the channel's vector
    sum: int | None = None  # by the model, behind a wrong value that comes from thresholds
    threshold: int | None = None  # the nearest one that the sum was put on the wrong side of

    def __str__(self) -> str:
        places = {"frame": self.frame, "channel": self.channel, "cycle": self.cycle}
        where = [with_origin(self.layer, self.origin)] if self.layer else []
        where += [f"{name} {value}" for name, value in places.items() if value is not None]
        place = f" at {', '.join(where)}" if where else ""
        run = f" {'of' if where else 'in'} run '{self.run}'" if self.run else ""
        sides = f"expected {self.expected}, got {self.actual}"
        if self.sum is not None:
            sides += f" (the sum is {self.sum}, and the threshold {self.threshold})"
        return f"{self.check} failed{place}{run}: {sides}"


def by_time(failures: Iterable[Failure | None]) -> list[Failure]:
    """Those of one cycle keep their order."""
    return sorted(filter(None, failures), key=lambda failure: failure.cycle or 0)


def earliest(failures: Iterable[Failure | None]) -> Failure | None:
    return next(iter(by_time(failures)), None)


def first_wrong(failures: Sequence[Failure], order: Sequence[str]) -> Failure | None:
    """The first failure or, if that is a wrong value, the one whose layer is first in `order`."""
    if not failures or failures[0].check not in _WRONG_VALUES:
        return next(iter(failures), None)
    place = {name: at for at, name in enumerate(order)}
    values = (failure for failure in failures if failure.check in _WRONG_VALUES)
    return min(values, key=lambda failure: place.get(failure.layer or "", len(order)))
