"""Verify one job. This runs in a worker, perhaps on another machine."""

import tempfile
import time
from pathlib import Path

from popcheck.model.errors import InputError
from popcheck.scripts.api.verify import verify
from popcheck.scripts.regression.cases import make_case
from popcheck.scripts.regression.code_coverage import read_counts
from popcheck.scripts.regression.matrix import Job
from popcheck.scripts.regression.results import JobResult
from popcheck.scripts.reports.report import Report
from popcheck.tb.checking.failure import Failure
from popcheck.tb.sim.fingerprint import fingerprint


def our_code() -> str:
    return fingerprint("model", "rtl", "tb", "scripts")


def execute(job: Job, code: str) -> tuple[JobResult, Failure | None]:
    """`code` is what `our_code` gave where the regression was started."""
    started = time.perf_counter()
    with make_case(job).on_disk() as options, tempfile.TemporaryDirectory() as counts:
        report = verify(**options, workers=1, code_coverage=Path(counts))
        code_coverage = read_counts(Path(counts).iterdir())
    if our_code() != code:
        raise InputError(
            "the worker's popcheck or RTL differs from the one that started the regression; "
            "install the same one everywhere, and do not edit it during a run"
        )
    failure = None if report.passed else report.first_failure or Failure("missing_beat")
    result = JobResult(
        job.name,
        report.passed,
        time.perf_counter() - started,
        report.frames,
        _cause(report, failure) if failure else None,
        str(failure) if failure else None,
        coverage=report.coverage,
        code_coverage=code_coverage,
    )
    return result, failure


def _cause(report: Report, failure: Failure) -> str:
    """The same for one fault in any design: `layer2` becomes MVTU, and `layer2_fifo` buffer."""
    unit = (report.roles | {row.name: row.kind for row in report.layers}).get(failure.layer or "")
    return f"{failure.check} in {unit}" if unit else failure.check
