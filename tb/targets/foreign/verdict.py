"""What a pass of someone else's design must say: what was assumed, found and left unseen."""

from collections.abc import Iterator

from popcheck.model.network import Network
from popcheck.rtl.generate.streams import ceil_div
from popcheck.tb.checking.coverage import Coverage
from popcheck.tb.sim.env import Env
from popcheck.tb.targets.bench import Result
from popcheck.tb.targets.foreign.adapter import PREFIXES
from popcheck.tb.targets.foreign.benches import Benches
from popcheck.tb.targets.foreign.hierarchy import Module
from popcheck.tb.targets.foreign.settings import Dut
from popcheck.tb.targets.foreign.trial import Settled
from popcheck.tb.targets.foreign.wiring import jobs

_WITHOUT_VALID = (
    "output_data",
    "link_data",
    "memory_image",
    "unknown_value",
    "assertion",
    "register_write",
)
_NEED_STALLS = ("valid_held", "data_held", "valid_waits_on_ready")


def assumptions(dut: Dut, env: Env) -> Iterator[str]:
    for stream, pins in dut.streams.items():
        if not pins.stalls or (pins.ready and PREFIXES[stream] in env.steady):
            yield f"assumed: the {stream} stream never stalls"
        if (pins.interval or 1) > 1:
            yield f"assumed: the {stream} stream gives a beat at most every {pins.interval} cycles"
    if dut.output.leads:
        yield "assumed: the output may lead the input"
    if dut.control and not dut.is_hls and dut.control.hold:
        yield "assumed: the input is held until done"
    if not dut.reset.in_mid_frame:
        yield "assumed: no reset comes in mid-frame"
    if dut.skip:
        yield f"skipped: {', '.join(dut.skip)}"


def found_by_trial(dut: Dut, settled: Settled) -> Iterator[str]:
    if settled.tried or "auto" in (dut.latency, dut.input.lanes, dut.output.lanes):
        source, sink = settled.source.packing, settled.sink.packing
        found = [f"the input was read as {source} and the output as {sink}"]
        found += ["which is the label"] if settled.label else []
        if spare := sink.bits - sink.used.bit_count():
            found.append(f"with {spare} of its {sink.bits} bits not compared")
        found += [f"at a latency of {settled.sink.latency}"] if dut.latency == "auto" else []
        yield ", ".join(found)


def out_of_sight(benches: Benches, network: Network, env: Env, reached: Coverage) -> Iterator[str]:
    shown = {link.tensor for link in env.links}
    if moved := [folder.name for folder in benches.memories.moved]:
        yield f"paths that lead nowhere were taken to the memories in {_some(moved)}"
    if benches.unused:
        yield f"no tensor fits {_some(benches.unused)}"
    if env.links[2:] and (hidden := [name for name in network.named if name not in shown]):
        yield f"no link shows {_some(hidden)}"
    if benches.undriven:
        yield f"{_some(benches.undriven)} could not be driven directly"
    if holes := sum(bins.holes for bins in reached.values()):
        bins = sum(int(each.reachable.sum()) for each in reached.values())
        yield f"the inputs reached {bins - holes:,} of the {bins:,} bins inside the model"


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")


def unchecked(module: Module, settled: Settled) -> list[str]:
    named, sink = {name for _, name, _ in jobs(module.dut, module.ports)}, settled.sink.packing
    spare = [n for n, port in module.ports.items() if port.direction != "input" and n not in named]
    if sink.bits > 8 * ceil_div(sink.stream.lanes * sink.pitch, 8):
        spare.append(f"the top {sink.bits - sink.span} bits of {module.dut.output.data[-1]}")
    return [f"not checked: {', '.join(spare)}"] if spare else []


def checks_made(result: Result, dut: Dut, env: Env) -> tuple[str, ...]:
    """Without those that only the adapter could fail."""
    checks = [*result.checks, *(["tkeep"] if dut.output.keep or dut.output.strb else [])]
    if dut.latency is not None:
        checks = [check for check in checks if check in _WITHOUT_VALID]
    idle = (*dut.skip, *(_NEED_STALLS if "m_axis" in env.steady else ()))
    return tuple(check for check in checks if check not in idle)
