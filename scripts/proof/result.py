"""What `prove` found, as a table and as files."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from popcheck.model.datatypes import Array
from popcheck.scripts.reports.text import table
from popcheck.tb.formal.prover.claims import Claim


@dataclass(frozen=True)
class ProofReport:
    passed: bool
    model: str
    subject: str  # "RTL" or "netlist", and what of it is left out
    claims: list[Claim]
    seconds: float
    notes: list[str]  # what was only sampled, or left out
    trace: str | None = None  # a VCD file of the first refutation
    replay: str | None = None  # a `verify` command that shows it

    def __bool__(self) -> bool:
        return self.passed

    @property
    def first_failure(self) -> Claim | None:
        """The first that is refuted, or else the first that is undecided."""
        failed = [each for each in self.claims if each.status != "proved"]
        return min(failed, key=lambda each: each.status != "refuted", default=None)

    def to_json(self) -> str:
        first = self.first_failure
        return (
            json.dumps(asdict(self) | {"first_failure": first and asdict(first)}, indent=2) + "\n"
        )

    def __str__(self) -> str:
        rows: list[list[object]] = [["unit", "claim", "result", "seconds"]]
        rows += [
            [c.unit, c.claim, c.status + " (cached)" * c.cached, f"{c.seconds:.1f}"]
            for c in self.claims
        ]
        reasons = [f"{c.unit}, {c.claim}: {c.detail}" for c in self.claims if c.detail]
        lines = [table(rows, left=3), "", *reasons, *self.notes, self._verdict()]
        lines += [f"{k}: {v}" for k, v in (("Trace", self.trace), ("Replay", self.replay)) if v]
        return "\n".join(lines)

    def _verdict(self) -> str:
        if not (first := self.first_failure):
            return f"PROVED: {self.model}: model = {self.subject} for every input, stall and reset"
        if first.status == "refuted":
            return f"REFUTED: {self.model}: {first.unit}: {first.detail}"
        counts = Counter(each.status for each in self.claims)
        return (
            f"NOT PROVED: {self.model}: {counts['undecided']} of {len(self.claims)} claims are "
            f"undecided, first in {first.unit}: {first.detail}"
        )


def vcd(unit: str, waves: Mapping[str, Array]) -> str:
    """From each wire's cycles x bits. Cycle n starts at time 10 n, and cycle 0 is the reset."""
    lines = ["$timescale 1 ns $end", f"$scope module {unit} $end", "$var wire 1 c clk $end"]
    lines += [f"$var wire {bits.shape[1]} {name} {name} $end" for name, bits in waves.items()]
    lines += ["$upscope $end", "$enddefinitions $end"]
    for cycle in range(len(next(iter(waves.values())))):
        lines += [f"#{10 * cycle}", "1c"]
        for name, bits in waves.items():
            if not cycle or (bits[cycle] != bits[cycle - 1]).any():
                lines.append(f"b{(bits[cycle, ::-1] + ord('0')).tobytes().decode()} {name}")
        lines += [f"#{10 * cycle + 5}", "0c"]
    return "\n".join(lines) + "\n"
