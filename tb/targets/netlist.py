"""A netlist on its cells' models. Only its pins can be seen."""

from dataclasses import replace

from popcheck.tb.sim.harness import HARNESS
from popcheck.tb.sim.simulator import Sources
from popcheck.tb.targets.bench import Bench
from popcheck.tb.targets.shipped import Files, Shipped

# Yosys's cell models and netlists are not ours to lint. Its iCE40 ones need the define to parse.
_NETLIST_FLAGS = ("-Wno-fatal", "-Wno-lint", "-Wno-style")
_NETLIST_DEFINES = {"NO_ICE40_DEFAULT_ASSIGNMENTS": "1"}
_CELL_MODELS = "cells.v"
_NETLIST_BYTE_MICROSECONDS = 3e-5  # for one cycle


def netlist_bench(bench: Bench, files: Files) -> Bench:
    sources = netlist_sources(files)
    effort = len(sources.files["netlist.v"]) * _NETLIST_BYTE_MICROSECONDS
    return replace(bench, envs=[replace(bench.envs[0], effort=effort)], sources=sources)


def netlist_sources(files: Files) -> Sources:
    """The cells' models are for simulators, and are read as one would. The rest is what ships."""
    models = [path for path in files.paths if path.name == _CELL_MODELS]
    netlist = replace(files, paths=[path for path in files.paths if path not in models])
    text = Shipped(netlist).text()
    return Sources(
        HARNESS,
        {**{path.name: path.read_bytes() for path in models}, "netlist.v": text},
        {
            header.name: header.read_bytes()
            for path in models
            for header in path.parent.glob("*.vh")
        },
        _NETLIST_DEFINES,
        flags=_NETLIST_FLAGS,
        optimise=False,
    )
