"""Bit-exact verification of binarized and LUT neural networks in RTL. See docs/python.md.

Each name is imported when it is first used, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from popcheck.model.datatypes import DataType as DataType
    from popcheck.model.errors import InputError as InputError
    from popcheck.model.importers import load_model as load_model
    from popcheck.model.io.data import load_data as load_data
    from popcheck.model.io.storage import load_network as load_network
    from popcheck.model.io.storage import save_network as save_network
    from popcheck.model.network import Network as Network
    from popcheck.model.sources import SourceMismatchError as SourceMismatchError
    from popcheck.model.thresholds import fold_batch_norm as fold_batch_norm
    from popcheck.scripts.api.build import build as build
    from popcheck.scripts.api.build import open_build as open_build
    from popcheck.scripts.api.build import predict as predict
    from popcheck.scripts.api.demo import demo as demo
    from popcheck.scripts.api.dut import draft_dut as draft_dut
    from popcheck.scripts.api.dut import run_cocotb as run_cocotb
    from popcheck.scripts.api.dut import verify_dut as verify_dut
    from popcheck.scripts.api.train import train as train
    from popcheck.scripts.api.verify import verify as verify
    from popcheck.scripts.api.verify import verify_mvtu as verify_mvtu
    from popcheck.scripts.board.compare import compare as compare
    from popcheck.scripts.mutation.mutate import mutate as mutate
    from popcheck.scripts.netlist.minimise import minimise as minimise
    from popcheck.scripts.netlist.split import split as split
    from popcheck.scripts.proof.prove import prove as prove
    from popcheck.scripts.regression.regress import regress as regress
    from popcheck.scripts.reports.report import Report as Report
    from popcheck.scripts.synthesis.synth import synth as synth
    from popcheck.tb.sim.axis import AxisMonitor as AxisMonitor
    from popcheck.tb.sim.axis import AxisSink as AxisSink
    from popcheck.tb.sim.axis import AxisSource as AxisSource
    from popcheck.tb.sim.axis import random_stalls as random_stalls
    from popcheck.tb.sim.interfaces import ApCtrlHs as ApCtrlHs
    from popcheck.tb.sim.interfaces import StartDone as StartDone
    from popcheck.tb.sim.interfaces import ValidMonitor as ValidMonitor
    from popcheck.tb.sim.interfaces import ValidSource as ValidSource
    from popcheck.tb.sim.registers import AxiLiteWriter as AxiLiteWriter
    from popcheck.tb.sim.registers import PlainWriter as PlainWriter

_HOMES = {
    "model.datatypes": ("DataType",),
    "model.errors": ("InputError",),
    "model.importers": ("load_model",),
    "model.io.data": ("load_data",),
    "model.io.storage": ("load_network", "save_network"),
    "model.network": ("Network",),
    "model.sources": ("SourceMismatchError",),
    "model.thresholds": ("fold_batch_norm",),
    "scripts.api.build": ("build", "open_build", "predict"),
    "scripts.api.demo": ("demo",),
    "scripts.api.dut": ("draft_dut", "run_cocotb", "verify_dut"),
    "scripts.api.train": ("train",),
    "scripts.api.verify": ("verify", "verify_mvtu"),
    "scripts.board.compare": ("compare",),
    "scripts.mutation.mutate": ("mutate",),
    "scripts.netlist.minimise": ("minimise",),
    "scripts.netlist.split": ("split",),
    "scripts.proof.prove": ("prove",),
    "scripts.regression.regress": ("regress",),
    "scripts.reports.report": ("Report",),
    "scripts.synthesis.synth": ("synth",),
    "tb.sim.axis": ("AxisMonitor", "AxisSink", "AxisSource", "random_stalls"),
    "tb.sim.interfaces": ("ApCtrlHs", "StartDone", "ValidMonitor", "ValidSource"),
    "tb.sim.registers": ("AxiLiteWriter", "PlainWriter"),
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}


def __dir__() -> list[str]:
    return sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'popcheck' has no attribute {name!r}")
    return getattr(import_module(f"popcheck.{_HOME_OF[name]}"), name)
