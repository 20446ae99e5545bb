"""The folders around synthesis: the RTL that goes in, the netlist that comes out, and old ones."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from popcheck.model.errors import InputError
from popcheck.model.io.files import OutFolder
from popcheck.rtl.generate.design import Design
from popcheck.rtl.generate.folder import source_files
from popcheck.rtl.generate.manifest import MANIFEST, read_manifest
from popcheck.rtl.generate.stream_map import STREAMS
from popcheck.scripts.synthesis.flow import cell_models
from popcheck.scripts.synthesis.targets import Target

_DESIGN_FILES = (".sv", ".svh", ".v", ".vh", ".hex", ".mem", ".f")


def discard(path: Path) -> None:
    """Remove what an earlier run wrote in this folder, and the folder if that was all."""
    if not path.is_dir():
        return
    folder = OutFolder(path)
    folder.clear(folder.written())
    left = [each for each in path.rglob("*") if each.is_symlink() or not each.is_dir()]
    if not path.is_symlink() and all(each.name.startswith(".popcheck-") for each in left):
        shutil.rmtree(path)


@contextmanager
def unchanged(rtl: Path) -> Iterator[Callable[[], None]]:
    """Refuse an edit made during the block, which the bench or Yosys would not have seen.

    It gives a function that does so at once.
    """
    paths = [rtl / name for name in source_files(rtl)]
    paths += [path for path in rtl.rglob("*") if path.suffix in _DESIGN_FILES]

    def contents() -> dict[Path, bytes | None]:
        return {path: path.read_bytes() if path.is_file() else None for path in paths}

    def refuse_edits() -> None:
        if edited := [path for path, content in contents().items() if content != before[path]]:
            raise InputError(f"{edited[0]}: changed between its check and synthesis; run again")

    before = contents()
    yield refuse_edits
    refuse_edits()


def write_netlist(
    rtl: Path, design: Design, target: Target, hollow: list[str], work: Path, out: Path
) -> None:
    """A folder for `verify --rtl`."""
    files: dict[str, bytes | str] = {**cell_models(target)}
    files |= {"netlist.v": (work / "netlist.v").read_bytes(), "files.f": "cells.v\nnetlist.v\n"}
    for name in [*(each.weight_file for each in design.streamed), STREAMS]:
        if (rtl / name).is_file():
            files[name] = (rtl / name).read_bytes()
    manifest = replace(read_manifest(rtl), netlist=True, hollow_cells=tuple(hollow))
    OutFolder(out).write(files | {MANIFEST: manifest.to_json()})
