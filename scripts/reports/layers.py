"""The table of layers: what each is, and how it spends its time."""

from dataclasses import dataclass, replace

from popcheck.model.layers.grouped import Grouped
from popcheck.model.layers.matvec import MatVec
from popcheck.model.nodes import Node
from popcheck.rtl.generate.design import Design
from popcheck.rtl.generate.folding import matrices
from popcheck.rtl.units.base import unit_kind
from popcheck.tb.sim.runs import Outcome


@dataclass(frozen=True)
class LayerRow:
    """The three shares are of the time at full rate."""

    name: str
    kind: str
    origin: str
    shape: str
    types: str
    pe: int | None
    simd: int | None
    cycles: int
    inputs: tuple[str, ...] = ()
    busy: float | None = None
    starved: float | None = None
    blocked: float | None = None


def layer_rows(design: Design, timing: Outcome | None = None) -> list[LayerRow]:
    rows = [_row(design, node) for node in design.network.nodes]
    if not timing or not timing.cycles_per_frame or timing.failure:
        return rows
    span = timing.frames * timing.cycles_per_frame
    for at, (name, instance) in enumerate(design.layers.items()):
        if name in timing.moved:
            moved = max(timing.moved[link] for link in (*instance.inputs, name))
            busy = min(timing.fired.get(name, moved) / span, 1)
            blocked = min(timing.blocked[name] / span, 1 - busy)
            rows[at] = replace(rows[at], busy=busy, blocked=blocked, starved=1 - busy - blocked)
    return rows


def _row(design: Design, node: Node) -> LayerRow:
    layer, fold = node.layer, design.options.folds.get(node.index)
    lengths, types = (", ".join(map(str, each)) for each in zip(*layer.operands, strict=True))
    repeats = f" ({node.repeats}x)" if node.repeats > 1 else ""
    weights = f" x {layer.weight_type}" if isinstance(layer, MatVec | Grouped) else ""
    return LayerRow(
        node.name,
        unit_kind(node).title,
        layer.origin,
        f"{lengths} > {layer.out_len}{repeats}",
        f"{types}{weights} > {layer.out_type}",
        fold.pe if fold else None,
        fold.simd if fold else None,
        design.layers[node.name].cycles,
        node.inputs,
    )


def lane_use(design: Design, cycles_per_frame: int | None) -> float | None:
    """The share of all lanes' cycles that multiply a real weight."""
    network, lanes = design.network, sum(f.pe * f.simd for f in design.options.folds.values())
    work = sum(network.nodes[i].repeats * m.weights.size for i, m in matrices(network).items())
    return work / lanes / cycles_per_frame if lanes and cycles_per_frame else None
