"""Put a failure in terms of someone else's design, and find its likely cause."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from popcheck.model.network import Network
from popcheck.rtl.generate.streams import ceil_div
from popcheck.tb.checking.failure import Failure
from popcheck.tb.sim.env import Env
from popcheck.tb.sim.simulator import Simulator
from popcheck.tb.targets.bench import Bench, Rerun, Result
from popcheck.tb.targets.foreign.adapter import PREFIXES
from popcheck.tb.targets.foreign.settings import Dut
from popcheck.tb.targets.foreign.trial import Settled
from popcheck.tb.targets.foreign.verdict import found_by_trial

_BY_MISREADING = ("link_data", "output_data", "surplus_beat", "missing_beat", "hang", "tlast")
_UNSTALLED = ("latency", "full rate")


def explained(
    result: Result, dut: Dut, settled: Settled, network: Network, env: Env, paths: Mapping[str, str]
) -> Result:
    """`paths` has the place in the design of each link that is named for a tensor."""
    if not (failure := result.failure):
        return result
    hints = [result.hint, *_causes(failure, dut, settled, network)]
    if path := paths.get(failure.layer or ""):
        tensor = next(link.tensor for link in env.links if link.name == failure.layer)
        node = network.named.get(tensor)
        origin = f"{node.layer.origin}, at {path}" if node and node.layer.origin else path
        result.failure = replace(failure, origin=origin)
        driven = (failure.run or "").endswith(tensor)  # on its own
        if tensor == failure.layer and not driven and (hidden := _hidden(network, env, tensor)):
            hints.append(f"no link shows {', '.join(hidden)}, where the fault may also lie")
    return replace(result, hint="; ".join(filter(None, hints)) or None)


def _causes(failure: Failure, dut: Dut, settled: Settled, network: Network) -> Iterator[str]:
    padded = any(any(getattr(layer, "padding", ())) for layer in network.layers)
    if failure.check == "surplus_beat" and padded and not dut.output.leads:
        yield "if it sends a frame's padding before any input, put `leads = true` under [output]"
    elif failure.check == "memory_image":
        yield "list each image under `memories`, in a folder of the name that the design gives it"
    elif (
        failure.check == "output_data"
        and dut.writes
        and not (dut.writes.values or dut.writes.file or dut.writes.thresholds)
    ):
        yield "[writes] has no `values`, so nothing was written"
    elif failure.check in _BY_MISREADING and not settled.exact and not settled.shows_a_layer:
        for found in found_by_trial(dut, settled):
            yield f"no packing fitted exactly, so {found}; correct dut.toml if that is wrong"


def _hidden(network: Network, env: Env, tensor: str) -> list[str]:
    """The layers that lead into `tensor`, back to the nearest links."""
    reads = network.named[tensor].inputs if tensor in network.named else ()
    names = [name for name in reads if name not in {link.tensor for link in env.links}]
    return [each for name in names for each in [*_hidden(network, env, name), name]]


def as_surplus(result: Result, env: Env) -> Result:
    """Surplus beats in mid-stream first show as wrong values. Their count gives them away."""
    failure, source, sink = result.failure, env.links[0], env.links[-1]
    for _, outcome in result.runs:
        if failure and outcome.failure is failure and failure.check in ("output_data", "tlast"):
            taken, given = outcome.moved.get(source.name), outcome.moved.get(sink.name, 0)
            most = (ceil_div(taken or 0, source.stream.beats) + sink.leads) * sink.stream.beats
            if taken is not None and given > most:
                counts = f"at most {most} beats out for {taken} in", f"{given} by the run's end"
                surplus = replace(
                    failure,
                    check="surplus_beat",
                    expected=counts[0],
                    actual=counts[1],
                    sum=None,
                    threshold=None,
                )
                return replace(result, failure=surplus)
    return result


def stalls(
    dut: Dut, result: Result, rerun: Rerun, bench: Bench, simulator: Simulator
) -> str | None:
    """Try the runs that failed again, with one stream after another never stalling."""
    if any(outcome.failure for name, outcome in result.runs if name in _UNSTALLED):
        return None
    shares = {}
    for stream in (each for each in dut.streams if PREFIXES[each] not in bench.envs[0].steady):
        envs = [replace(env, steady=env.steady | {PREFIXES[stream]}) for env in bench.envs]
        shares[stream] = rerun(replace(bench, envs=envs), simulator)
    if (most := max(shares.values(), default=0)) <= 0.5:
        return None
    blamed = [stream for stream, share in shares.items() if share == most]
    runs = "the runs" if most == 1 else "most of the runs"
    streams, tables = " or the ".join(blamed), " or ".join(f"[{stream}]" for stream in blamed)
    return (
        f"{runs} that failed pass if the {streams} stream never stalls; if that is so in your "
        f"system, put `stalls = false` under {tables}"
    )
