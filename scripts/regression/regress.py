"""`regress`: run every job of a matrix once, keep each result at once, and sum up."""

import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from popcheck.model.errors import InputError
from popcheck.model.io.files import OutFolder, command
from popcheck.scripts import tools
from popcheck.scripts.regression.cases import make_case
from popcheck.scripts.regression.execution import execute, our_code
from popcheck.scripts.regression.matrix import DEFAULT, Job, read_matrix
from popcheck.scripts.regression.pool import WorkerPool, open_pool
from popcheck.scripts.regression.result_cache import ResultCache
from popcheck.scripts.regression.results import JobResult, Regression
from popcheck.scripts.regression.shrinking import shrink
from popcheck.scripts.regression.worker import Lost
from popcheck.tb.checking.failure import Failure
from popcheck.tb.sim.fingerprint import digest

_RESULTS = ("report.json", "report.html", "junit.xml", "coverage.info", "toggles.info")


@command
def regress(
    matrix: Path | str = DEFAULT,
    *,
    out: Path | str,
    sim: str = "verilator",
    workers: int | None = None,
    dask: str | None = None,
    timeout: float = 900,
    progress: bool = False,
) -> Regression:
    """The options are those of `popcheck regress`. A run into the same `out` resumes."""
    started, folder = time.perf_counter(), OutFolder(out)
    folder.clear(_RESULTS)
    if not timeout > 0:
        raise InputError(f"--timeout {timeout}: give more than 0 seconds")
    jobs = read_matrix(Path(matrix), sim)
    simulators = set() if dask else {job.settings["sim"] for job in jobs}
    versions = {name: tools.simulator(name).version for name in simulators}
    with open_pool(workers, dask, progress) as pool:
        runner = _Runner(pool, folder, timeout, our_code(), versions)
        results = pool.map(runner.result, jobs, " jobs")
    regression = Regression(results, time.perf_counter() - started)
    folder.write(regression.files())
    return regression


@dataclass(frozen=True)
class _Runner:
    pool: WorkerPool
    folder: OutFolder
    timeout: float
    code: str
    versions: dict[str, str]  # of the simulators, where they run on this machine

    def result(self, job: Job) -> JobResult:
        version, results = self.versions.get(job.settings["sim"]), ResultCache(self.folder)
        key = digest(self.code, version, job.name, job.settings, job.files_hash)
        # A failed job runs again: the machine may have been at fault, and its replay may be gone.
        if kept := results.get(key):
            return replace(JobResult(**kept), resumed=True)
        failure = None
        try:
            result, failure = self.pool.call(partial(execute, job, self.code), self.timeout)
        except Lost as lost:
            result = JobResult(job.name, False, cause=lost.cause, failure=lost.detail)
        except InputError as error:
            return JobResult(job.name, False, cause="refused", failure=str(error))
        if not result.passed:
            return self._with_replay(job, result, failure, f"replay/{key[:12]}")
        results.put(key, asdict(result))
        return result

    def _with_replay(
        self, job: Job, result: JobResult, failure: Failure | None, place: str
    ) -> JobResult:
        frames = None
        try:
            case = make_case(job)
        except Exception:  # the worker has met the same, and `result` says so
            return result
        if failure and failure.check != "simulator":
            with suppress(Lost, InputError):  # the whole case replays the failure too
                smaller = self.pool.call(partial(shrink, case, failure), self.timeout)
                case, frames = smaller or (case, None)
        self.folder.write({f"{place}/{name}": data for name, data in case.files.items()})
        return replace(result, replay=case.command(self.folder.path / place), replay_frames=frames)
