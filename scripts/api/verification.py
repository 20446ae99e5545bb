"""What `verify` and `verify_dut` both do, once each knows what it is to verify."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from popcheck.model.datatypes import Ints
from popcheck.model.errors import InputError
from popcheck.model.io.data import DataLike
from popcheck.model.io.files import OutFolder
from popcheck.model.ties import Allowance
from popcheck.scripts.api.inputs import Inputs, with_stimulus
from popcheck.scripts.api.options import Options
from popcheck.scripts.reports.outputs import cleared, publish, replay_command
from popcheck.scripts.reports.report import Report, Subject, make_report
from popcheck.tb.sim.jobs import Progress
from popcheck.tb.targets.bench import Result

Run = Callable[[Ints, Progress | None], Result]


@dataclass(frozen=True, eq=False)
class Request:
    """What the user gave. Making one removes any earlier verdict, and refuses bad options."""

    model: object
    data: DataLike | None
    options: Options
    folder: OutFolder | None
    target: dict[str, Any]  # `rtl` or `dut`, for the replay

    @classmethod
    def of(
        cls,
        model: object,
        data: DataLike | None,
        out: Path | str | None,
        keywords: dict[str, Any],
        **target: Path | str | None,
    ) -> "Request":
        folder, options = cleared(out), Options.of(keywords)
        if options.settings.waves and not folder:
            raise InputError("waves need a folder to go to; give `out`")
        Allowance.parse(options.waivers.accept_ties)
        return cls(model, data, options, folder, target)

    def carry_out(self, inputs: Inputs, subject: Subject, run: Run) -> Report:
        inputs = with_stimulus(inputs, subject.cycles, self.options)
        assert inputs.frames is not None
        with progress_bar(self.options.settings.progress) as bar:
            result = run(inputs.frames, bar)
        report = make_report(inputs, subject, result, self.options, warn=self.data is not None)
        if self.folder and not report.passed:
            given = {"model": self.model, "data": self.data, **self.target}
            replay = replay_command(given, self.options, inputs, subject, self.folder)
            report = replace(report, replay=replay)
        publish(report, self.folder, result.waves)
        return report


@contextmanager
def progress_bar(wanted: bool) -> Iterator[Progress | None]:
    """Shown on standard error once a run has taken two seconds."""
    if not wanted:
        yield None
        return
    from tqdm import tqdm

    shape = "verifying {percentage:3.0f}% |{bar:30}| {elapsed} gone, {remaining} left"
    pause = 1 if sys.stderr.isatty() else 10  # a log keeps every update
    with tqdm(total=1.0, bar_format=shape, delay=2, mininterval=pause, leave=False) as bar:
        yield lambda done: bar.update(done - bar.n)
