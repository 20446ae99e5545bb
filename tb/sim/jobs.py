"""Share runs out among simulator processes, watch them, and bring back their outcomes."""

import os
import pickle
import re
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from popcheck.tb.checking.assertions import KEEP_GOING
from popcheck.tb.checking.failure import Failure
from popcheck.tb.sim.costs import cycle_cost, likely_cycles
from popcheck.tb.sim.env import Env
from popcheck.tb.sim.processes import has_ended
from popcheck.tb.sim.runs import Outcome
from popcheck.tb.sim.simulator import Build, launch
from popcheck.tb.stimulus.drivers import Run

Progress = Callable[[float], None]  # told the share of the work that is done
_WORTH_A_PROCESS = 200_000  # microseconds: what starting one takes
_SILENT_SECONDS = 600  # without a block of cycles, after which a simulator counts as hung


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def perform_all(
    built: Build,
    envs: Sequence[Env],
    runs: Sequence[Run],
    rtl: Path,
    work: Path,
    workers: int | None = None,
    progress: Progress | None = None,
) -> tuple[list[Outcome], list[list[int]]]:
    """Each run's outcome, and which runs each process had. Memory images are read from `rtl`.

    Process n works in `work / str(n)`. A run's outcome does not depend on how many there are.
    """
    cycles = np.array([likely_cycles(run, envs[run.env]) for run in runs])
    simulator = built.simulator.name
    costs = cycles * [cycle_cost(envs[run.env], simulator, run.mode) for run in runs]
    count = min(workers or cores(), len(runs), 1 + int(costs.sum() // _WORTH_A_PROCESS))
    shares: list[list[int]] = [[] for _ in range(count)]
    for index in np.argsort(-costs, kind="stable").tolist():
        min(shares, key=lambda share: costs[share].sum()).append(index)
    shares = [sorted(share) for share in shares]
    with ExitStack() as stack:
        processes, counters = [], []
        for number, share in enumerate(shares):
            folder = work / str(number)
            folder.mkdir(parents=True)
            (folder / "job").write_bytes(pickle.dumps((envs, [runs[i] for i in share])))
            np.save(folder / "progress.npy", np.zeros(len(share), np.int64))
            counters.append(np.load(folder / "progress.npy", mmap_mode="r"))
            plusargs = [f"+popcheck_job={folder}", f"+popcheck_transfer={folder / 'transfer'}"]
            plusargs += [f"+popcheck_parent={os.getpid()}", KEEP_GOING]
            job = launch(
                built, "popcheck.tb.sim.bench_cases", folder, rtl, runs[0].seed[0], plusargs
            )
            processes.append(stack.enter_context(job))
        order, seen, heard = np.concatenate(shares), -1, time.monotonic()
        for process in processes:
            while not has_ended(process) and time.monotonic() - heard < _SILENT_SECONDS:
                if (done := np.concatenate(counters)).sum() != seen:
                    seen, heard = done.sum(), time.monotonic()
                    if progress:
                        progress(np.minimum(done / cycles[order], 1) @ costs[order] / costs.sum())
    outcomes: dict[int, Outcome] = {}
    for number, (share, process) in enumerate(zip(shares, processes, strict=True)):
        found = _outcomes(work / str(number), len(share), process.returncode, envs[0].skipped)
        outcomes |= dict(zip(share, found, strict=True))
    return [outcomes[index] for index in range(len(runs))], shares


def keep_coverage(work: Path, folder: Path | None) -> None:
    """Add the code coverage of the processes that worked in `work` to `folder`."""
    if folder:
        for path in work.glob("*/coverage.dat"):
            (folder / f"{uuid.uuid4()}.dat").write_bytes(path.read_bytes())


def _outcomes(folder: Path, count: int, status: int, skipped: frozenset[str]) -> list[Outcome]:
    log, stored = (folder / "log").read_text(errors="replace"), folder / "outcomes"
    outcomes: list[Outcome] = [Outcome() for _ in range(count)]
    if stored.exists():
        outcomes = pickle.loads(stored.read_bytes())  # by our own child, in our private folder
    # Verilator ends with 1 after an assertion. That is a failure unless some run accounts for it.
    heard = status == 1 and any(each.failure or each.excused for each in outcomes)
    if not stored.exists() or (status and not heard):
        ending = log.strip()[-1500:] or f"exit status {status}"
        outcomes[0].failure = Failure("simulator", expected="a finished run", actual=ending)
    # Simulators only warn of a missing or short image, and go on with whatever the memory holds.
    # Icarus's note on the 1364-2005 standard is only about how the memory is declared.
    complaint = re.search(r"^(?!.*1364-2005).*\$readmem.*$", log, re.MULTILINE)
    if complaint and "memory_image" not in skipped:
        outcomes[0].failure = Failure("memory_image", expected="a whole image", actual=complaint[0])
    return outcomes
