"""Write a first `dut.toml`, from a design whose ports have been given jobs."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from popcheck.tb.targets.foreign.elaboration import Port
from popcheck.tb.targets.foreign.presets import with_preset
from popcheck.tb.targets.foreign.settings import Control, Dut, LinkPins, WritePins

_FUNCTION = """
# What it computes: a MODEL on the command line, `model` above, or a table such as this one.
# There are also [threshold], [window], [fifo] and [width_converter].
# [matrix]
# rows = 16
# columns = 32
# input_type = "BIPOLAR"
# weight_type = "BIPOLAR"
# output_type = "BIPOLAR"
# sums = "popcount"  # or "signed"
# compare = ">="  # or ">"
# weights = "weights.npy"  # rows x columns; a weight stream gets random ones without it
# thresholds = "thresholds.npy"  # rows x steps; without it the outputs are the sums
"""
_AUTO = "  # or a number; `verify` finds it from the ports, the model and a trial run"


def draft_text(dut: Dut, ports: Mapping[str, Port]) -> str:
    """Only what its preset does not give is written."""
    base = with_preset(Dut(preset=dut.preset, tie=dut.tie), ports)
    lines = ["# Drafted by popcheck from the ports' names. Paths start from this file's folder."]
    keys = ("top", "sources", "includes", "memories", "preset", "clock")
    lines += _entries({key: getattr(dut, key) for key in keys}, Dut(clock=base.clock))
    lines += [] if dut.memories else ['# memories = ["*.hex"]']
    lines += ['# model = "network.npz"', *([f'latency = "auto"{_AUTO}'] if dut.latency else [])]
    lines += _table("[defines]", _entries(dut.defines)) + _table(
        "[parameters]", _entries(dut.parameters)
    )
    lines += _table("[reset]", _entries(vars(dut.reset), base.reset))
    for name, pins in dut.streams.items():
        title = f"[{name}]  # {sum(ports[port].bits for port in pins.data)} bits of data"
        lanes = [] if name == "weights" else [f'lanes = "auto"{_AUTO}']
        lines += ["", title, *_entries(vars(pins), getattr(base, name)), *lanes]
    if control := dut.control:
        given = replace(control, start=None, done=None, ready=None) if dut.is_hls else control
        lines += _table("[control]", _entries(vars(given), Control()))
    if dut.writes:
        lines += _table("[writes]", _entries(vars(dut.writes), WritePins()))
        lines.append("# values = [[0x10, 5], [0x14, -3]]  # address and value, after each reset")
    lines += _table("[tie]", _entries(dut.tie))
    for link in dut.links or ():
        lines += _table("[[links]]", _entries(vars(link), LinkPins()))
    return "\n".join(lines) + "\n" + _FUNCTION


def _table(title: str, entries: list[str]) -> list[str]:
    return ["", title, *entries] if entries else []


def _entries(table: Mapping[str, Any], defaults: object = None) -> list[str]:
    """JSON's strings, numbers and lists are TOML's too."""
    write, lines = json.JSONEncoder(ensure_ascii=False).encode, []
    for key, value in table.items():
        if defaults is None or value != getattr(defaults, key):
            single = key in ("data", "valid") and isinstance(value, list) and len(value) == 1
            name = key if key.isidentifier() else write(key)
            lines.append(f"{name} = {write(value[0] if single else value)}")
    return lines
