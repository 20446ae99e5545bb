"""Port conventions, and the wiring that follows from a preset, `dut.toml` and the real ports."""

import difflib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import TypeVar

from popcheck.model.errors import InputError, about
from popcheck.tb.targets.foreign.elaboration import Port
from popcheck.tb.targets.foreign.settings import Dut, Pins, Reset

STREAMS = ("input", "weights", "output")
SIGNALS = ("data", "valid", "ready", "last")
_Part = TypeVar("_Part", Pins, Reset)


@dataclass(frozen=True)
class Preset:
    clock: str
    reset: Reset
    prefixes: tuple[str, str, str] | None  # of `STREAMS`; none without handshakes
    spare: tuple[str, ...] = ()  # tied low where they exist


def _finn(prefixes: tuple[str, str, str]) -> Preset:
    return Preset("ap_clk", Reset("ap_rst_n", "low", 16), prefixes, ("ap_clk2x",))


PRESETS = {
    "finn": _finn(("in0_V_T", "in1_V_T", "out0_V_T")),
    "finn-0.10": _finn(("in0_V_T", "weights_V_T", "out_V_T")),
    "finn-core": _finn(("s_axis_input_t", "s_axis_weights_t", "m_axis_output_t")),
    "finn-stitched": _finn(("s_axis_0_t", "", "m_axis_0_t")),
    "axis": Preset("clk", Reset("rst_n", "low"), ("s_axis_t", "s_axis_weights_t", "m_axis_t")),
    "logicnets": Preset("clk", Reset("rst", "high"), None),
}


def with_preset(dut: Dut, ports: Mapping[str, Port]) -> Dut:
    """Fill in what `dut.toml` leaves open. Weights and TLAST are used where the module has them."""
    if dut.preset is None:
        return dut
    if (preset := PRESETS.get(dut.preset.lower())) is None:
        raise InputError(f"unknown preset {dut.preset!r}; use {', '.join(PRESETS)}")
    tie = {name: 0 for name in preset.spare if name in ports} | dut.tie
    reset = _over(dut.reset, preset.reset)
    dut = replace(dut, clock=dut.clock or preset.clock, reset=reset, tie=tie)
    if preset.prefixes:
        source, weights, sink = (_pins(prefix, ports, tie) for prefix in preset.prefixes)
        weights = weights if weights.data in ports and weights.data not in tie else Pins()
    else:
        taken = {dut.clock, reset.port, *tie}
        source, weights, sink = _bus("input", ports, taken), Pins(), _bus("output", ports, taken)
    return replace(
        dut,
        input=_over(dut.input, source),
        weights=_over(dut.weights, weights),
        output=_over(dut.output, sink),
    )


def _over(given: _Part, base: _Part) -> _Part:
    return replace(base, **{key: each for key, each in asdict(given).items() if each is not None})


def _pins(prefix: str, ports: Mapping[str, Port], tie: Mapping[str, int]) -> Pins:
    data, valid, ready, last = (prefix + (s.upper() if prefix[-1:] == "T" else s) for s in SIGNALS)
    return Pins(data, valid, ready, last if last in ports and last not in tie else None)


def _bus(direction: str, ports: Mapping[str, Port], taken: set[str | None]) -> Pins:
    names = [n for n, port in ports.items() if port.direction == direction and n not in taken]
    return Pins(names[0] if len(names) == 1 else None)


def streams(dut: Dut) -> dict[str, Pins]:
    """Those that the design has."""
    found = {name: getattr(dut, name) for name in STREAMS}
    return {name: pins for name, pins in found.items() if name != "weights" or pins != Pins()}


def check_wiring(dut: Dut, ports: Mapping[str, Port]) -> None:
    """Each port named must exist and fit its job, and no input may float."""
    jobs = {"clock": (dut.clock, "input"), "reset: port": (dut.reset.port, "input")}
    needed = [] if dut.latency == 0 else ["clock"]
    if dut.latency is None:
        if not dut.output.valid and not dut.output.ready:
            raise InputError(
                "give `latency` in cycles for a design without handshakes, or else a `preset` or "
                "each stream's `valid` and `ready`"
            )
        needed.append("reset: port")
    elif "weights" in streams(dut) or any(
        pins.valid or pins.ready or pins.last for pins in streams(dut).values()
    ):
        raise InputError("`latency` is for one input bus and one output bus without handshakes")
    for stream, pins in streams(dut).items():
        for signal in SIGNALS:
            way = "output" if (stream == "output") != (signal == "ready") else "input"
            jobs[f"{stream}: {signal}"] = (getattr(pins, signal), way)
        needed += [f"{stream}: {signal}" for signal in SIGNALS[: 3 if dut.latency is None else 1]]
    jobs |= {f"tie: {name}": (name, "input") for name in dut.tie}
    used: dict[str, str] = {}
    for job, (name, direction) in jobs.items():
        with about(job):
            if name:
                _check_port(dut, job, name, direction, ports)
                if used.setdefault(name, job) != job:
                    raise InputError(f"{name} is already the port for `{used[name]}`")
            elif job in needed:
                raise InputError(f"name one of the ports: {', '.join(ports)}")
    if dut.reset.port and not dut.reset.active:
        raise InputError("reset: say whether it is `active` 'low' or 'high'")
    if floating := [n for n, port in ports.items() if port.direction == "input" and n not in used]:
        raise InputError(f"nothing drives {', '.join(floating)}; give each a value under [tie]")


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
    elif not job.endswith("data") and port.bits != 1:
        raise InputError(f"{name} has {port.bits} bits, and must have 1")
