"""Hold a model against all of its sources, and judge the ties. See docs/qonnx.md."""

import re
from dataclasses import dataclass, field, replace
from fractions import Fraction

import numpy as np

from popcheck.model.datatypes import Array, Ints
from popcheck.model.errors import InputError
from popcheck.model.host import Line
from popcheck.model.io.data import Data
from popcheck.model.layers.requantize import Requantize
from popcheck.model.multipliers import RANK_BITS
from popcheck.model.network import Network
from popcheck.model.nodes import with_origin
from popcheck.model.sources import Agreement, Difference, Model, Rounded, SourceMismatchError

_SHARE_OF_SPAN = 0.01
_SAMPLE_FRAMES = (16, 1000)  # the fewest and the most
_SAMPLE_VALUES = 2**21  # over all layers, which settles the frames between those


@dataclass(frozen=True)
class Allowance:
    """What `--accept-ties` accepts: a number of frames, or a percentage of them.

    >>> Allowance.parse("2.5%").of(100), Allowance.parse(3).of(100)
    (2, 3)
    """

    frames: int = 0
    percent: Fraction = Fraction(0)

    @classmethod
    def parse(cls, given: int | str | None) -> "Allowance":
        text = "0" if given is None else str(given).strip()
        if re.fullmatch(r"[0-9]{1,18}", text):
            return cls(int(text))
        share = re.fullmatch(r"([0-9]{1,3}(\.[0-9]{0,18})?|\.[0-9]{1,18}) ?%", text)
        if share and Fraction(share[1]) <= 100:
            return cls(percent=Fraction(share[1]))
        raise InputError(
            f"--accept-ties {given}: give a whole number of frames, such as 3, or a share of them "
            "from 0% to 100%, such as 0.5%"
        )

    def of(self, frames: int) -> int:
        return self.frames + self.percent * frames // 100


@dataclass(frozen=True)
class Ties:
    """Frames in which the rounding of a source's sums changes more than the scores' last bits."""

    frames: int = 0
    hidden_changed: int = 0  # frames in which a quantizer gives another value
    first_layer: str | None = None
    largest_score_difference: float = 0.0
    labels_changed: int = 0
    classes: bool = False  # whether the data or the graph shows that the outputs are classes
    counted: int = 0  # frames that fail the run unless they are accepted
    accepted: int = 0  # how many may

    @property
    def harm(self) -> str:
        """What a tie must change to count."""
        return "the label" if self.classes else "a score by over 1% of the scores' span"

    def __str__(self) -> str:
        hidden = f"a hidden value changes in {self.hidden_changed:,}"
        if self.hidden_changed:
            hidden += f", first in {self.first_layer}"
        moved = "" if self.classes else f"; {self.counted:,} change {self.harm}"
        return (
            f"{self.frames:,} frames: {hidden}; scores differ by up to "
            f"{self.largest_score_difference:.3g}; {self.labels_changed:,} labels change{moved}"
        )


@dataclass(frozen=True, eq=False)
class Comparison:
    """The counts are of frames, and a frame counts once however many sources tie in it."""

    frames: int = 0
    labels: dict[str, Ints] = field(default_factory=dict)  # by each source
    mismatches: int = 0  # of the source that has the most
    rounded: int = 0  # frames that are no tie, but whose scores differ in their last bits
    ties: Ties = Ties()
    first_mismatch: tuple[str, Difference] | None = None  # with the source's name
    first_tie: tuple[str, Difference] | None = None  # of those that count
    origins: dict[str, str] = field(default_factory=dict)  # the source's name for each layer
    outputs: dict[str, Array] = field(default_factory=dict)  # by each source that keeps them


