"""Rough times for runs, to share them out and to size the long ones.

They come from a design's shape and never from a clock, so that a seed repeats on any machine.
"""

from popcheck.tb.options import Mode, SimName
from popcheck.tb.sim.env import Env
from popcheck.tb.stimulus.drivers import Run

_LOCKSTEP = 30  # microseconds a cycle
_ICARUS = 500  # times as slow


def cycle_cost(env: Env, simulator: SimName, mode: Mode = "burst") -> float:
    """In microseconds, with the reference model and the checks."""
    cost = 0.1 + env.effort + sum(20 + link.bits / 4 for link in env.links) / 2000
    for probe in env.probes:
        operands = probe.layer.in_type.bits, probe.layer.weight_type.bits
        lane = 1 / 8 if probe.layer.xnor else 1 / 2 if max(operands) <= 2 else 4
        cost += probe.fold.pe * (8 + probe.fold.simd * lane) / 2000
    cost += (env.links[0].stream.size + sum(node.size for node in env.nodes)) / env.cycles / 100
    if simulator == "icarus":
        cost *= _ICARUS
    return cost + _LOCKSTEP if mode == "lockstep" else cost


def likely_cycles(run: Run, env: Env) -> int:
    frames = min(len(run.frames), 16) if run.fill else max(len(run.frames), 1)
    pauses = 2 + sum(map(len, run.stops))
    return min(frames * env.cycles, run.most_cycles) + pauses * run.pause
