"""What became of each planted fault, and the score."""

import json
from collections import Counter
from dataclasses import asdict, dataclass
from typing import Literal

Status = Literal["killed", "survived", "equivalent", "tested", "invalid", "undecided"]


@dataclass(frozen=True)
class Verdict:
    name: str
    kind: str
    place: str
    change: str
    status: Status
    detail: str = ""  # the failure that it caused, or why it causes none
    design: str | None = None  # in which it failed


@dataclass(frozen=True)
class Score:
    subject: str
    seed: int
    verdicts: list[Verdict]
    baseline: str | None = None  # how the design failed with no fault planted

    @property
    def counts(self) -> Counter[str]:
        return Counter(verdict.status for verdict in self.verdicts)

    @property
    def passed(self) -> bool:
        counts = self.counts
        return bool(counts["killed"]) and not counts["survived"] and not counts["undecided"]

    def __bool__(self) -> bool:
        return self.passed

    def rate(self, with_equivalents: bool) -> float | None:
        """Of the mutants that compile. One that stopped the simulator counts as not killed."""
        counts = self.counts
        total = (
            counts.total() - counts["invalid"] - (0 if with_equivalents else counts["equivalent"])
        )
        return counts["killed"] / total if total else None

    def to_json(self) -> str:
        rates = {"raw_kill_rate": self.rate(True), "kill_rate": self.rate(False)}
        summary = {"passed": self.passed, "counts": self.counts, **rates}
        return json.dumps(summary | asdict(self), indent=2) + "\n"

    def __str__(self) -> str:
        if self.baseline:
            return f"FAILED with no fault planted, so none was: {self.baseline}"
        lines = [
            f"{each.status} {each.name} {each.place}: {each.change} {each.detail}".strip()
            for each in self.verdicts
            if each.status in ("survived", "undecided")
        ]
        counts = ", ".join(f"{count} {status}" for status, count in self.counts.most_common())
        lines.append(f"{'PASSED' if self else 'FAILED'} {self.subject}: {counts}")
        if (rate := self.rate(False)) is not None:
            lines.append(f"Kill rate {self.rate(True):.1%} raw, {rate:.1%} without equivalents")
        return "\n".join(lines)
