"""The files that `verify` leaves, and the command that replays a failure."""

import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from popcheck.model.datatypes import Array, Ints
from popcheck.model.io.files import OutFolder, npz_bytes
from popcheck.model.io.storage import network_bytes
from popcheck.rtl.generate.finn_folding import folds_json
from popcheck.scripts.api.inputs import Inputs
from popcheck.scripts.api.options import Options
from popcheck.scripts.reports.junit import junit_xml
from popcheck.scripts.reports.page import html_page
from popcheck.scripts.reports.report import Report, Subject
from popcheck.tb.options import Settings

_RESULTS = ("report.json", "outputs.npz", "junit.xml", "report.html", "waves.fst")


def cleared(out: Path | str | None) -> OutFolder | None:
    """The folder without an earlier verdict."""
    if out is None:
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
    named: Mapping[str, Any], options: Options, inputs: Inputs, subject: Subject, folder: OutFolder
) -> str:
    """The command that repeats a run with waves. What was given as an object is saved for it.

    `named` holds the model, the data, and any RTL.
    """
    saved: dict[str, bytes | str] = {}
    model, data, settings = named["model"], named["data"], options.settings
    given = dict(named) | {
        name: getattr(settings, name) for name in ("seed", "stall", "sim", "mode")
    }
    given |= replace(options, settings=Settings()).keywords()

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
    if subject.design and (given.pop("folds", None) or isinstance(given.get("folding"), Mapping)):
        given["folding"] = save(
            "folding.json", folds_json(subject.network, subject.design.options.folds)
        )
    folder.write(saved)
    return verify_command(given | {"model": model, "data": data}, folder.path)


def verify_command(options: Mapping[str, Any], out: Path) -> str:
    """`popcheck verify` with these options, and with waves."""
    words = ["popcheck", "verify"]
    for name, value in {**options, "out": out, "waves": True}.items():
        if value is not None and value is not False:
            words += [] if name == "model" else [f"--{name.replace('_', '-')}"]
            words += [] if value is True else [str(value)]
    return shlex.join(words)
