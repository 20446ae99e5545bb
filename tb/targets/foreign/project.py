"""A project's files: its lists of sources, and memories under another machine's paths."""

import glob
import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice, takewhile
from pathlib import Path, PurePosixPath

from popcheck.model.errors import InputError, about
from popcheck.tb.sim.simulator import with_last_newline
from popcheck.tb.targets.foreign.settings import Dut, Value, find_files

_LISTS = (".f", ".flist", ".lst", ".txt")
_MEMORIES = (".dat", ".hex", ".mem", ".mif", ".bin")
_MOST_FILES = 100_000  # that are looked through under a folder
_STRINGS = re.compile(rb'^`line.*|//.*|"((?:\\.|[^"\\\n])*)"', re.MULTILINE)


def with_lists_read(dut: Dut, folder: Path) -> Dut:
    """`dut` with each file list among its sources replaced by what that lists."""
    lists = _Lists(folder)
    for name in find_files(folder, dut.sources):
        lists.add(folder / name, is_list=Path(name).suffix.lower() in _LISTS)
    return replace(
        dut,
        sources=[str(path.absolute()) for path in dict.fromkeys(lists.sources)],
        includes=[*dut.includes, *(str(path.absolute()) for path in lists.includes)],
        defines=lists.defines | dut.defines,
    )


class _Lists:
    def __init__(self, folder: Path) -> None:
        self._folder, self._open = folder, list[Path]()
        self._under: dict[Path, list[Path]] = {}
        self.sources: list[Path] = []
        self.includes: list[Path] = []
        self.defines: dict[str, Value] = {}

    def add(self, path: Path, is_list: bool = False) -> None:
        if path.suffix.lower() in (".vhd", ".vhdl"):
            raise InputError(f"{path}: VHDL is not read; convert it to Verilog, as GHDL can")
        if not is_list:
            self.sources.append(path)
            return
        if path.resolve() in self._open:
            raise InputError(f"{path}: lists itself")
        self._open.append(path.resolve())
        with about(path):
            self._read(path)
        self._open.pop()

    def _read(self, path: Path) -> None:
        text = re.sub(
            r"(?s:/\*\s.*?\*/)|(?:^|(?<=\s))(?://|#).*",
            "",
            path.read_text("utf-8-sig", "replace"),
            flags=re.M,
        )
        words = (word for line in text.splitlines() for word in self._words(line, path.parent))
        for word in words:
            option, value = re.findall(r"(\+incdir\+|\+define\+|-[IDfFvy]|[-+].*|)(.*)", word)[0]
            values = (
                value.split("+")
                if option[:1] == "+"
                else [value or next(words, "")]
                if len(option) < 3
                else []
            )
            if option in ("+define+", "-D"):
                self.defines |= {
                    n: v if is_set else True
                    for n, is_set, v in (each.partition("=") for each in values if each)
                }
            elif option in ("+incdir+", "-I", "-y"):
                folders = [self._found(each, path.parent) for each in values if each]
                self.includes += folders
                self.sources += [
                    file
                    for each in folders
                    if option == "-y"
                    for file in sorted(each.glob("*v"))
                    if file.suffix in (".v", ".sv")
                ]
            elif option in ("", "-v", "-f", "-F"):
                self.add(self._found(values[0], path.parent), is_list=option.lower() == "-f")
            elif not option.startswith(("+libext", "-W", "-sv", "-timescale")):
                raise InputError(
                    f"popcheck does not know {word}; take it out of a copy of this list"
                )

    def _words(self, line: str, home: Path) -> list[str]:
        """A line that is one path may have spaces and backslashes in it."""
        line = os.path.expandvars(re.sub(r"\$\((\w+)\)", r"${\1}", line.strip())).replace("\\", "/")
        if line and line[0] not in "-+" and (home / line).exists():
            return [line]
        try:
            return shlex.split(line)
        except ValueError:
            raise InputError(f"a quote is not closed in {line!r}") from None

    def _found(self, name: str, home: Path) -> Path:
        """From the list's folder or from `dut.toml`'s; or else under them, by its path's end."""
        for root in (home, self._folder):
            if (root / name).exists():
                return root / name
        if home not in self._under:
            self._under[home] = list(islice(home.rglob("*"), _MOST_FILES))
        wanted = PurePosixPath(name)
        alike = [path for path in self._under[home] if path.name == wanted.name]
        found = _nearest(wanted.parent, alike)
        if not found or any(
            path.is_dir() or path.read_bytes() != found[0].read_bytes() for path in found[1:]
        ):
            raise InputError(
                f"{name}: {'several files' if found else 'no file'} under {home} could be this "
                "one; correct the list"
            )
        return found[0]


