"""Write a first `dut.toml` from a module's ports."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace

from popcheck.tb.targets.foreign.elaboration import Port
from popcheck.tb.targets.foreign.presets import PRESETS, SIGNALS, streams, with_preset
from popcheck.tb.targets.foreign.settings import Dut, Pins, Reset

_ENDINGS = {"data": "data|dat|bits", "valid": "valid|vld", "ready": "ready|rdy", "last": "last"}
_FUNCTION = """
# What it should compute: `model` above, or this.
# [matrix]
# rows = 16
# columns = 32
# pe = 4
# simd = 8
# input_type = "BIPOLAR"
# weight_type = "BIPOLAR"
# output_type = "BIPOLAR"
# sums = "popcount"  # or "signed"
# compare = ">="  # or ">"
# weights = "weights.npy"  # rows x columns; a weight stream gets random ones without it
# thresholds = "thresholds.npy"  # rows x steps; without it the outputs are the sums
"""


def draft_text(dut: Dut, ports: Mapping[str, Port]) -> str:
    """`dut` holds the files and the top module. The function is left for the user to fill in."""
    dut = _matching_preset(dut, ports) or _guessed(dut, ports)
    head = {key: getattr(dut, key) for key in ("top", "sources", "includes", "preset")}
    lines = ["# Drafted by popcheck from the ports' names. Paths start from this file's folder."]
    lines += _entries(head | {"clock": None if dut.preset else dut.clock})
    lines += ['# memories = ["*.hex"]', '# model = "network.npz"']
    if not dut.output.valid:
        lines.append("# latency = 1  # registers between input and output")
    lines += ["", "[defines]", *_entries(dut.defines), "", "[parameters]"]
    lines += _entries(dut.parameters)
    if dut.reset.port and not dut.preset:
        lines += ["", "[reset]", *_entries({"port": dut.reset.port, "active": dut.reset.active})]
    for name, pins in streams(dut).items():
        width = f"  # {ports[pins.data].bits} bits of data" if pins.data else ""
        signals = {} if dut.preset else {signal: getattr(pins, signal) for signal in SIGNALS}
        lines += ["", f"[{name}]{width}", *_entries(signals)]
        if pins.valid and name != "weights":
            lines.append("# lanes = 1  # values in a beat, for a model")
    named = _named(dut)
    spare = {n: 0 for n, port in ports.items() if port.direction == "input" and n not in named}
    lines += ["", "[tie]", *_entries(spare)] if spare else []
    return "\n".join(lines) + "\n" + _FUNCTION


def _entries(table: Mapping[str, object]) -> list[str]:
    """JSON's strings, numbers and lists are TOML's too."""
    write = json.JSONEncoder(ensure_ascii=False).encode
    return [
        f"{key if key.isidentifier() else write(key)} = {write(value)}"
        for key, value in table.items()
        if value not in (None, [])
    ]


def _named(dut: Dut) -> set[str]:
    pins = [getattr(each, signal) for each in streams(dut).values() for signal in SIGNALS]
    return set(filter(None, [dut.clock, dut.reset.port, *pins]))


def _matching_preset(dut: Dut, ports: Mapping[str, Port]) -> Dut | None:
    for name in PRESETS:
        wired = with_preset(replace(dut, preset=name), ports)
        if wired.input.data and wired.output.data and _named(wired) <= ports.keys():
            return wired
    return None


def _guessed(dut: Dut, ports: Mapping[str, Port]) -> Dut:
    inputs = [name for name, port in ports.items() if port.direction == "input"]
    single = [name for name in inputs if ports[name].bits == 1]
    clock = next((n for n in single if re.search("clk|clock", n, re.I)), None)
    reset = next((n for n in single if re.search("(?<!fi)rst|reset", n, re.I)), None)
    low = re.search("(rst|reset)_?[nb]|(^|_)n_?(rst|reset)", reset or "", re.I)
    # A stream's ports differ only in the word for their job.
    groups: dict[str, dict[str, str]] = {}
    for name in ports:
        for signal, words in _ENDINGS.items():
            if match := re.fullmatch(rf"(.*)(?:{words})(?:_[io]|_in|_out)?", name, re.I):
                groups.setdefault(match[1], {})[signal] = name
    whole = [
        Pins(each["data"], each["valid"], each["ready"], each.get("last"))
        for each in groups.values()
        if each.keys() >= {"data", "valid", "ready"}
    ]
    sources = [pins for pins in whole if pins.data in inputs]
    sources.sort(key=lambda pins: bool(re.search("weight|wgt|^w_", pins.data or "", re.I)))
    sinks = [pins for pins in whole if pins.data not in inputs]
    if not sources or not sinks:
        widest = sorted(ports.keys() - {clock, reset}, key=lambda name: (-ports[name].bits, name))
        sources = [Pins(name) for name in widest if name in inputs][:1]
        sinks = [Pins(name) for name in widest if name not in inputs]
    source, weights = [*sources, Pins(), Pins()][:2]
    wired = replace(dut, input=source, weights=weights, output=next(iter(sinks), Pins()))
    return replace(wired, clock=clock, reset=Reset(reset, "low" if low else "high"))
