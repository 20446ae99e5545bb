"""Each command's arguments. Those that commands share come from the dataclasses that hold them."""

import argparse
from dataclasses import Field
from typing import Any, Literal, get_args, get_origin

from popcheck.model.io.options import Reading, Waivers
from popcheck.rtl.generate.options import Hardware
from popcheck.scripts.api.options import declared
from popcheck.tb.options import Effort, Settings

Argument = tuple[str, dict[str, Any]]


def _argument(
    name: str, summary: str | None = None, metavar: str | None = None, **how: Any
) -> Argument:
    return name, {"help": summary, **({"metavar": metavar} if metavar else {}), **how}


def _shared(kind: type, *names: str) -> list[Argument]:
    return list(map(_from_field, declared(kind, *names).values()))


def _from_field(field: Field[Any]) -> Argument:
    name, summary = f"--{field.name.replace('_', '-')}", field.metadata["summary"]
    if field.type is bool:
        return _argument(name, summary, action="store_true")
    if field.default is not None:
        summary += f" ({field.default})"
    kinds = (
        [field.type] if get_origin(field.type) is Literal else get_args(field.type) or [field.type]
    )
    if get_origin(kinds[0]) is Literal:
        return _argument(name, summary, type=str.lower, choices=get_args(kinds[0]))
    return _argument(
        name, summary, field.metadata["metavar"], type=str if str in kinds else kinds[0]
    )


def _changed(argument: Argument, **how: Any) -> Argument:
    return argument[0], argument[1] | how