def compare_sources(
    model: Model, data: Data, allowance: Allowance | None = None, built: Network | None = None
) -> Comparison:
    """`built` is the network as the hardware has it, if that may pick the label itself."""
    found = {source.name: source.compare(model.network, data.x) for source in model.sources}
    labels = {name: each.labels for name, each in found.items()}
    outputs = {name: each.output for name, each in found.items() if each.output is not None}
    if built and ranks_anew(model.network, built):
        found["the float scores"] = _ranked(model.network, built, data.x)
    classes = bool(model.network.classes) or any(_classes(each, data) for each in found.values())
    rounded = [
        (name, each, _counts(each, agreement, classes))
        for name, agreement in found.items()
        for each in agreement.rounded
    ]
    counted = [(name, each) for name, each, counts in rounded if counts]
    tied = [each for _, each, counts in rounded if counts or each.hidden]
    hidden = [each for each in tied if each.hidden]
    changed = {each.hidden for each in hidden}
    ties = Ties(
        _frames(tied),
        _frames(hidden),
        next((name for name in model.network.sizes if name in changed), None),
        max((each.moved for each in tied), default=0.0),
        _frames([each for each in tied if each.label]),
        classes,
        _frames([each for _, each in counted]),
        (allowance or Allowance()).of(len(data.x)),
    )
    first_tie = None
    if counted:
        name, each = min(counted, key=lambda pair: pair[1].frame)
        first_tie = name, each.label if classes and each.label else each.score
    return Comparison(
        len(data.x),
        labels,
        max((each.mismatches for each in found.values()), default=0),
        _frames([each for _, each, _ in rounded]) - ties.frames,
        ties,
        next(((name, each.first) for name, each in found.items() if each.first), None),
        first_tie,
        {node.name: node.layer.origin for node in model.network.nodes if node.layer.origin},
        outputs,
    )


def ranks_anew(network: Network, built: Network) -> bool:
    """Whether the hardware brings the scores to one scale of its own, to pick the label."""
    scaled = built.layers[-2:][0]
    return (
        built.label_rule == "value"
        and isinstance(scaled, Requantize)
        and scaled not in network.layers
    )


def _ranked(network: Network, built: Network, x: Array) -> Agreement:
    """The labels of the network's float scores, against those that the hardware picks."""
    frames = network.encode(x)
    (scores, labels), picked = network.decode(network.run(frames)), built.run(frames)[:, 0]
    (steps, gap), rounded, wrong = network.up_to_a_softmax, [], []
    line = Line.of(steps, network.out_size)
    assert line
    slack = (np.abs(scores) + np.abs(line.scale) * line.peak) * 2.0**-RANK_BITS
    for frame in np.flatnonzero(labels != picked).tolist():
        theirs, ours = int(labels[frame]), int(picked[frame])
        label = Difference(built.out_name, frame, 0, theirs, ours)
        score = replace(
            label, expected=float(scores[frame, theirs]), actual=float(scores[frame, ours])
        )
        if abs(score.expected - score.actual) <= gap + slack[frame, [theirs, ours]].sum():
            rounded.append(Rounded(score, None, label))
        else:
            wrong.append(label)
    return Agreement(
        labels, len(wrong), len(rounded), next(iter(wrong), None), rounded, classes=True
    )


def check_sample(model: Model, data: Data | None, built: Network | None = None) -> Comparison:
    """Compare on frames spread over `data`, or on the source's own. A mismatch is raised."""
    if not model.sources:
        return Comparison()
    count = int(np.clip(_SAMPLE_VALUES // sum(model.network.sizes.values()), *_SAMPLE_FRAMES))
    if data is None:
        data = Data(model.sources[0].sample(model.network, np.random.default_rng(0), count))
    chosen = np.linspace(0, len(data.x) - 1, min(count, len(data.x))).round().astype(np.int64)
    sample = Data(data.x[chosen], None if data.y is None else data.y[chosen])
    found = compare_sources(model, sample, built=built)
    if found.mismatches:
        assert found.first_mismatch
        name, at = found.first_mismatch
        layer = with_origin(at.layer, found.origins.get(at.layer))
        raise SourceMismatchError(
            f"{model.name}: the integer model differs from {name} on {found.mismatches:,} of "
            f"{found.frames:,} frames compared, first at {layer}, frame {chosen[at.frame]}, "
            f"channel {at.channel}: expected {at.expected}, got {at.actual}. Nothing was written; "
            "check how that layer is exported, and see docs/qonnx.md"
        )
    return found


def _classes(agreement: Agreement, data: Data) -> bool:
    """Whole targets that no output could stand for are a regression's."""
    labelled = data.y is not None and np.max(data.y) <= agreement.outputs
    return agreement.classes or bool(labelled)


def _counts(rounded: Rounded, agreement: Agreement, classes: bool) -> bool:
    if classes:
        return rounded.label is not None
    # Where all scores are equal, even a last bit would be more than a share of their span.
    return rounded.moved > _SHARE_OF_SPAN * agreement.span and bool(
        agreement.span or rounded.hidden
    )


def _frames(found: list[Rounded]) -> int:
    return len({each.frame for each in found})
