"""Which job each of a design's ports has, and whether `dut.toml` gives them jobs that fit."""

import difflib
from collections.abc import Iterator, Mapping

from popcheck.model.errors import InputError, about
from popcheck.tb.targets.foreign.elaboration import Port
from popcheck.tb.targets.foreign.settings import Dut, Pins

AXI_LITE_WRITES = {
    "input": ("awaddr", "awvalid", "wdata", "wstrb", "wvalid", "bready"),
    "output": ("awready", "wready", "bresp", "bvalid"),
}
_AXI_LITE_IDLE = (
    "awprot",
    "araddr",
    "arprot",
    "arvalid",
    "arready",
    "rdata",
    "rresp",
    "rvalid",
    "rready",
)
_OPTIONAL = ("wstrb", "bresp")
_WIDE = ("data", "keep", "strb", "addr", "address", "resp", "prot")


def axi_lite_ports(prefix: str, ports: Mapping[str, Port]) -> dict[str, str]:
    """By signal. Letter case and the underscore after the prefix do not count."""
    stem = prefix.lower().rstrip("_")
    found = {n.lower()[len(stem) :].lstrip("_"): n for n in ports if n.lower().startswith(stem)}
    signals = (*AXI_LITE_WRITES["input"], *AXI_LITE_WRITES["output"], *_AXI_LITE_IDLE)
    return {signal: found[signal] for signal in signals if signal in found}


def jobs(dut: Dut, ports: Mapping[str, Port]) -> Iterator[tuple[str, str, str]]:
    """Each port that has a job: the job, the port, and the direction that the job needs."""
    named: list[tuple[str, str | None, str]] = [("clock", dut.clock, "input")]
    named.append(("reset: port", dut.reset.port, "input"))
    for stream, pins in dut.streams.items():
        along, back = ("output", "input") if stream == "output" else ("input", "output")
        named += [(f"{stream}: data", name, along) for name in pins.data]
        named += [(f"{stream}: valid", name, along) for name in pins.valid]
        named += [(f"{stream}: {s}", getattr(pins, s), along) for s in ("last", "keep", "strb")]
        named.append((f"{stream}: ready", pins.ready, back))
    if control := dut.control:
        named.append(("control: start", control.start, "input"))
        named += [(f"control: {s}", getattr(control, s), "output") for s in ("done", "ready")]
    if writes := dut.writes:
        named += [
            (f"writes: {s}", getattr(writes, s), "input") for s in ("enable", "address", "data")
        ]
        bus = axi_lite_ports(writes.axi_lite, ports) if writes.axi_lite is not None else {}
        named += [(f"writes: axi_lite: {s}", n, ports[n].direction) for s, n in bus.items()]
    named += [(f"tie: {name}", name, "input") for name in dut.tie]
    return ((job, name, direction) for job, name, direction in named if name)


def check_wiring(dut: Dut, ports: Mapping[str, Port]) -> None:
    """Each port named must exist and fit its job, and no input may float."""
    given = list(jobs(dut, ports))
    for job in (job for job in _needed(dut) if job not in {each for each, _, _ in given}):
        raise InputError(f"{job}: name one of the ports: {', '.join(ports)}")
    used: dict[str, str] = {}
    for job, name, direction in given:
        with about(job):
            _check_port(dut, job, name, direction, ports)
            if name in used:
                raise InputError(f"{name} is already the port for `{used[name]}`")
            used[name] = job
    if dut.reset.port and not dut.reset.active:
        raise InputError("reset: say whether it is `active` 'low' or 'high'")
    if floating := [n for n, port in ports.items() if port.direction == "input" and n not in used]:
        raise InputError(f"nothing drives {', '.join(floating)}; give each a value under [tie]")


def _needed(dut: Dut) -> list[str]:
    """The jobs that this style of interface cannot do without."""
    source, sink, needed = dut.input, dut.output, [f"{stream}: data" for stream in dut.streams]
    if dut.latency is not None:
        if (
            dut.control
            or "weights" in dut.streams
            or source.ready
            or sink.valid
            or sink.ready
            or sink.last
        ):
            raise InputError("`latency` is for one input bus and one output bus without handshakes")
    elif dut.control:
        if source.ready or "weights" in dut.streams:
            raise InputError("[control] is for inputs without `ready`; for streams, tie start to 1")
        needed += ["control: start", "control: done", "reset: port"]
        if dut.control.ready and not dut.is_hls:
            raise InputError("control: `ready` is for the protocol 'ap_ctrl_hs'")
    elif not sink.valid and not sink.ready:
        raise InputError(
            "give `latency` in cycles for a design without handshakes, or else a `preset`, a "
            "[control], or each stream's `valid`"
        )
    else:
        needed += [f"{stream}: valid" for stream in dut.streams]
        needed += ["reset: port"] if source.ready else []
    needed += ["output: valid"] if sink.ready or sink.last else []
    needed += ["weights: ready"] if "weights" in dut.streams else []
    _check_streams(dut)
    if writes := dut.writes:
        bus = (s for each in AXI_LITE_WRITES.values() for s in each if s not in _OPTIONAL)
        signals = (
            ("enable", "address", "data")
            if writes.axi_lite is None
            else map("axi_lite: {}".format, bus)
        )
        needed += [f"writes: {signal}" for signal in signals]
    return needed if dut.latency in (0, "auto") and not dut.writes else ["clock", *needed]


def _check_streams(dut: Dut) -> None:
    sink, unset = dut.output, Pins()
    if len(sink.valid) > 1 and (sink.ready or sink.last):
        raise InputError("output: several `valid` ports cannot go with `ready` or `last`")
    if len(sink.valid) > 1 and len(sink.valid) != len(sink.data):
        raise InputError("output: give one `valid` in all, or one for each port of `data`")
    for stream, key in (
        ("input", "leads"),
        ("weights", "leads"),
        ("weights", "size"),
        ("output", "size"),
        ("output", "interval"),
    ):
        if getattr(getattr(dut, stream), key) != getattr(unset, key):
            raise InputError(f"{stream}: `{key}` has no meaning for this stream; leave it out")


def _check_port(dut: Dut, job: str, name: str, direction: str, ports: Mapping[str, Port]) -> None:
    if (port := ports.get(name)) is None:
        close = difflib.get_close_matches(name, ports, 1)
        hint = f"did you mean {close[0]!r}?" if close else f"it has {', '.join(ports)}"
        raise InputError(f"{dut.top} has no port {name!r}; {hint}")
    if port.direction != direction:
        raise InputError(f"{name} is an {port.direction}, and must be an {direction}")
    if not port.bits:
        raise InputError(f"{name} is not a packed vector; wrap the design in a module")
    if job.startswith("tie"):
        if not 0 <= dut.tie[name] < 2**port.bits:
            raise InputError(f"{dut.tie[name]} does not fit in {port.bits} unsigned bits")
    elif not job.endswith(_WIDE) and port.bits != 1:
        raise InputError(f"{name} has {port.bits} bits, and must have 1")
