"""Turn a job into the files and options of one `popcheck verify`, which is also its replay."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from popcheck.model.io.files import OutFolder, npz_bytes
from popcheck.model.io.storage import network_bytes
from popcheck.model.network import Network
from popcheck.model.synthetic import named_matvec
from popcheck.rtl.generate.finn_folding import folds_json
from popcheck.rtl.generate.options import Fold, Hardware
from popcheck.scripts.regression.corners import corner
from popcheck.scripts.regression.matrix import BENCH, HARDWARE, Job
from popcheck.scripts.reports.outputs import verify_command
from popcheck.tb.stimulus.random_networks import random_network

_PATHS = ("model", "data", "folding")


@dataclass(frozen=True, eq=False)
class Case:
    files: Mapping[str, bytes | str]
    options: Mapping[str, Any]  # of `verify`; any paths among them lead into `files`

    def placed(self, folder: Path) -> dict[str, Any]:
        return {k: folder / v if k in _PATHS else v for k, v in self.options.items()}

    @contextmanager
    def on_disk(self) -> Iterator[dict[str, Any]]:
        with tempfile.TemporaryDirectory(prefix="popcheck-") as name:
            OutFolder(name).write(self.files)
            yield self.placed(Path(name))

    def command(self, folder: Path) -> str:
        """The replay with waves, once the files are in `folder`."""
        return verify_command(self.placed(folder), folder / "out")


def make_case(job: Job) -> Case:
    settings, seed = job.settings, job.settings["seed"]
    if job.kind == "model":
        return Case(job.files, settings)
    if job.kind == "graph":
        from popcheck.tb.random_graphs import random_graph  # onnx is slow to import

        graph, x = random_graph(seed)
        drawn = {"graph.onnx": graph.SerializeToString(), "data.npz": npz_bytes({"x": x})}
        return Case(drawn, {"model": "graph.onnx", "data": "data.npz", **settings})
    if job.kind == "corner":
        network, hardware = corner(settings["name"], seed)
    else:
        network, hardware = _mvtu(settings) if job.kind == "mvtu" else random_network(seed)
    files: dict[str, bytes | str] = {"network.npz": network_bytes(network)}
    options = {"model": "network.npz"} | {k: v for k, v in settings.items() if k in BENCH}
    options |= {key: value for key in HARDWARE if (value := getattr(hardware, key)) is not None}
    if hardware.folds:
        files["folding.json"], options["folding"] = (
            folds_json(network, hardware.folds),
            "folding.json",
        )
    return Case(files, options)


def _mvtu(settings: Mapping[str, Any]) -> tuple[Network, Hardware]:
    types = {key: value for key, value in settings.items() if key.endswith("_type")}
    layer = named_matvec(settings["seed"], settings["rows"], settings["columns"], **types)
    fold = Fold(**{key: value for key, value in settings.items() if key in Fold.__annotations__})
    return Network((layer,)), Hardware(folds={0: fold})
