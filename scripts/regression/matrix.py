"""Read a TOML matrix, and multiply it out into jobs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from popcheck.model.datatypes import DataType
from popcheck.model.errors import InputError, about, at_most
from popcheck.model.io.files import read_settings, reading
from popcheck.model.io.options import Reading, Waivers
from popcheck.model.io.settings import known_keys, typed
from popcheck.model.ties import Allowance
from popcheck.rtl.generate.options import Hardware
from popcheck.scripts.api.options import declared
from popcheck.scripts.regression.corners import CORNERS
from popcheck.tb.options import Settings
from popcheck.tb.sim.fingerprint import digest

DEFAULT = Path(__file__).with_name("default.toml")


def _types(kind: type, *names: str) -> dict[str, Any]:
    return {name: each.type for name, each in declared(kind, *names).items()}


BENCH = _types(Settings, "seed", "stall", "sim", "mode") | _types(Reading, "limit")
HARDWARE = _types(Hardware, "target_cycles", "register_every", "port_bits", "primitives")
_TYPES = {"weight_type": str, "input_type": str, "output_type": str}
_PATHS: dict[str, Any] = {"model": str, "data": str, "folding": str}
_SIZES = {"rows": int, "columns": int, "pe": int, "simd": int, "pipeline": int}
_KINDS: dict[str, dict[str, Any]] = {
    "corner": {"name": str},
    "mvtu": {**_SIZES, **_TYPES, "streamed": bool},
    "network": {},
    "graph": HARDWARE | _types(Waivers),
    "model": _PATHS | HARDWARE | _types(Hardware, "argmax") | _types(Waivers) | _types(Reading),
}
_REQUIRED = {"mvtu": ("rows", "columns"), "model": ("model",)}
_MOST_JOBS = 100_000


@dataclass(frozen=True, eq=False)
class Job:
    """It carries its files with it, so a worker needs no folder of ours."""

    name: str
    kind: str
    settings: Mapping[str, Any]  # any paths among them lead into `files`
    files: Mapping[str, bytes] = field(default_factory=dict)
    files_hash: str = ""


def read_matrix(path: Path, sim: str = "verilator") -> list[Job]:
    """`sim` serves the tables that name no simulator."""
    tables, jobs = read_settings(path, "TOML"), dict[str, Job]()
    with about(path):
        for kind, entries in known_keys(tables, _KINDS).items():
            if not isinstance(entries, list) or not all(isinstance(e, dict) for e in entries):
                raise InputError(f"write each {kind} as a table of its own, [[{kind}]]")
            for number, entry in enumerate(entries, 1):
                with about(f"[[{kind}]] number {number}"):
                    jobs |= {job.name: job for job in _jobs(kind, entry, path.parent, sim)}
        if not jobs:
            raise InputError("lists no design; add a table such as [[network]]")
    return list(jobs.values())


def _jobs(kind: str, entry: Mapping[str, Any], base: Path, sim: str) -> Iterator[Job]:
    types = _KINDS[kind] | BENCH
    given = known_keys(entry, [*types, "seeds"])
    if "seeds" in given:
        if type(count := given.pop("seeds")) is not int or "seed" in given:
            raise InputError("give `seeds = N` for the first N, or a list as `seed`, not both")
        at_most(count, _MOST_JOBS, "seeds", "split the matrix")
        given["seed"] = list(range(count))
    for key in _REQUIRED.get(kind, ()):
        if key not in given:
            raise InputError(f"{key!r} is missing")
    if kind == "corner":
        given = {"name": list(CORNERS)} | given
    axes = {key: _axis(key, value, types[key]) for key, value in given.items()}
    at_most(prod(map(len, axes.values())), _MOST_JOBS, "jobs", "split the matrix")
    stored = {
        (key, name): _stored(key, base / Path(name).expanduser())
        for key in _PATHS
        for name in axes.get(key, ())
    }
    hashes = {place: digest(files) for place, (_, files) in stored.items()}
    for values in product(*axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        name = " ".join([kind, *(f"{key}={value}" for key, value in chosen.items())])
        settings = {"seed": 0, "sim": sim} | chosen
        _check(settings)
        places = [(key, chosen[key]) for key in _PATHS if key in chosen]
        settings |= {place[0]: stored[place][0] for place in places}
        files = {path: data for place in places for path, data in stored[place][1].items()}
        yield Job(name, kind, settings, files, digest(*(hashes[place] for place in places)))


def _axis(key: str, value: Any, kind: Any) -> list[Any]:
    with about(key):
        if not (values := typed(list[kind], value)):
            raise InputError("has no values, so nothing would run")
    return list(values)


def _check(settings: Mapping[str, Any]) -> None:
    Settings(**{key: settings[key] for key in ("seed", "stall", "mode") if key in settings})
    Allowance.parse(settings.get("accept_ties"))
    if "name" in settings and settings["name"] not in CORNERS:
        raise InputError(f"no corner is called {settings['name']!r}; use {', '.join(CORNERS)}")
    for key in _TYPES.keys() & settings.keys():
        if (key, settings[key].upper()) != ("output_type", "RAW"):
            DataType.parse(settings[key])


def _stored(key: str, path: Path) -> tuple[str, dict[str, bytes]]:
    """The name under which a job holds a file or folder, and all that is in it."""
    name = f"{key}/{path.resolve().name}"
    with reading(path, "a file or folder"):
        if not path.is_dir():
            return name, {name: path.read_bytes()}
        inside = (each for each in sorted(path.iterdir()) if each.is_file())
        return name, {f"{name}/{each.name}": each.read_bytes() for each in inside}
