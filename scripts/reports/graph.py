"""Draw a network's layers from top to bottom, with its branches side by side."""

from collections.abc import Sequence
from html import escape

from popcheck.model.nodes import INPUT
from popcheck.scripts.reports.layers import LayerRow
from popcheck.tb.checking.failure import Failure

_WIDTH, _HEIGHT, _ACROSS, _DOWN = 200, 44, 220, 66  # of a box, and from one to the next
_LETTERS = 25  # that fit in a box
_ARROW = (
    '<marker id="arrow" markerWidth="7" markerHeight="6" refX="7" refY="3" orient="auto">'
    '<path d="M0 0L7 3L0 6z" fill="#566"/></marker>'
)


def graph_svg(layers: Sequence[LayerRow], bottleneck: str | None, failure: Failure | None) -> str:
    """A bar gives each layer's cycles. The slowest layer is orange, and one that failed is red."""
    places, edges = _layout(layers)
    parts = [_ARROW]
    for (maker, reader), lane in edges:
        (x0, y0), (x1, y1) = (_corner(*places[name]) for name in (maker, reader))
        x0, x1, x, y0 = (
            x0 + _WIDTH // 2,
            x1 + _WIDTH // 2,
            _corner(lane, 0)[0] + _WIDTH // 2,
            y0 + _HEIGHT,
        )
        gap = _DOWN - _HEIGHT
        points = (
            f"{x0},{y0} {x1},{y1}"
            if y1 - y0 == gap
            else f"{x0},{y0} {x},{y0 + gap} {x},{y1 - gap} {x1},{y1}"
        )
        parts.append(
            f'<polyline class="edge" points="{points}" fill="none" stroke="#566" '
            'marker-end="url(#arrow)"/>'
        )
    parts.append(_box(places[INPUT], INPUT, "", "#ccd2da"))
    slowest = max(row.cycles for row in layers)
    for row in layers:
        colour = "#c25e00" if row.name == bottleneck else "#ccd2da"
        colour = "#b3261e" if failure and failure.layer == row.name else colour
        parts.append(_box(places[row.name], f"{row.name} {row.kind}", row.origin, colour))
        x, y = _corner(*places[row.name])
        bar = round((_WIDTH - 16) * row.cycles / slowest)
        parts.append(f'<rect x="{x + 8}" y="{y + 36}" width="{bar}" height="4" fill="#2f6fb0"/>')
    lanes = max([lane for lane, _ in places.values()] + [lane for _, lane in edges])
    width, height = _corner(lanes + 1, places[layers[-1].name][1] + 1)
    return f'<svg role="img" viewBox="0 0 {width} {height}" width="{width}">{"".join(parts)}</svg>'


def _layout(
    layers: Sequence[LayerRow],
) -> tuple[dict[str, tuple[int, int]], list[tuple[tuple[str, str], int]]]:
    """Each box's lane and level, and the lane in which each edge passes the levels between."""
    places, taken = {INPUT: (0, 0)}, {(0, 0)}

    def take(lane: int, levels: range) -> int:
        """The first free one, from `lane` on."""
        while any((lane, level) in taken for level in levels):
            lane += 1
        taken.update((lane, level) for level in levels)
        return lane

    levels, edges = {INPUT: 0}, []
    for row in layers:
        levels[row.name] = 1 + max(levels[name] for name in row.inputs)
    # A branch keeps its lane all the way down, so that the next branch goes beside it.
    for row in layers:
        level = levels[row.name]
        lanes = [take(places[name][0], range(levels[name] + 1, level)) for name in row.inputs]
        places[row.name] = take(min(lanes), range(level, level + 1)), level
        edges += [((name, row.name), lane) for name, lane in zip(row.inputs, lanes, strict=True)]
    return places, edges


def _corner(lane: int, level: int) -> tuple[int, int]:
    return 2 + lane * _ACROSS, 2 + level * _DOWN


def _box(place: tuple[int, int], title: str, origin: str, colour: str) -> str:
    x, y = _corner(*place)
    short = origin if len(origin) <= _LETTERS else f"\u2026{origin[1 - _LETTERS :]}"
    return (
        f'<rect x="{x}" y="{y}" width="{_WIDTH}" height="{_HEIGHT}" rx="6" fill="#fff" '
        f'stroke="{colour}" stroke-width="2"/><text x="{x + 8}" y="{y + 16}">{escape(title)}</text>'
        f'<text x="{x + 8}" y="{y + 31}" fill="#566">{escape(short)}</text>'
    )
