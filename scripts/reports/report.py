"""The verdict of `verify`, as `report.json` holds it. docs/formats.md describes each key."""

import json
from dataclasses import asdict, dataclass, field, fields
from typing import Any

import numpy as np

from popcheck.model.datatypes import Array, Ints
from popcheck.model.io.data import data_warnings
from popcheck.model.network import Network
from popcheck.model.ties import Allowance, Comparison, Ties, compare_sources, ranks_anew
from popcheck.rtl.generate.design import Design
from popcheck.scripts.api.inputs import Inputs
from popcheck.scripts.api.options import Options
from popcheck.scripts.reports.layers import LayerRow, lane_use, layer_rows
from popcheck.tb.checking.failure import Failure
from popcheck.tb.targets.bench import Result


@dataclass(frozen=True, eq=False)
class Subject:
    """What was verified."""

    name: str
    network: Network  # as the hardware has it, so perhaps with an argmax
    cycles: int  # for a frame, at least roughly
    predicted_cycles: int | None = None
    design: Design | None = None  # unless it is someone else's

    @classmethod
    def of(cls, name: str, design: Design) -> "Subject":
        predicted = None if design.opaque else design.cycles
        return cls(name, design.network, design.cycles, predicted, design)


@dataclass(frozen=True)
class TieFailure(Failure):
    """Only for a run in which the RTL passed, and no source has a mismatch."""

    message: str = ""

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True, eq=False)
class Report:
    passed: bool
    model: str
    simulator: str
    mode: str
    seed: int
    checks: tuple[str, ...]
    frames: int
    cycles: int
    sim_seconds: float
    mismatches: int
    source_mismatches: int
    source_ties: int
    accuracy: float | None
    accuracies: dict[str, float]  # of each source, the model and the RTL
    cycles_per_frame: int | None
    predicted_cycles_per_frame: int | None
    latency_cycles: int | None
    lane_use: float | None
    bottleneck: str | None
    layers: list[LayerRow]
    handshakes: str
    runs: list[dict[str, Any]]
    warnings: list[str]
    first_failure: Failure | None
    replay: str | None
    coverage: dict[str, dict[str, int]] = field(default_factory=dict)
    source_rounded: int = 0
    ties: Ties = field(default_factory=Ties)
    longest_run_frames: int = 0
    unseen: list[str] = field(default_factory=list)
    hint: str | None = None
    errors: dict[str, dict[str, float]] = field(
        default_factory=dict
    )  # as `accuracies`, for targets
    # These go to `outputs.npz` and the page.
    scores: Array = field(default_factory=lambda: np.zeros((0, 0)), repr=False)
    labels: Ints = field(default_factory=lambda: np.zeros(0, np.int64), repr=False)
    output: Array = field(default_factory=lambda: np.zeros((0, 0)), repr=False)
    truth: Ints | None = field(default=None, repr=False)
    classes: tuple[str, ...] = field(default=(), repr=False)
    roles: dict[str, str] = field(default_factory=dict, repr=False)  # of what drives each link

    def __bool__(self) -> bool:
        """So that `assert verify(...)` cannot pass on a failure."""
        return self.passed

    def to_json(self) -> str:
        stored = {each.name: getattr(self, each.name) for each in fields(self) if each.repr}
        stored["layers"] = list(map(asdict, self.layers))
        stored["ties"] = asdict(self.ties)
        if self.first_failure:
            stored["first_failure"] = asdict(self.first_failure)
            del stored["first_failure"]["around"], stored["first_failure"]["offset"]
        return json.dumps(stored, indent=2) + "\n"


