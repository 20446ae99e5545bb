"""Guess each port's job from its name, direction and width."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from popcheck.tb.targets.foreign.elaboration import Port
from popcheck.tb.targets.foreign.presets import PRESETS, with_preset
from popcheck.tb.targets.foreign.project import shared_start
from popcheck.tb.targets.foreign.settings import Control, Dut, Pins, Reset, WritePins
from popcheck.tb.targets.foreign.wiring import axi_lite_ports, jobs

# Each is looked for in a name's words, in lower case and between underscores.
_WORDS = {
    "clock": r"clk(?!_?en|2x)|clock(?!_?en)",
    "reset": r"(?<!fi)(?<!bu)rst|reset",
    "low": r"(rst|reset)_?[nb]|_n_?(rst|reset)",
    "valid": r"valid|vld|_(v|dv|val)_((i|o|in|out)_)?$",
    "ready": r"ready|rdy|_r_$",
    "last": r"last_",
    "keep": r"keep_",
    "strb": r"strb_",
    "start": r"start|_go_",
    "done": r"done|finish|complete",
    "data": r"data|dat_|bits_|._d_$",
    "weights": r"weight|wgt|^_w_|_in1_v_",
    "address": r"addr|_adr_",
    "write": r"_(we|wen|wr|wren|write|load)_",
    "setting": r"_(cfg|config|mode|sel|select|shift|bias|set|count|state|status)_|debug|dbg|thr",
    "high": r"_(en|ce|enable|clken|continue|start)_|_n_$",
}


def _means(name: str, job: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return bool(re.search(_WORDS[job], f"_{words}_"))


def _nearest(name: str, others: Sequence[str]) -> str | None:
    """The one whose name begins and ends most like this one."""

    def likeness(other: str) -> int:
        a, b = name.lower(), other.lower()
        return 2 * shared_start(a, b) + shared_start(a[::-1], b[::-1])

    return max(others, key=likeness, default=None)


def _in_order(names: Sequence[str]) -> list[str]:
    """Numbered ports go by their numbers, and any others as they are declared."""
    if len({re.sub(r"\d+", "", name) for name in names}) > 1:
        return list(names)
    return sorted(names, key=lambda name: [int(number) for number in re.findall(r"\d+", name)])


class _Free:
    """The ports that have no job yet."""

    def __init__(self, ports: Mapping[str, Port]) -> None:
        self.ports, self.names = ports, list(ports)

    def find(self, direction: str, job: str = "", wide: bool = False) -> list[str]:
        return [
            name
            for name in self.names
            if self.ports[name].direction == direction
            and (wide or self.ports[name].bits == 1)
            and (not job or _means(name, job))
        ]

    def take(self, names: Sequence[str | None]) -> list[str]:
        self.names = [name for name in self.names if name not in names]
        return list(filter(None, names))

    def one(self, names: Sequence[str], near: str = "") -> str | None:
        return next(iter(self.take([_nearest(near, names)])), None)


def guessed(dut: Dut, ports: Mapping[str, Port]) -> Dut:
    """`dut` with a job for each port, by a preset if one fits. Spare inputs are tied."""
    free = _Free(ports)
    clock, reset = (free.one(free.find("input", job)) for job in ("clock", "reset"))
    cycles = 16 if (reset or "").startswith("ap_") else None
    low = _means(reset or "", "low")
    dut = replace(dut, clock=clock, writes=_writes(free))
    dut = replace(dut, reset=Reset(reset, "low" if low else "high", cycles) if reset else Reset())
    hls = {"ap_start", "ap_done", "ap_ready"} <= ports.keys()
    free.take(["ap_start", "ap_done", "ap_ready", "ap_idle", "ap_continue"] if hls else [])
    start, done = free.find("input", "start"), free.find("output", "done")
    streamed = bool(free.find("output", "ready")) and bool(free.find("input", "valid"))
    if (hls or (start and done)) and not streamed:
        control = (
            Control("ap_ctrl_hs") if hls else Control(start=free.one(start), done=free.one(done))
        )
        dut = replace(
            dut, control=control, input=_bare(free, "input"), output=_bare(free, "output")
        )
    elif free.find("output", "valid"):
        valids = sorted(
            free.find("input", "valid"),
            key=lambda n: _means(n, "weights") + 2 * _means(n, "setting"),
        )
        valids = [
            name for at, name in enumerate(valids[:2]) if not (at and _means(name, "setting"))
        ]
        sources = (
            [_stream(free, valid, len(valids) == 1) for valid in valids]
            if streamed
            else [_bare(free, "input")]
        )
        source, weights = [*sources, Pins()][:2]
        valids = free.find("output", "valid")
        sink = (
            _stream(free, valids[0], len(valids) == 1)
            if free.find("input", "ready")
            else _bare(free, "output")
        )
        dut = replace(dut, input=source, weights=weights, output=sink)
    else:
        dut = replace(dut, input=_bare(free, "input"), output=_bare(free, "output"), latency="auto")
    dut = with_preset(dut, ports)
    used = {name for _, name, _ in jobs(dut, ports)}
    spare = (name for name, port in ports.items() if port.direction == "input" and name not in used)
    dut = replace(dut, tie={n: int(ports[n].bits == 1 and _means(n, "high")) for n in spare})
    return replace(dut, preset=next((name for name in PRESETS if _fits(name, dut, ports)), None))


def _fits(preset: str, dut: Dut, ports: Mapping[str, Port]) -> bool:
    theirs = with_preset(Dut(preset=preset, tie=dut.tie), ports)
    return (theirs.clock, theirs.reset, theirs.streams) == (dut.clock, dut.reset, dut.streams)


def _writes(free: _Free) -> WritePins | None:
    """An AXI-Lite slave, or else an address with data and an enable."""
    found = None
    for prefix in [name[:-6] for name in free.names if name.lower().endswith("awaddr")]:
        free.take(list(axi_lite_ports(prefix, free.ports).values()))
        found = found or WritePins(prefix.rstrip("_"))
    addresses = free.find("input", "address", wide=True)
    if found or not addresses or not (enables := free.find("input", "write")):
        return found
    address = str(free.one(addresses))
    enable = free.one(enables, address)
    words = [n for n in free.find("input", wide=True) if re.search("dat|val(?!id)|din", n, re.I)]
    words.sort(key=lambda name: not re.match("w", name, re.I))
    return WritePins(
        None, enable, address, free.one(words, re.sub("(?i)add?r(ess)?", "data", address))
    )


def _stream(free: _Free, valid: str, alone: bool) -> Pins:
    """The ports that go with `valid`. It is `alone` if no other stream runs its way."""
    along = free.ports[free.take([valid])[0]].direction
    ready = free.one(free.find("output" if along == "input" else "input", "ready"), valid)
    pins = _marks(free, along, valid, alone)
    return replace(pins, data=_data(free, along, valid), valid=[valid], ready=ready)


def _bare(free: _Free, direction: str) -> Pins:
    """Ports without ready: one valid for all the data, or one for each port, or none."""
    valids = free.take(free.find(direction, "valid"))
    if len(valids) > 1:
        others = free.find(direction, wide=True)
        pairs = {_nearest(v, [n for n in others if n in v] or others) or "": v for v in valids}
        data = free.take(_in_order(list(pairs)))
        return Pins(data, [pairs[name] for name in data])
    pins = _marks(free, direction, valids[0], True) if valids else Pins()
    return replace(pins, data=_data(free, direction, valids[0] if valids else ""), valid=valids)


def _marks(free: _Free, direction: str, valid: str, alone: bool) -> Pins:
    stem = "" if alone else re.sub("(?i)valid.*|vld.*", "", valid)
    last, keep, strb = (
        free.one([n for n in free.find(direction, job, job != "last") if n.startswith(stem)], valid)
        for job in ("last", "keep", "strb")
    )
    return Pins(last=last, keep=keep, strb=strb)


def _data(free: _Free, direction: str, valid: str) -> list[str]:
    """The port that best suits `valid`, or else the widest, and the others of its kind."""
    ports, names = free.ports, free.find(direction, wide=True)
    control = ("valid", "ready", "high", "clock", "done")
    names = [n for n in names if ports[n].bits > 1 or not any(_means(n, job) for job in control)]
    names = [name for name in names if not _means(name, "setting")] or names
    stem = re.sub(r"(?i)_?(ap_|t)?(valid|vld|v$).*", "", valid)
    kin = [name for name in names if stem and name.startswith(stem)]
    likely = [name for name in kin or names if _means(name, "data")] or kin
    if not (first := max(likely or names, key=lambda name: ports[name].bits, default=None)):
        return []
    numbered = [n for n in names if re.sub(r"\d+", "", n) == re.sub(r"\d+", "", first)]
    if kin and len(others := [name for name in numbered if name in kin]) < len(numbered):
        numbered = others  # as in0_V_TDATA and in1_V_TDATA, which belong to two streams
    alike = [name for name in likely or names if ports[name].bits == ports[first].bits > 1]
    return free.take(_in_order(max(numbered, alike, key=len)))
