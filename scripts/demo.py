"""`demo`: train a small hybrid network, and show that PyTorch, NumPy and the RTL agree."""

from pathlib import Path
from typing import Any

from popcheck.model.files import OutFolder, npz_bytes
from popcheck.model.importers import load_model
from popcheck.model.storage import network_bytes
from popcheck.scripts.outputs import cleared
from popcheck.scripts.report import Report
from popcheck.scripts.verify import verify
from popcheck.tb.runs import Mode


def demo(
    *, out: Path | str | None = None, seed: int = 0, mode: Mode = "lockstep", **options: Any
) -> Report:
    """With `out`, the network and its test split are kept there too. Needs the `train` extra."""
    from popcheck.model.nn.demo import train_demo

    cleared(out)
    module, x, y = train_demo(abs(seed))
    model = load_model(module, x)
    if out is not None:
        files = {
            "network.npz": network_bytes(model.network),
            "test.npz": npz_bytes({"x": x, "y": y}),
        }
        OutFolder(out).write(files)
    return verify(model, (x, y), out=out, seed=seed, mode=mode, **options)
