"""The cocotb test that performs a job's runs. `popcheck.tb.sim.jobs` starts it."""

import os
import pickle
from pathlib import Path
from typing import Any

import cocotb
import numpy as np
from cocotb.triggers import Timer

from popcheck.tb.checking.assertions import Log
from popcheck.tb.sim.player import Player
from popcheck.tb.sim.recording import record
from popcheck.tb.sim.runs import Outcome, perform
from popcheck.tb.sim.samplers import Burst, Lockstep


@cocotb.test()
async def every_run_equals_the_model(dut: Any) -> None:
    """Each run has its own watchdog, in cycles. The parent reads the outcomes, good or bad."""
    folder = Path(str(cocotb.plusargs["popcheck_job"]))
    # The parent process wrote this a moment ago, in a folder that only this user can open.
    envs, runs = pickle.loads((folder / "job").read_bytes())
    log = Log(folder / "log")
    done = np.load(folder / "progress.npy", mmap_mode="r+")
    await Timer(1, "step")
    outcomes = []
    for index, run in enumerate(runs):
        kind = Lockstep if run.mode == "lockstep" else Burst
        player = Player(kind(dut[f"env{run.env}"], envs[run.env]), log)

        def progress(cycles: int, index: int = index) -> None:
            done[index] = cycles
            if os.getppid() != int(str(cocotb.plusargs["popcheck_parent"])):
                os._exit(1)  # it was killed before it could stop us

        carry_out = record if run.record else perform
        outcomes.append(await carry_out(run, envs[run.env], player, progress))
        if run.fail_fast and outcomes[-1].failure:
            outcomes += [Outcome() for _ in runs[index + 1 :]]
            break
    (folder / "outcomes").write_bytes(pickle.dumps(outcomes))
