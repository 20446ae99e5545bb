"""`verify`: does the source equal the model, and the model the RTL?"""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from popcheck.model.datatypes import Ints
from popcheck.model.errors import InputError
from popcheck.model.io.data import DataLike
from popcheck.model.io.files import OutFolder, command
from popcheck.model.network import Network
from popcheck.model.sources import Model
from popcheck.model.synthetic import named_matvec
from popcheck.rtl.generate.design import Design
from popcheck.rtl.generate.folder import folder_files
from popcheck.rtl.generate.options import Fold
from popcheck.scripts import tools
from popcheck.scripts.api.inputs import as_built, plan_for, read_inputs
from popcheck.scripts.api.verification import Request
from popcheck.scripts.reports.report import Report, Subject
from popcheck.tb.options import Mode
from popcheck.tb.sim.jobs import Progress
from popcheck.tb.targets.bench import Result
from popcheck.tb.targets.folder import verify_folder


@command
def verify(
    model: object,
    data: DataLike | None = None,
    *,
    rtl: Path | str | None = None,
    out: Path | str | None = None,
    **options: Any,
) -> Report:
    """Verify a model's RTL: made afresh, or the folder `rtl` as it stands.

    The options are those of `popcheck verify`. A failing design gives a report whose `passed` is
    false, and bad input raises `InputError`. Files are written only if `out` is given.
    """
    request = Request.of(model, data, out, options, rtl=rtl)
    chosen = request.options
    design: Design
    with tempfile.TemporaryDirectory(prefix="popcheck-") as fresh:
        if rtl is None:
            inputs = read_inputs(model, data, chosen.reading)
            design = planned = plan_for(inputs.model, chosen.hardware)
            OutFolder(fresh).write(folder_files(planned, inputs.model.name))
        else:
            manifest, chosen = as_built(Path(rtl), chosen)
            if manifest.hollow_cells:
                raise InputError(
                    f"{rtl}: the open model of {' and '.join(manifest.hollow_cells)} has no "
                    "behaviour, so this netlist cannot be simulated; synthesise with "
                    "--no-hard-blocks, or for ice40"
                )
            inputs = read_inputs(model, data, chosen.reading)
            design = manifest.design(inputs.model.network, Path(rtl))
        place, simulator = (
            Path(fresh if rtl is None else rtl).resolve(),
            tools.simulator(chosen.settings.sim),
        )

        def run(frames: Ints, bar: Progress | None) -> Result:
            yosys = tools.find("yosys")
            settings = replace(chosen.settings, yosys=yosys.program if yosys else None)
            return verify_folder(design, place, frames, simulator, settings, bar, rtl is None)

        return request.carry_out(inputs, Subject.of(inputs.model.name, design), run)


def verify_mvtu(
    rows: int,
    columns: int,
    pe: int = 1,
    simd: int = 1,
    *,
    weight_type: str = "BIPOLAR",
    input_type: str = "BIPOLAR",
    output_type: str | None = "BIPOLAR",
    streamed: bool = False,
    pipeline: int = 0,
    seed: int = 0,
    mode: Mode = "lockstep",
    **options: Any,
) -> Report:
    """Verify a bare MVTU with random weights. An `output_type` of None or RAW gives raw sums."""
    layer = named_matvec(seed, rows, columns, weight_type, input_type, output_type)
    model = Model(Network((layer,)), f"MVTU {rows}x{columns}")
    return verify(
        model, folds={0: Fold(pe, simd, streamed, pipeline)}, seed=seed, mode=mode, **options
    )
