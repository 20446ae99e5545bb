"""Rough times for runs, to share them out and to size the long ones.

They come from a design's shape and never from a clock, so that a seed repeats on any machine.
"""

from popcheck.tb.drivers import Mode, Run
from popcheck.tb.simulator import SimName
from popcheck.tb.stations import Station

_LOCKSTEP = 30  # microseconds a cycle
_ICARUS = 500  # times as slow


def cycle_cost(station: Station, simulator: SimName, mode: Mode = "burst") -> float:
    """In microseconds, with the reference model and the checks."""
    cost = 0.1 + station.effort + sum(20 + link.bits / 4 for link in station.links) / 2000
    for probe in station.probes:
        operands = probe.layer.in_type.bits, probe.layer.weight_type.bits
        lane = 1 / 8 if probe.layer.xnor else 1 / 2 if max(operands) <= 2 else 4
        cost += probe.fold.pe * (8 + probe.fold.simd * lane) / 2000
    cost += sum(station.network.sizes) / station.cycles / 100
    return cost * (_ICARUS if simulator == "icarus" else 1) + _LOCKSTEP * (mode == "lockstep")


def likely_cycles(run: Run, station: Station) -> int:
    frames = min(len(run.frames), 16) if run.fill else max(len(run.frames), 1)
    pauses = 2 + sum(map(len, run.stops))
    return min(frames * station.cycles, run.most_cycles) + pauses * run.pause