def shared_start(one: Sequence[str], other: Sequence[str]) -> int:
    """How many items they have in common before they first differ."""
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))))


def _nearest(folder: PurePosixPath, paths: Sequence[Path], least: int = 0) -> list[Path]:
    """Those whose own folders end most like `folder`, and in at least `least` names."""
    shared = [shared_start(folder.parts[::-1], each.absolute().parts[-2::-1]) for each in paths]
    return [
        path for path, count in zip(paths, shared, strict=True) if count == max(shared) >= least
    ]


def as_wildcards(names: Sequence[str]) -> list[str]:
    """Many files that are all of their kind in one folder, in order, as one wildcard."""
    shortened: list[str] = []
    for (folder, suffix), group in groupby(
        map(Path, names), lambda path: (path.parent, path.suffix)
    ):
        paths = list(group)
        whole = len(paths) > 4 and paths == sorted(folder.glob(f"*{suffix}"))
        plain = not glob.has_magic(str(folder.resolve()))
        shortened += [str(folder / f"*{suffix}")] if whole and plain else map(str, paths)
    return shortened


def memory_patterns(sources: Sequence[Path]) -> Iterator[Path]:
    """Wildcards for the files near the sources that look like memory images."""
    root = Path(os.path.commonpath([path.resolve().parent for path in sources]))
    if root in (Path(root.anchor), Path.home()):
        return
    found = (path for path in islice(root.rglob("*"), _MOST_FILES) if path.suffix in _MEMORIES)
    for suffix in sorted({path.suffix for path in found}):
        yield root / "**" / f"*{suffix}"


class Memories:
    """Copies of the memory files, and the folder `home` to simulate in.

    From there each is found by the path that `dut.toml` gives, and by its bare name if no other
    has that name.
    """

    def __init__(self, dut: Dut, folder: Path, to: Path) -> None:
        names = [Path(name) for name in find_files(folder, dut.memories)]
        depth = max((name.parts.count("..") for name in names), default=0)
        self.home, self._files = to.joinpath("run", *["run"] * depth), [folder / n for n in names]
        self.home.mkdir(parents=True, exist_ok=True)
        self.moved: dict[Path, str] = {}  # the folders that dead paths were taken to
        counts = Counter(name.name for name in names)
        for name in names:
            places = [] if name.is_absolute() else [name]
            for place in [*places, *([Path(name.name)] if counts[name.name] == 1 else [])]:
                self._copy(folder / name, place)

    def _copy(self, file: Path, place: Path) -> None:
        (self.home / place).parent.mkdir(parents=True, exist_ok=True)
        (self.home / place).write_bytes(with_last_newline(file.read_bytes()))

    def relocated(self, text: bytes) -> bytes:
        """Verilog in which each dead path leads to the memory files whose paths end like it."""

        def replaced(found: re.Match[bytes]) -> bytes:
            path = (found[1] or b"").decode(errors="replace").replace("\\\\", "/")
            moved = (self._found(path) or self._found(f"{path}/")) if "/" in path else None
            return f'"{moved}"'.encode() if moved else found[0]

        return _STRINGS.sub(replaced, text) if self._files else text

    def _found(self, path: str) -> str | None:
        """A path may stop short of the file's name, or have a format in that."""
        folder, _, name = path.rpartition("/")
        start = name.partition("%")[0]
        alike = [file for file in self._files if file.name.startswith(start)]
        # Any string may come here, and `Path.is_file` raises for one that is too long for a name.
        if any(os.path.isfile(self.home / f"{folder}/" / file.name) for file in alike):  # noqa: PTH113
            return None
        whole = [file for file in alike if file.name == name]
        files = _nearest(PurePosixPath(folder), whole or alike, least=0 if whole else 1)
        if len(homes := {file.resolve().parent for file in files}) != 1:
            return None
        place = self.moved.setdefault(homes.pop(), f"moved{len(self.moved)}")
        for file in files:
            self._copy(file, Path(place, file.name))
        return f"{place}/{name}"
