"""What the command line prints."""

from collections.abc import Sequence

from popcheck.model.ties import Comparison, Ties
from popcheck.scripts.reports.layers import LayerRow
from popcheck.scripts.reports.report import Report


def table(rows: Sequence[Sequence[object]], left: int = 1) -> str:
    """The first `left` columns are set to the left, and the others to the right."""
    cells = [["-" if cell is None else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if at < left else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    )


def layer_cells(layers: Sequence[LayerRow]) -> list[list[object]]:
    """A header, then a row for each layer. A column that would say nothing is left out."""
    columns: dict[str, Sequence[object]] = {"layer": [row.name for row in layers]}
    if any(row.origin for row in layers):
        columns["source"] = [" ".join(row.origin.split()) or None for row in layers]
    if any(len(row.inputs) > 1 for row in layers):
        columns["reads"] = [", ".join(row.inputs) for row in layers]
    fields = {"unit": "kind", "shape": "shape", "types": "types", "PE": "pe", "SIMD": "simd"}
    for title, name in (fields | {"cycles": "cycles"}).items():
        columns[title] = [getattr(row, name) for row in layers]
    if any(row.busy is not None for row in layers):
        for name in ("busy", "starved", "blocked"):
            columns[name] = [f"{getattr(row, name) or 0:.0%}" for row in layers]
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def layer_table(layers: Sequence[LayerRow]) -> str:
    cells = layer_cells(layers)
    return table(cells, left=cells[0].index("PE"))


def verdict(report: Report) -> str:
    if not report.passed:
        cause = [str(report.first_failure or "outputs are missing"), *filter(None, [report.hint])]
        return f"FAILED: {report.model}: {'; '.join(cause)}"
    sources = "source = " if "source_mismatch" in report.checks else ""
    equal = f"{sources}model = RTL on {report.frames:,} frames"
    return "; ".join([f"PASSED: {report.model}: {equal}{apart_from(report.ties)}", *report.unseen])


def apart_from(ties: Ties) -> str:
    """What a pass must add about its ties, and about any that were waived."""
    if not ties.frames:
        return ""
    harm = f"none of which changes {ties.harm}"
    if ties.counted:
        harm = f"{ties.counted:,} of which change {ties.harm}: waived by --accept-ties"
    return f", apart from {ties.frames:,} float ties in the source, {harm}"


def sample_lines(found: Comparison) -> list[str]:
    """What `predict` and `build` have seen of the source."""
    if not found.labels:
        return []
    equal = f"source = model on a sample of {found.frames:,} frames"
    return [f"{equal}, apart from float ties in {found.ties}" if found.ties.frames else equal]


def facts(report: Report) -> dict[str, str]:
    found = {}
    if report.cycles_per_frame:
        rate = f"{report.cycles_per_frame:,} cycles a frame"
        if report.predicted_cycles_per_frame:
            rate += f" (predicted {report.predicted_cycles_per_frame:,})"
        rate += f", set by {report.bottleneck}" if report.bottleneck else ""
        rate += f"; lanes {report.lane_use:.0%} used" if report.lane_use else ""
        found["rate"] = rate
    if report.latency_cycles:
        found["latency"] = f"{report.latency_cycles:,} cycles"
    if report.accuracies:
        found["accuracy"] = ", ".join(f"{k} {v:.2%}" for k, v in report.accuracies.items())
    for title, key in (("MSE", "mse"), ("worst", "greatest")) if report.errors else ():
        found[title] = ", ".join(f"{k} {v[key]:.6g}" for k, v in report.errors.items())
    if report.runs:
        more = sum(run["cycles"] for run in report.runs) - report.cycles
        found["checked"] = (
            f"{report.cycles:,} cycles of data in {report.sim_seconds:.1f} s, {more:,} of other "
            f"runs ({report.simulator}, {report.mode}, seed {report.seed})"
        )
    if report.longest_run_frames:
        found["longest"] = f"{report.longest_run_frames:,} frames without a reset"
    if report.coverage:
        hit, reachable = (
            sum(bins[key] for bins in report.coverage.values()) for key in ("hit", "reachable")
        )
        found["covered"] = f"{hit:,} of {reachable:,} reachable bins"
    if report.mismatches and report.runs:
        found["wrong"] = f"{report.mismatches:,} of {report.frames:,} frames at the output"
    if report.source_mismatches:
        found["source"] = f"differs from the model on {report.source_mismatches:,} frames"
    if report.ties.frames:
        found["ties"] = str(report.ties)
    return found


def text(report: Report) -> str:
    lines = [layer_table(report.layers), ""] if report.layers else []
    lines += [f"{name:9}{fact}" for name, fact in facts(report).items()]
    lines += [f"warning: {warning}" for warning in report.warnings]
    lines += ["", verdict(report)]
    if report.replay:
        lines.append(f"Replay with waves: {report.replay}")
    return "\n".join(lines)
