"""The verdict of `synth`, as it is printed and as `report.json` holds it."""

from dataclasses import dataclass, field
from typing import Any

from popcheck.scripts.reports.text import table
from popcheck.scripts.synthesis.area import Area


@dataclass(frozen=True, eq=False)
class Synthesis:
    """The counts are Yosys's. RTL that fails its check is not synthesised, and has none."""

    passed: bool
    model: str
    target: str
    luts: int | None = None
    ffs: int | None = None
    brams: int | None = None
    dsps: int | None = None
    cells: dict[str, int] = field(default_factory=dict)
    pass_through_luts: int | None = None  # beside `luts`, for AMD's families
    logic_depth: int | None = None
    layers: dict[str, Area] = field(default_factory=dict)
    cycles_per_frame: int | None = None
    tools: dict[str, str] = field(default_factory=dict)
    device: str | None = None
    fmax_mhz: float | None = None
    frames_per_second: float | None = None
    bitstream: str | None = None
    problem: str | None = None  # why it did not pass
    netlist_verified_frames: int | None = None
    rtl_verified_frames: int | None = None
    uart_verified_frames: int | None = None
    board: str | None = None
    shown: list[str] = field(default_factory=list)  # what each check that passed has shown
    skipped: dict[str, str] = field(default_factory=dict)  # why, for "RTL" or "netlist"
    warnings: list[str] = field(default_factory=list)
    first_failure: dict[str, Any] | None = None
    replay: str | None = None

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        lines = self._figures() if self.layers else []
        lines += [f"warning: {warning}" for warning in self.warnings]
        lines.append(verdict(self.model, self.problem, self.shown, self.skipped, self.replay))
        return "\n".join(lines)

    def _figures(self) -> list[str]:
        areas: dict[str, Area | Synthesis] = {**self.layers, "total": self}
        rows = [[name, f"{a.luts:,}", f"{a.ffs:,}", a.brams, a.dsps] for name, a in areas.items()]
        lines = [table([["unit", "LUTs", "FFs", "BRAMs", "DSPs"], *rows]), ""]
        lines.append(f"{self.target}, by Yosys {self.tools['yosys']}: {self.logic_depth} LUTs deep")
        if self.pass_through_luts:
            lines.append(
                f"{self.pass_through_luts:,} more LUTs only pass a signal to a carry chain"
            )
        if self.fmax_mhz:
            lines.append(
                f"{self.device}: {self.fmax_mhz} MHz, {self.frames_per_second:,.0f} frames "
                f"a second at {self.cycles_per_frame:,} cycles each"
            )
        return lines


def verdict(
    model: str, problem: str | None, shown: list[str], skipped: dict[str, str], replay: str | None
) -> str:
    """It says PASSED only if something was shown, and then names all that was not."""
    if problem:
        return f"FAILED: {model}: {problem}" + (f"\nReplay with waves: {replay}" if replay else "")
    gaps = [f"the {what} was not verified, as {why}" for what, why in skipped.items()]
    return f"{'PASSED' if shown else 'NOT VERIFIED'}: {model}: {'; '.join([*shown, *gaps])}"
