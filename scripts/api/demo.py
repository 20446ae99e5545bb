"""`demo`: train a small hybrid network, and show that PyTorch, NumPy and the RTL agree."""

from pathlib import Path
from typing import Any

from popcheck.model.importers import load_model
from popcheck.model.io.files import command, npz_bytes
from popcheck.model.io.storage import network_bytes
from popcheck.scripts.api.verify import verify
from popcheck.scripts.reports.outputs import cleared
from popcheck.scripts.reports.report import Report
from popcheck.tb.options import Mode


@command
def demo(
    *, out: Path | str | None = None, seed: int = 0, mode: Mode = "lockstep", **options: Any
) -> Report:
    """With `out`, the network and its test split are kept there too. Needs the `train` extra."""
    from popcheck.model.nn.demo import train_demo

    if folder := cleared(out):
        folder.claim(["network.npz", "test.npz"])
    module, x, y = train_demo(abs(seed))
    model = load_model(module, x)
    if folder:
        files = {
            "network.npz": network_bytes(model.network),
            "test.npz": npz_bytes({"x": x, "y": y}),
        }
        folder.write(files)
    return verify(model, (x, y), out=out, seed=seed, mode=mode, **options)
