"""One self-contained page: the verdict first, then the evidence. All users' text is escaped."""

from collections.abc import Sequence
from html import escape

import numpy as np

from popcheck.scripts.reports.graph import graph_svg
from popcheck.scripts.reports.report import Report
from popcheck.scripts.reports.text import facts, layer_cells, verdict
from popcheck.tb.checking.failure import Failure

_MOST_CLASSES = 40
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2330; max-width: 70rem;
  margin: 1.5rem auto; padding: 0 1rem }
h1 { font-size: 1.25rem; color: #fff; padding: .8rem 1rem; border-radius: 6px;
  overflow-wrap: anywhere }
h1.passed { background: #17703a } h1.failed { background: #b3261e }
h2 { font-size: 1.05rem; margin: 1.6rem 0 .5rem }
table { border-collapse: collapse } th { color: #566; font-weight: 600 }
td, th { padding: .15rem .6rem; text-align: left; border-bottom: 1px solid #e3e6ea }
.matrix td, .matrix th { text-align: right; border: 0 }
.warning { background: #fff3cd; padding: .5rem 1rem } .hole { color: #b3261e }
code { background: #f1f3f5; padding: .1rem .3rem; overflow-wrap: anywhere }
svg { display: block; margin-bottom: .8rem; max-width: 100%; height: auto }
svg text { font: 12px ui-monospace, monospace }
"""


def page(title: str, passed: bool, sections: Sequence[str]) -> str:
    return (
        (
            '<!doctype html>\n<html lang="en"><meta charset="utf-8">\n'
            '<meta name="viewport" content="width=device-width">\n'
            f"<title>{escape(title[:80])}</title>\n<style>{_STYLE}</style>\n"
            f'<h1 class="{"passed" if passed else "failed"}">{escape(title)}</h1>\n'
            + "\n".join(filter(None, sections))
            + "\n</html>\n"
        )
        .encode(errors="replace")
        .decode()
    )


def html_table(rows: Sequence[Sequence[object]], header: bool = True) -> str:
    def line(row: Sequence[object], tag: str) -> str:
        cells = (f"<{tag}>{escape('' if cell is None else str(cell))}</{tag}>" for cell in row)
        return f"<tr>{''.join(cells)}</tr>"

    lines = (line(row, "th" if header and not at else "td") for at, row in enumerate(rows))
    return f"<table>{''.join(lines)}</table>"


def html_page(report: Report) -> str:
    runs = [
        [run["name"], run["frames"], run["cycles"], run["failure"] or "passed"]
        for run in report.runs
    ]
    sections = [
        *(f'<p class="warning">{escape(warning)}</p>' for warning in report.warnings),
        html_table(list(facts(report).items()), header=False),
        _waveform(report.first_failure) if report.first_failure else "",
        f"<p>Replay with waves: <code>{escape(report.replay)}</code></p>" if report.replay else "",
        _layers(report),
        coverage_table(report.coverage),
        _confusion(report),
        "<h2>Runs</h2>" + html_table([["run", "frames", "cycles", "result"], *runs]),
        f"<p>Checks: {escape(', '.join(report.checks))}</p>",
    ]
    return page(verdict(report), report.passed, sections)


def _layers(report: Report) -> str:
    if not report.layers:
        return ""
    drawing = graph_svg(report.layers, report.bottleneck, report.first_failure)
    return f"<h2>Layers</h2>{drawing}{html_table(layer_cells(report.layers))}"


def coverage_table(coverage: dict[str, dict[str, int]]) -> str:
    if not coverage:
        return ""
    rows = [
        [name, bins["hit"], bins["reachable"], bins["reachable"] - bins["hit"] or ""]
        for name, bins in coverage.items()
    ]
    return "<h2>Coverage</h2>" + html_table([["bins", "hit", "reachable", "holes"], *rows])


def _confusion(report: Report) -> str:
    if report.truth is None or not len(report.labels):
        return ""
    truth, labels = report.truth[: len(report.labels)], report.labels
    classes = np.unique(np.concatenate([truth, labels]))
    if len(classes) > _MOST_CLASSES:
        return ""
    counts = np.zeros((len(classes), len(classes)), np.int64)
    np.add.at(counts, (np.searchsorted(classes, truth), np.searchsorted(classes, labels)), 1)
    names = [escape(report.classes[c] if 0 <= c < len(report.classes) else str(c)) for c in classes]
    lines = ["<tr><th>true \\ RTL</th>" + "".join(f"<th>{name}</th>" for name in names) + "</tr>"]
    for name, row in zip(names, counts, strict=True):
        shades = 0.55 * np.sqrt(row / max(row.sum(), 1))
        cells = (
            f'<td style="background:rgb(47 111 176 / {shade:.2f})">{count or ""}</td>'
            for count, shade in zip(row, shades, strict=True)
        )
        lines.append(f"<tr><th>{name}</th>{''.join(cells)}</tr>")
    return f'<h2>Confusion matrix</h2><table class="matrix">{"".join(lines)}</table>'


def _waveform(failure: Failure) -> str:
    cycles = sorted({cycle for values in failure.around.values() for cycle in values})
    if not cycles:
        return ""
    left, step, row = 160, 52, 30
    span = range(cycles[0], cycles[-1] + 1)
    width, height = left + step * len(span), row * (len(failure.around) + 1)

    def x(cycle: int) -> int:
        return left + step * (cycle - span.start)

    parts = [f'<rect x="{x(failure.cycle or 0)}" width="{step}" height="{height}" fill="#fde3e1"/>']
    parts += [f'<text x="{x(c) + 3}" y="18" fill="#566">{c}</text>' for c in span[::2]]
    for at, (name, values) in enumerate(failure.around.items(), 1):
        top, wanted = row * at + 4, failure.around.get(f"{name} expected")
        parts.append(f'<text y="{top + 15}">{escape(name)}</text>')
        if name in ("tvalid", "tready", "tlast"):
            levels = [(x(cycle), top + 20 * (1 - value)) for cycle, value in values.items()]
            points = " ".join(f"{start},{y} {start + step},{y}" for start, y in levels)
            parts.append(f'<polyline points="{points}" fill="none" stroke="#1c2330"/>')
            continue
        for cycle, value in values.items():
            colour = "#b3261e" if wanted is not None and wanted.get(cycle) != value else "#1c2330"
            parts.append(
                f'<rect x="{x(cycle) + 1}" y="{top}" width="{step - 2}" height="20" rx="7" '
                f'fill="none" stroke="{colour}"/><text x="{x(cycle) + step // 2}" y="{top + 15}" '
                f'text-anchor="middle" fill="{colour}">{value}</text>'
            )
    drawing = (
        f'<svg role="img" viewBox="0 0 {width} {height}" width="{width}">{"".join(parts)}</svg>'
    )
    return f"<h2>Cycles around the failure, in {escape(failure.layer or '')}</h2>{drawing}"
