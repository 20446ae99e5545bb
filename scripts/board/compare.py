"""`compare`: are the words that came back from a board the model's, and if not, why?"""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from popcheck.model.datatypes import Array
from popcheck.model.errors import InputError
from popcheck.model.io.data import DataLike
from popcheck.model.io.files import OutFolder, command
from popcheck.model.io.options import Reading
from popcheck.model.ties import check_sample
from popcheck.rtl.generate.design import Design
from popcheck.scripts.api.inputs import as_built, read_inputs
from popcheck.scripts.api.options import Options
from popcheck.scripts.board.causes import TELLING_BYTES, Cause, explanations, flattening
from popcheck.scripts.board.dump import read_dump

_TRIED_FRAMES, _TRIED_VALUES = 256, 20_000_000
_MOST_SHOWN = 3
_ANOTHERS = "the folder was built from another model, so the board may hold that one's weights"
_WELL_FORMED = (
    "this is a guess. The words are well formed, as those of other weights would be. Check that "
    "the board runs a bitstream made from this folder"
)


@dataclass(frozen=True)
class BoardReport:
    passed: bool
    model: str
    frames: int  # of the data
    wrong_frames: int  # with those that the dump lacks
    first_wrong_frame: int | None = None
    problem: str | None = None
    causes: list[Cause] = field(default_factory=list)  # that together explain the dump
    alternatives: list[list[Cause]] = field(default_factory=list)  # that explain it as well
    tried_frames: int = 0  # on which they do

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        if self.passed:
            return f"PASSED: {self.model}: board = model on {self.frames:,} frames"
        lines = [f"FAILED: {self.model}: {self.problem}"]
        lines += [f"cause, {each.name}: {each.text}" for each in self.causes]
        for causes in self.alternatives[:_MOST_SHOWN]:
            lines.append("or else, " + "; and ".join(f"{c.name}: {c.text}" for c in causes))
        if self.tried_frames:
            lines.append(f"That explains the first {self.tried_frames:,} frames exactly.")
        return "\n".join(lines if len(lines) > 1 else [*lines, "No usual cause explains it."])


@command
def compare(
    model: object,
    data: DataLike,
    *,
    rtl: Path | str,
    dump: Path | str | bytes | Array,
    out: Path | str | None = None,
    **reading: Any,
) -> BoardReport:
    """Hold `dump`, which a board built from the folder `rtl` gave for `data`, against the model.

    Raises `SourceMismatchError` if the model differs from its source on a sample of the data.
    """
    if folder := (None if out is None else OutFolder(out)):
        folder.clear(["report.json"])
    manifest, options = as_built(Path(rtl), Options.of(reading, Reading))
    inputs = read_inputs(model, data, options.reading)
    assert inputs.data and inputs.frames is not None
    design = manifest.design(inputs.model.network, Path(rtl))
    if not len(octets := read_dump(dump, design.m.port_bits // 8)):
        name = dump if isinstance(dump, str | Path) else "the dump"
        raise InputError(f"{name}: is empty; save the words that the board gave")
    check_sample(inputs.model, inputs.data, design.network)
    right = design.m.octets(design.network.run(inputs.frames)).reshape(len(inputs.frames), -1)
    compared = octets[: right.size] if options.reading.limit else octets
    got = octets[: min(len(octets) // right.shape[1], len(right)) * right.shape[1]].reshape(
        -1, right.shape[1]
    )
    if not manifest.zero_padding:
        got = got & np.resize(design.m.real_octets, got.shape)
    wrong = [
        *np.flatnonzero((got != right[: len(got)]).any(axis=1)).tolist(),
        *range(len(got), len(right)),
    ]
    report = BoardReport(True, inputs.model.name, len(right), len(wrong), min(wrong, default=None))
    if wrong or len(compared) != right.size:
        report = replace(
            report, passed=False, problem=_problem(design, got, right, wrong, len(compared))
        )
    if wrong and wrong[0] < len(got):
        x, tried = inputs.data.x, _frames_to_try(design, len(got))
        telling = np.count_nonzero(got[:tried] != right[:tried]) >= TELLING_BYTES
        found = explanations(design, x, octets, tried, not options.reading.limit) if telling else []
        if found and found[0]:
            first, *others = map(list, found)
            report = replace(report, causes=first, alternatives=others, tried_frames=tried)
        else:
            anothers = manifest.is_anothers(design.network)
            report = replace(
                report, causes=list(_signs(design, x[:tried], compared, right, wrong, anothers))
            )
    if folder:
        folder.write({"report.json": json.dumps(asdict(report), indent=2) + "\n"})
    return report


def _problem(design: Design, got: Array, right: Array, wrong: list[int], size: int) -> str:
    length = f"the dump has {size:,} bytes, and {len(right):,} frames take {right.size:,}"
    if not wrong or wrong[0] >= len(got):
        return f"{length}; the first {len(got):,} are right"
    seen, due = (design.m.from_octets(each[wrong[0]])[0] for each in (got, right))
    at = int(np.argmax(seen != due))
    what = f"value {at} is {seen[at]}, and should be {due[at]}"
    what = what if seen[at] != due[at] else "its padding is not zero"
    count = f"{len(wrong):,} of {len(right):,} frames differ, first frame {wrong[0]:,}: {what}"
    return count if size == right.size else f"{count}; {length}"


def _frames_to_try(design: Design, frames: int) -> int:
    most = _TRIED_VALUES // sum(design.network.sizes.values())
    return min(int(np.clip(most, 8, _TRIED_FRAMES)), frames)


def _signs(
    design: Design, x: Array, octets: Array, right: Array, wrong: list[int], anothers: bool
) -> Iterator[Cause]:
    """What can be said where no cause explains the dump exactly."""
    stream, frame, rest = design.m, right.shape[1], right[wrong[0] + 1 :].ravel()
    got = octets[: len(octets) // frame * frame].reshape(-1, frame)
    if (got == got[0]).all() and (right != right[0]).any():
        same = "every frame is the same" if got.any() else "the dump is all zeros"
        yield Cause("stuck", f"{same}. Check the clock, the reset, and that the input arrives")
        yield from islice(flattening(design, x[: len(got)], got[: len(x)]), 1)
    elif len(octets) != right.size:
        if len(rest) >= TELLING_BYTES and np.array_equal(octets[-len(rest) :], rest):
            name = "beat lost" if len(octets) < right.size else "beat late"
            yield Cause(name, f"frame {wrong[0]:,} has another length, and all after it are right")
    elif anothers:
        yield Cause("old weights", _ANOTHERS)
    elif len(wrong) > 1:
        values = np.clip(stream.from_octets(got), stream.dtype.lo, stream.dtype.hi)
        if np.array_equal(stream.octets(values).ravel(), octets):
            yield Cause("old weights", _WELL_FORMED)
