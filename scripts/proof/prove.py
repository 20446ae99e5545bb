"""`prove`: does the RTL equal the model for every input, under any stalls and resets?"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from popcheck.model.datatypes import Ints
from popcheck.model.errors import InputError
from popcheck.model.io.data import DataLike
from popcheck.model.io.files import OutFolder, command, npz_bytes
from popcheck.model.io.options import Reading
from popcheck.model.io.storage import network_bytes
from popcheck.model.network import Network
from popcheck.model.ties import check_sample
from popcheck.rtl.generate.folder import folder_files
from popcheck.rtl.generate.manifest import ANOTHERS, read_manifest
from popcheck.rtl.generate.options import Hardware
from popcheck.scripts import tools
from popcheck.scripts.api.inputs import as_built, plan_for, read_inputs
from popcheck.scripts.api.options import Options
from popcheck.scripts.proof.findings import findings
from popcheck.scripts.proof.result import ProofReport, vcd
from popcheck.scripts.regression.pool import open_pool
from popcheck.scripts.reports.outputs import verify_command
from popcheck.scripts.reports.text import sample_lines
from popcheck.scripts.synthesis.folders import unchanged
from popcheck.tb.options import Effort

_TRACE, _REPLAY = "trace.vcd", "replay"
_SAVED = f"{_REPLAY}/network.npz", f"{_REPLAY}/input.npz"


@command
def prove(
    model: object,
    data: DataLike | None = None,
    *,
    rtl: Path | str | None = None,
    out: Path | str | None = None,
    timeout: float = Effort.timeout,
    memory: float = Effort.memory,
    workers: int | None = None,
    progress: bool = False,
    **options: Any,
) -> ProofReport:
    """Prove a model's RTL: made afresh, or the folder `rtl` as it stands, which may be a netlist.

    `data` serves only to find the input's type, and to compare the model with its source. That
    raises `SourceMismatchError` if they differ. Files are written only if `out` is given.
    """
    began, folder = time.monotonic(), None if out is None else OutFolder(out)
    if folder:
        folder.clear(["report.json", _TRACE, *_SAVED])
    chosen, effort = Options.of(options, Reading, Hardware), Effort(timeout, memory)
    if rtl is not None:
        chosen = as_built(Path(rtl), chosen)[1]
    inputs = read_inputs(model, data, chosen.reading)
    tools.install("yosys")
    with (
        tempfile.TemporaryDirectory(prefix="popcheck-") as work,
        open_pool(workers, progress=progress) as pool,
    ):
        place, files = Path(work, "rtl") if rtl is None else Path(rtl), {}
        if rtl is None:
            files = folder_files(plan_for(inputs.model, chosen.hardware), inputs.model.name)
            OutFolder(place).write(files)
        manifest = read_manifest(place)
        if manifest.hollow_cells:
            raise InputError(
                f"{rtl}: the open model of {' and '.join(manifest.hollow_cells)} has no behaviour, "
                "so this netlist cannot be proved; synthesise with --no-hard-blocks"
            )
        design = manifest.design(inputs.model.network, place)
        notes = sample_lines(check_sample(inputs.model, inputs.data, design.network))
        with unchanged(place):
            found = findings(
                design, manifest, place.resolve(), rtl is None, Path(work), effort, pool
            )
    claims = [claim for each in found for claim in each.claims]
    passed = all(claim.status == "proved" for claim in claims)
    notes += [ANOTHERS] * (not passed and manifest.is_anothers(design.network))
    subject = "netlist" if manifest.netlist else "RTL"
    subject += "" if manifest.zero_padding else ", but for the output's padding,"
    report = ProofReport(
        passed, inputs.model.name, subject, claims, time.monotonic() - began, notes
    )
    if folder:
        for first in [each for each in found if each.waves][:1]:
            folder.write({_TRACE: vcd(first.claims[0].unit, first.waves)})
            report = replace(report, trace=str(folder.path / _TRACE))
            if first.frames is not None:
                if rtl is None:
                    OutFolder(rtl := folder.path / _REPLAY / "rtl").write(files)
                report = replace(
                    report, replay=_replay(inputs.model.network, first.frames, rtl, folder)
                )
        folder.write({"report.json": report.to_json()})
    return report


def _replay(network: Network, frames: Ints, rtl: Path | str, folder: OutFolder) -> str:
    """A `verify` command. The frames are already coded, so its network lacks the host's steps."""
    bare = replace(network, head=(), input_shape=(network.in_size,), input_range=None, columns=())
    folder.write(dict(zip(_SAVED, (network_bytes(bare), npz_bytes({"x": frames})), strict=True)))
    model, data = (folder.path / name for name in _SAVED)
    return verify_command(
        {"model": model, "data": data, "rtl": rtl}, folder.path / _REPLAY / "verify"
    )