_MODEL = _argument("model", "QONNX .onnx, BNN-PYNQ folder, network.npz or tables", "MODEL")
_DATA = _argument("--data", ".npz (x, y), .npy, CSV or a folder of idx files", "D")
_RTL = _argument("--rtl", "a folder from `build`, as it now stands", "DIR")
_OUT = _argument("--out", "where files go (popcheck_out/COMMAND)", "DIR")
_TIMEOUT = _argument("--timeout", "for one job", "SECONDS", type=float)
_BENCH = [*_shared(Settings), _OUT]
_SYNTHESIS = [
    _argument("--target", type=str.lower, choices=("xc7", "xcup", "ecp5", "ice40"), required=True),
    _argument("--no-route", "stop at the area", action="store_false", dest="route"),
    _argument("--no-hard-blocks", "no BRAM or DSP", action="store_false", dest="hard_blocks"),
]
COMMANDS: dict[str, tuple[str, list[Argument]]] = {
    "demo": ("train a small network, build it and verify it", _BENCH),
    "verify": (
        "check source = model = RTL",
        [
            _changed(_MODEL, nargs="?"),
            _DATA,
            _RTL,
            _argument("--dut", "a dut.toml that describes someone else's RTL", "FILE"),
            *_shared(Reading),
            *_shared(Hardware),
            *_shared(Waivers),
            *_BENCH,
        ],
    ),
    "prove": (
        "show that model = RTL for every input",
        [
            _MODEL,
            _DATA,
            _RTL,
            *_shared(Reading),
            *_shared(Hardware),
            *_shared(Effort),
            *_shared(Settings, "workers"),
            _OUT,
        ],
    ),
    "draft": (
        "draft a dut.toml from ports",
        [
            _argument("sources", "Verilog, the top module's file first", "FILE", nargs="+"),
            _argument("--top", "the top module, if it is not named for its file", "NAME"),
            _argument("--include", "a folder of included files", "DIR", action="append"),
            _argument("--define", None, "NAME[=VALUE]", action="append"),
            _argument("--parameter", "of the top module", "NAME=VALUE", action="append"),
            *_shared(Settings, "sim"),
            _OUT,
        ],
    ),
    "mvtu": (
        "verify a bare MVTU with random weights",
        [
            _argument("rows", type=int),
            _argument("columns", type=int),
            _argument("--pe", "processing elements (1)", type=int),
            _argument("--simd", "lanes in each (1)", type=int),
            _argument("--weight-type", "BIPOLAR (default), BINARY, TERNARY, INTn or UINTn", "T"),
            _argument("--input-type", "likewise", "T"),
            _argument("--output-type", "likewise, or RAW for sums without thresholds", "T"),
            _argument("--streamed", "weights arrive on a stream", action="store_true"),
            _argument("--pipeline", "registers inside each PE's sum (0)", "N", type=int),
            *_shared(Reading, "limit"),
            *_BENCH,
        ],
    ),
    "predict": (
        "run the reference model alone",
        [_MODEL, _changed(_DATA, required=True), *_shared(Reading), _OUT],
    ),
    "build": (
        "write a relocatable RTL folder",
        [_MODEL, _DATA, *_shared(Reading), *_shared(Hardware), _OUT],
    ),
    "synth": (
        "verify, then give area, clock rate and a board's bitstream from open tools",
        [
            _MODEL,
            _DATA,
            _RTL,
            _changed(_SYNTHESIS[0], required=False),
            _argument(
                "--board", "a bitstream with a UART, for icebreaker, hx8k-breakout or ulx3s", "B"
            ),
            _argument("--pins", "a bitstream with these pins: PCF for ice40, LPF for ecp5", "FILE"),
            *_SYNTHESIS[1:],
            _argument("--verify", "refuse a netlist that cannot be simulated", action="store_true"),
            _argument(
                "--no-verify",
                "check neither RTL nor netlist, unless --data is given",
                action="store_false",
                dest="verify",
            ),
            *_shared(Reading),
            *_shared(Hardware),
            *_shared(Waivers),
            *_BENCH,
        ],
    ),
    "compare": (
        "hold what came back from a board against the model, and try the usual causes",
        [
            _MODEL,
            _changed(_DATA, required=True),
            _changed(_RTL, required=True),
            _argument("--dump", "the output's words: binary, hex or .npy", "FILE", required=True),
            *_shared(Reading),
            _OUT,
        ],
    ),
    "minimise": (
        "rebuild truth tables from the fewest LUTs",
        [
            _MODEL,
            _argument("--lut-inputs", "of the FPGA's LUTs (6)", type=int, choices=(4, 6)),
            _OUT,
        ],
    ),
    "split": (
        "cut a network into chunks that each fit a LUT budget",
        [
            _MODEL,
            _DATA,
            _argument("--luts", "the most that a chunk may take", "N", type=int, required=True),
            *_SYNTHESIS,
            *_shared(Reading),
            *_shared(Hardware, "target_cycles"),
            *_shared(Waivers),
            *_BENCH,
        ],
    ),
    "benchmark": (
        "time the bench beside its peers",
        [
            _argument("folder", "the public models, for the rows on them", "DIR", nargs="?"),
            _argument("--growth", "also time each job at ten times its size", action="store_true"),
        ],
    ),
    "train": (
        "train a network from a configuration",
        [
            _argument("config", None, "CONFIG.toml"),
            _changed(_DATA, required=True),
            _argument("--seed", "in place of the configuration's", "S", type=int),
            _OUT,
        ],
    ),
    "regress": (
        "verify a matrix of designs",
        [
            _argument(
                "matrix", "designs, parameters and seeds (a built-in set)", "MATRIX.toml", nargs="?"
            ),
            _argument("--dask", "a Dask scheduler, instead of local processes", "ADDRESS"),
            *_shared(Settings, "sim", "workers"),
            _TIMEOUT,
            _OUT,
        ],
    ),
    "mutate": (
        "plant faults in the RTL, or in a model's memories, and list those that the bench misses",
        [
            _changed(_MODEL, nargs="?"),
            _argument("--count", "faults to plant (200)", "N", type=int),
            _argument("--module", "only this one, such as fifo", "NAME", action="append"),
            _argument(
                "--folders", "plant them in built folders of random networks", action="store_true"
            ),
            _argument("--prove", "likewise, and try to prove each", action="store_true"),
            *_shared(Reading, "input_type"),
            *_shared(Hardware, "target_cycles", "folding"),
            *_shared(Settings, "seed", "workers"),
            _changed(*_shared(Settings, "sim"), help="icarus for the RTL's faults, else verilator"),
            _TIMEOUT,
            _OUT,
        ],
    ),
    "setup": (
        "install missing tools for this user, without root",
        [_argument("tools", "verilator (default), icarus or yosys", "TOOL", nargs="*")],
    ),
    "doctor": ("say which tools were found", []),
}


def parser() -> argparse.ArgumentParser:
    whole = argparse.ArgumentParser(
        prog="popcheck",
        description="Bit-exact verification of binarized and LUT neural networks in RTL.",
        epilog="Exit status: 0 passed, 1 the design failed, 2 bad input or a missing tool.",
    )
    choices = whole.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (summary, arguments) in COMMANDS.items():
        command = choices.add_parser(
            name, help=summary, description=summary, argument_default=argparse.SUPPRESS
        )
        for flag, how in arguments:
            command.add_argument(flag, **how)
        if _OUT in arguments:
            command.set_defaults(out=f"popcheck_out/{name}")
    return whole
