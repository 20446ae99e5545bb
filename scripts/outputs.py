"""The files that `verify` leaves, and the command that replays a failure."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from popcheck.model.data import DataLike
from popcheck.model.datatypes import Array, Ints
from popcheck.model.errors import InputError
from popcheck.model.files import OutFolder, npz_bytes
from popcheck.model.storage import network_bytes
from popcheck.rtl.generate.design import Design
from popcheck.rtl.generate.folding import folds_json
from popcheck.scripts.html_report import html_page
from popcheck.scripts.inputs import Inputs
from popcheck.scripts.junit import junit_xml
from popcheck.scripts.report import Report

_RESULTS = ("report.json", "outputs.npz", "junit.xml", "report.html", "waves.fst")


def cleared(out: Path | str | None, waves: bool = False) -> OutFolder | None:
    """The folder without an earlier verdict."""
    if out is None:
        if waves:
            raise InputError("waves need a folder to go to; give `out`")
        return None
    folder = OutFolder(out)
    folder.clear(_RESULTS)
    return folder


def outputs_bytes(scores: Array, labels: Ints, output: Array) -> bytes:
    return npz_bytes({"scores": scores, "labels": labels, "output": output})


def publish(report: Report, folder: OutFolder | None, waves: bytes | None = None) -> None:
    if folder:
        files: dict[str, bytes | str] = {"waves.fst": waves} if waves else {}
        files["outputs.npz"] = outputs_bytes(report.scores, report.labels, report.output)
        files |= {"junit.xml": junit_xml(report), "report.html": html_page(report)}
        # The verdict goes last, so that it never stands without the rest.
        folder.write(files | {"report.json": report.to_json()})


def replay_command(
    model: object,
    data: DataLike | None,
    inputs: Inputs,
    design: Design | None,
    folder: OutFolder,
    options: Mapping[str, Any],
) -> str:
    """The command that repeats this run with waves. What was given as an object is saved for it."""
    saved: dict[str, bytes | str] = {}
    given = dict(options)

    def save(name: str, content: bytes | str) -> Path:
        saved[f"replay/{name}"] = content
        return folder.path / "replay" / name

    if not isinstance(model, str | Path | None):
        model = save("network.npz", network_bytes(inputs.model.network))
        given["input_type"] = None
        data = inputs.data.x if inputs.data and not isinstance(data, str | Path) else data
    if data is not None and not isinstance(data, str | Path) and inputs.data:
        # The labels go too, since they decide which ties count.
        arrays = {"x": inputs.data.x} | ({} if inputs.data.y is None else {"y": inputs.data.y})
        data, given["input_scale"] = save("data.npz", npz_bytes(arrays)), None
    if design and isinstance(given.get("folding"), Mapping):
        given["folding"] = save("folding.json", folds_json(design.options.folds))
    folder.write(saved)
    return verify_command({"model": model, "data": data, **given}, folder.path)


def verify_command(options: Mapping[str, Any], out: Path) -> str:
    """`popcheck verify` with these options, and with waves."""
    words = ["popcheck", "verify"]
    for name, value in {**options, "out": out, "waves": True}.items():
        if value is not None and value is not False:
            words += [] if name == "model" else [f"--{name.replace('_', '-')}"]
            words += [] if value is True else [str(value)]
    return shlex.join(words)
