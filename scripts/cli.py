"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import argparse
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from popcheck.model.errors import InputError
from popcheck.scripts import commands

_OPTIONS: dict[str, dict[str, Any]] = {
    "model": {"metavar": "MODEL", "help": "QONNX .onnx, BNN-PYNQ folder, network.npz or tables"},
    "--data": {"metavar": "D", "help": ".npz (x, y), .npy, CSV or a folder of idx files"},
    "--limit": {"type": int, "metavar": "N", "help": "use the first N frames"},
    "--input-scale": {"metavar": "F", "help": "multiply the data by F, such as 1/255"},
    "--input-type": {"metavar": "T", "help": "for a graph with no input quantizer, such as UINT8"},
    "--target-cycles": {"type": int, "metavar": "N", "help": "fold for a frame every N cycles"},
    "--folding": {"metavar": "FILE", "help": "PE and SIMD for each matrix, in FINN's JSON"},
    "--argmax": {"action": "store_true", "help": "pick the label in hardware"},
    "--register-every": {"type": int, "metavar": "N", "help": "LUT layers per register (1)"},
    "--port-bits": {"type": int, "metavar": "N", "help": "narrow each TDATA to at most N bits"},
    "--primitives": {
        "type": str.lower,
        "choices": ("xilinx", "ice40"),
        "help": "LUT layers as cells",
    },
    "--top": {"metavar": "NAME", "help": "the top module's name"},
    "--rtl": {"metavar": "DIR", "help": "a folder from `build`, as it now stands"},
    "--dut": {"metavar": "FILE", "help": "a dut.toml that describes someone else's RTL"},
    "sources": {"nargs": "+", "metavar": "FILE", "help": "Verilog, the top module's file first"},
    "--include": {"action": "append", "metavar": "DIR", "help": "a folder of included files"},
    "--define": {"action": "append", "metavar": "NAME[=VALUE]"},
    "--parameter": {"action": "append", "metavar": "NAME=VALUE", "help": "of the top module"},
    "--accept-ties": {
        "metavar": "N|P%",
        "help": "frames whose label the source's rounding may change (0)",
    },
    "--seed": {"type": int, "metavar": "S", "help": "settles all that is random (0)"},
    "--stall": {"type": float, "metavar": "P", "help": "share of cycles that a port stalls (0.2)"},
    "--sim": {"type": str.lower, "choices": ("verilator", "icarus")},
    "--mode": {"type": str.lower, "choices": ("burst", "lockstep")},
    "--waves": {"action": "store_true", "help": "write waves.fst, up to the failure if any"},
    "--workers": {"type": int, "metavar": "N", "help": "processes (one for each core)"},
    "--out": {"metavar": "DIR", "help": "where files go (popcheck_out/COMMAND)"},
    "--target": {"type": str.lower, "choices": ("xc7", "xcup", "ecp5", "ice40")},
    "--verify": {"action": "store_true", "help": "refuse a netlist that cannot be simulated"},
    "--no-verify": {
        "action": "store_false",
        "dest": "verify",
        "help": "check neither RTL nor netlist, unless --data is given",
    },
    "--no-route": {"action": "store_false", "dest": "route", "help": "stop at the area"},
    "--no-hard-blocks": {"action": "store_false", "dest": "hard_blocks", "help": "no BRAM or DSP"},
    "--luts": {"type": int, "metavar": "N", "help": "the most that a chunk may take"},
    "--lut-inputs": {"type": int, "choices": (4, 6), "help": "of the FPGA's LUTs (6)"},
    "rows": {"type": int},
    "columns": {"type": int},
    "--pe": {"type": int, "help": "processing elements (1)"},
    "--simd": {"type": int, "help": "lanes in each (1)"},
    "--weight-type": {"metavar": "T", "help": "BIPOLAR (default), BINARY, TERNARY, INTn or UINTn"},
    "--output-type": {"metavar": "T", "help": "likewise, or RAW for sums without thresholds"},
    "--streamed": {"action": "store_true", "help": "weights arrive on a stream"},
    "--pipeline": {"type": int, "metavar": "N", "help": "registers inside each PE's sum (0)"},
    "tools": {"nargs": "*", "metavar": "TOOL", "help": "verilator (default), icarus or yosys"},
    "matrix": {"metavar": "MATRIX.toml", "help": "designs, parameters and seeds (a built-in set)"},
    "--dask": {"metavar": "ADDRESS", "help": "a Dask scheduler, instead of local processes"},
    "--timeout": {"type": float, "metavar": "SECONDS", "help": "for one job"},
    "--count": {"type": int, "metavar": "N", "help": "faults to plant (200)"},
    "--module": {"action": "append", "metavar": "NAME", "help": "only this one, such as fifo"},
    "--folders": {"action": "store_true", "help": "plant them in built folders of random networks"},
    "folder": {"nargs": "?", "metavar": "DIR", "help": "the public models, for the rows on them"},
    "--growth": {"action": "store_true", "help": "also time each job at ten times its size"},
    "config": {"metavar": "CONFIG.toml"},
}
_READING = "--limit --input-scale --input-type"
_HARDWARE = "--target-cycles --folding --argmax --register-every --port-bits --primitives --top"
_BENCH = "--seed --stall --sim --mode --waves --workers --out"
_MVTU = "rows columns --pe --simd --weight-type --input-type --output-type --streamed --pipeline"
# A `!` marks an option that must be given, and a `?` an argument that need not be.
_MARKS: dict[str, dict[str, Any]] = {"!": {"required": True}, "?": {"nargs": "?"}}
_COMMANDS = {
    "demo": ("train a small network, build it and verify it", _BENCH),
    "verify": (
        "check source = model = RTL",
        f"model? --data --rtl --dut {_READING} {_HARDWARE} --accept-ties {_BENCH}",
    ),
    "draft": (
        "draft a dut.toml from ports",
        "sources --top --include --define --parameter --sim --out",
    ),
    "mvtu": ("verify a bare MVTU with random weights", f"{_MVTU} --limit {_BENCH}"),
    "predict": ("run the reference model alone", f"model --data! {_READING} --out"),
    "build": ("write a relocatable RTL folder", f"model --data {_READING} {_HARDWARE} --out"),
    "synth": (
        "verify, then give area, clock rate and a bitstream from open tools",
        f"model --target! --data --rtl {_READING} {_HARDWARE} --verify --no-verify --no-route "
        f"--no-hard-blocks --accept-ties {_BENCH}",
    ),
    "minimise": ("rebuild truth tables from the fewest LUTs", "model --lut-inputs --out"),
    "split": (
        "cut a network into chunks that each fit a LUT budget",
        f"model --luts! --target! --data {_READING} --target-cycles --no-route --no-hard-blocks "
        f"--accept-ties {_BENCH}",
    ),
    "benchmark": ("time the bench beside its peers", "folder --growth"),
    "train": ("train a network from a configuration", "config --data! --seed --out"),
    "regress": ("verify a matrix of designs", "matrix? --sim --workers --dask --timeout --out"),
    "mutate": (
        "plant faults in the RTL, or in a model's memories, and list those that the bench misses",
        "model? --count --module --folders --input-type --target-cycles --folding --seed --sim "
        "--workers --timeout --out",
    ),
    "setup": ("install missing tools for this user, without root", "tools"),
    "doctor": ("say which tools were found", ""),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="popcheck",
        description="Bit-exact verification of binarized and LUT neural networks in RTL.",
        epilog="Exit status: 0 passed, 1 the design failed, 2 bad input or a missing tool.",
    )
    choices = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (summary, options) in _COMMANDS.items():
        command = choices.add_parser(
            name, help=summary, description=summary, argument_default=argparse.SUPPRESS
        )
        for option in options.split():
            mark = _MARKS.get(option[-1], {})
            command.add_argument(option.rstrip("!?"), **_OPTIONS[option.rstrip("!?")], **mark)
        if "--out" in options:
            command.set_defaults(out=f"popcheck_out/{name}")
    return parser


def run(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    try:
        return 0 if getattr(commands, options.pop("command"))(**options) else 1
    except (InputError, OSError) as error:
        problem = str(error)
    except MemoryError:
        problem = "out of memory; use fewer frames (--limit) or a smaller model"
    except ModuleNotFoundError as error:
        extra = commands.EXTRAS.get((error.name or "").partition(".")[0])
        if not extra:
            raise
        problem = (
            f"this needs {error.name}; from popcheck's checkout, run: pip install '.[{extra}]'"
        )
    print(f"popcheck: {problem}", file=sys.stderr)
    return 2


def main() -> int:
    # Unwind on a polite kill or a closed terminal too, so that simulators and temporary folders go
    # with us. Under nohup, a hangup is ignored from the start and stays so.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        return run()
    except KeyboardInterrupt:
        with suppress(OSError):  # after a hangup there is no terminal to write to
            print("popcheck: interrupted", file=sys.stderr)
        return 130