def make_report(
    inputs: Inputs, subject: Subject, result: Result, options: Options, warn: bool
) -> Report:
    settings, allowance = options.settings, Allowance.parse(options.waivers.accept_ties)
    network, design = subject.network, subject.design
    model, data, frames = inputs.model, inputs.data, inputs.frames
    assert frames is not None
    compared = data and (model.sources or ranks_anew(model.network, network))
    found = compare_sources(model, data, allowance, network) if data and compared else Comparison()
    outputs = result.outputs if result.outputs is not None else network.run(frames[:0])
    scores, labels = network.decode(outputs)
    accuracies = {}
    if data and data.y is not None:
        accuracies = {name: accuracy(theirs, data.y) for name, theirs in found.labels.items()}
        # With no mismatch the pins have been shown to equal the model, so it need not run again.
        ours = model.network.decode(model.network.run(frames))[1] if result.mismatches else labels
        accuracies |= {"model": accuracy(ours, data.y), "RTL": accuracy(labels, data.y)}
    errors = {}
    if data and data.targets is not None and network.label_rule != "value":
        given = network.output(scores)
        modelled = (
            network.output(network.decode(network.run(frames))[0]) if result.mismatches else given
        )
        sides = found.outputs | {"model": modelled, "RTL": given}
        errors = {name: errors_of(side, data.targets) for name, side in sides.items() if len(side)}
    failure = result.failure or source_failure(found, rtl_passed=not result.mismatches)
    rows = layer_rows(design, result.timing) if design else []
    rate = result.timing.cycles_per_frame
    return Report(
        passed=not failure and not result.mismatches,
        model=subject.name,
        simulator=settings.sim,
        mode=settings.mode,
        seed=settings.seed,
        checks=result.checks + (("source_mismatch", "source_tie") if found.labels else ()),
        frames=len(frames),
        cycles=result.cycles,
        sim_seconds=result.seconds,
        mismatches=result.mismatches,
        source_mismatches=found.mismatches,
        source_ties=found.ties.frames,
        accuracy=accuracies.get("RTL"),
        accuracies=accuracies,
        errors=errors,
        cycles_per_frame=rate,
        predicted_cycles_per_frame=subject.predicted_cycles,
        latency_cycles=result.latency,
        lane_use=lane_use(design, rate) if design else None,
        bottleneck=max(rows, key=lambda row: row.cycles).name if rows else None,
        layers=rows,
        handshakes=result.handshakes,
        runs=[
            {"name": name, "frames": o.frames, "cycles": o.cycles, "seconds": o.seconds}
            | {"failure": str(o.failure) if o.failure else None}
            for name, o in result.runs
        ],
        warnings=(data_warnings(model.network, data) if data and warn else []) + result.warnings,
        first_failure=failure,
        replay=None,
        coverage=result.coverage,
        source_rounded=found.rounded,
        ties=found.ties,
        longest_run_frames=result.longest_run,
        unseen=result.unseen,
        hint=result.hint,
        scores=scores,
        output=network.output(scores),
        labels=labels,
        truth=data.y if data else None,
        classes=model.network.classes,
        roles={link: i.role for i in design.instances for link in i.outputs} if design else {},
    )


def source_failure(found: Comparison, rtl_passed: bool) -> Failure | None:
    """A mismatch, or else more ties than were accepted. Those are blamed only if the RTL passed."""
    ties, origins = found.ties, found.origins
    if found.mismatches:
        assert found.first_mismatch
        name, at = found.first_mismatch
        place = (at.layer, at.frame, at.channel, None, at.expected, at.actual)
        return Failure("source_mismatch", *place, name, origins.get(at.layer))
    if not (found.first_tie and ties.counted > ties.accepted and rtl_passed):
        return None
    name, at = found.first_tie
    message = (
        f"source_tie: the RTL is exact, but the source's rounding changes {ties.harm} on "
        f"{ties.counted:,} of {found.frames:,} frames, first on frame {at.frame}, where {name} "
        f"gives {at.expected:g} and the RTL {at.actual:g}. The source adds in float32, so a sum "
        "that lies on a threshold, or equals another class's, can round to either side; the RTL's "
        "sums are whole numbers. Scales that are powers of two avoid this. To waive it, give "
        f"--accept-ties {ties.counted}"
    )
    place = (at.layer, at.frame, at.channel, None, at.expected, at.actual)
    return TieFailure("source_tie", *place, name, origins.get(at.layer), message=message)


def accuracy(labels: Ints, truth: Ints) -> float:
    """Frames that never came out count as wrong."""
    return float(np.sum(labels == truth[: len(labels)]) / len(truth))


def errors_of(output: Array, targets: Array) -> dict[str, float]:
    """Over the frames that came out."""
    gaps = np.abs(output.astype(np.float64) - targets[: len(output)])
    return {"mse": float(np.mean(gaps**2)), "greatest": float(gaps.max())}
