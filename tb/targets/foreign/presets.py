"""Port conventions, and the wiring that follows from one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from popcheck.model.errors import InputError
from popcheck.tb.targets.foreign.elaboration import Port
from popcheck.tb.targets.foreign.settings import Control, Dut, Pins, Reset

_HLS = Control("ap_ctrl_hs", "ap_start", "ap_done", "ap_ready")
_Part = TypeVar("_Part", Pins, Reset, Control)


@dataclass(frozen=True)
class Preset:
    clock: str
    reset: Reset
    prefixes: tuple[str, str, str] | None  # of `STREAMS`; none without handshakes
    spare: tuple[str, ...] = ()  # tied low where they exist
    layered: bool = False  # a whole network, in which links are looked for unless some are given


def _finn(prefixes: tuple[str, str, str]) -> Preset:
    return Preset("ap_clk", Reset("ap_rst_n", "low", 16), prefixes, ("ap_clk2x",))


PRESETS = {
    "finn": _finn(("in0_V_T", "in1_V_T", "out0_V_T")),
    "finn-0.10": _finn(("in0_V_T", "weights_V_T", "out_V_T")),
    "finn-core": _finn(("s_axis_input_t", "s_axis_weights_t", "m_axis_output_t")),
    "finn-stitched": replace(_finn(("s_axis_0_t", "", "m_axis_0_t")), layered=True),
    "axis": Preset("clk", Reset("rst_n", "low"), ("s_axis_t", "s_axis_weights_t", "m_axis_t")),
    "logicnets": Preset("clk", Reset("rst", "high"), None, layered=True),
}


def with_preset(dut: Dut, ports: Mapping[str, Port]) -> Dut:
    """Fill in what `dut.toml` leaves open. Weights, TLAST and the like are used if present."""
    if dut.control and dut.is_hls:
        dut = replace(dut, control=_over(dut.control, _HLS))
    if dut.preset is None:
        return dut
    if (preset := PRESETS.get(dut.preset.lower())) is None:
        raise InputError(f"unknown preset {dut.preset!r}; use {', '.join(PRESETS)}")
    tie = {name: 0 for name in preset.spare if name in ports} | dut.tie
    reset = _over(dut.reset, preset.reset)
    dut = replace(dut, clock=dut.clock or preset.clock, reset=reset, tie=tie)
    if preset.prefixes:
        source, weights, sink = (_pins(prefix, ports, tie) for prefix in preset.prefixes)
        weights = weights if weights.data[0] in ports.keys() - tie.keys() else Pins()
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
    unset = vars(type(given)())
    return replace(base, **{key: each for key, each in vars(given).items() if each != unset[key]})


def _pins(prefix: str, ports: Mapping[str, Port], tie: Mapping[str, int]) -> Pins:
    def named(signal: str) -> str:
        return prefix + (signal.upper() if prefix[-1:] == "T" else signal)

    last, keep, strb = (
        name if name in ports and name not in tie else None
        for name in map(named, ("last", "keep", "strb"))
    )
    return Pins([named("data")], [named("valid")], named("ready"), last=last, keep=keep, strb=strb)


def _bus(direction: str, ports: Mapping[str, Port], taken: set[str | None]) -> Pins:
    names = [n for n, port in ports.items() if port.direction == direction and n not in taken]
    return Pins(names if len(names) == 1 else [])
