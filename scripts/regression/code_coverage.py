"""Merge Verilator's coverage of the handwritten RTL over instances, parameters and runs."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

from popcheck.rtl.generate.folder import HANDWRITTEN
from popcheck.tb.targets.trees import STAND_IN

_SHIPPED = [path for path in HANDWRITTEN.glob("*.sv") if path.stem != STAND_IN]
KINDS = ("line", "branch", "toggle")
_WAIVED = re.compile("verilator coverage_off.*?verilator coverage_on", re.DOTALL)
Counts = Mapping[str, int]  # hits, by "file line kind what"


def read_counts(paths: Iterable[Path]) -> dict[str, int]:
    counts: dict[str, int] = {}
    ours = {path.name for path in _SHIPPED}
    for path in paths:
        columns: dict[tuple[str, str, str], list[tuple[int, int]]] = {}
        for record, hits in re.findall(r"^C '(.*)' (\d+)$", path.read_text(), re.MULTILINE):
            point = dict(re.findall("\x01([^\x02]*)\x02([^\x01]*)", record))
            file, kind = Path(point["f"]).name, point["page"].partition("/")[0].removeprefix("v_")
            if file in ours and kind in KINDS:
                scope = (
                    f"{file} {point['l']} {kind} {point['o']}",
                    point["page"],
                    point.get("h", ""),
                )
                columns.setdefault(scope, []).append((int(point["n"]), int(hits)))
        # A point's column shifts with the widths of casts, so its rank in the line stands for it.
        for (place, _, _), points in columns.items():
            order = sorted({column for column, _ in points})
            for column, hits in points:
                key = f"{place}@{order.index(column)}"
                counts[key] = counts.get(key, 0) + hits
    return counts


class CodeCoverage:
    def __init__(self, runs: Iterable[Counts]) -> None:
        merged: Counter[str] = Counter()
        for counts in runs:
            merged.update(counts)
        self.points: dict[tuple[str, int, str, str], int] = {}
        for key, hits in merged.items():
            file, line, kind, what = key.split(" ", 3)
            self.points[file, int(line), kind, what] = hits
        if self.points:
            self._add_what_no_design_held()

    def _add_what_no_design_held(self) -> None:
        """Verilator has no points for code that was never elaborated, which would flatter."""
        modules = {file for file, *_ in self.points}
        lines = {(file, line) for file, line, kind, _ in self.points if kind != "toggle"}
        for path in _SHIPPED:
            source = _WAIVED.sub(lambda found: "\n" * found[0].count("\n"), path.read_text())
            for number, text in enumerate(source.splitlines(), 1):
                process = re.match(r" *(always_\w+|initial) ", text)
                absent = text.startswith("module ") and path.name not in modules
                if absent or (process and (path.name, number) not in lines):
                    self.points[path.name, number, "line", "never elaborated"] = 0

    def summary(self) -> dict[str, dict[str, int]]:
        hits = {kind: [n for point, n in self.points.items() if point[2] == kind] for kind in KINDS}
        return {
            kind: {"hit": sum(map(bool, each)), "reachable": len(each)}
            for kind, each in hits.items()
            if each
        }

    def holes(self, *kinds: str) -> list[str]:
        return [
            f"{file}:{line} {kind} {what.partition('@')[0]}"
            for (file, line, kind, what), hits in sorted(self.points.items())
            if kind in kinds and not hits
        ]

    def lcov(self, *kinds: str) -> str:
        """Branches and toggles are LCOV's branches."""
        files: dict[str, dict[int, list[tuple[str, int]]]] = {}
        for (file, line, kind, _), hits in sorted(self.points.items()):
            if kind in kinds:
                files.setdefault(file, {}).setdefault(line, []).append((kind, hits))
        return "".join(_record(file, lines) for file, lines in files.items())


def _record(file: str, lines: Mapping[int, list[tuple[str, int]]]) -> str:
    """genhtml insists that a line with branches is hit exactly when one of them is.

    So there a statement that never ran counts as one more branch, and stays a hole. Any other
    line counts as often as its rarest point.
    """
    counts, branches = {}, []
    for line, points in lines.items():
        if all(kind == "line" for kind, _ in points):
            counts[line] = min(hits for _, hits in points)
        else:
            taken = [hits for kind, hits in points if kind != "line" or not hits]
            counts[line] = max(taken)
            branches += [(line, number, hits) for number, hits in enumerate(taken)]
    rows = ["TN:", f"SF:{HANDWRITTEN / file}"]
    rows += [f"BRDA:{line},0,{number},{hits}" for line, number, hits in branches]
    rows += [f"BRF:{len(branches)}", f"BRH:{sum(hits > 0 for *_, hits in branches)}"]
    rows += [f"DA:{line},{hits}" for line, hits in counts.items()]
    rows += [f"LF:{len(counts)}", f"LH:{sum(map(bool, counts.values()))}", "end_of_record"]
    return "".join(f"{row}\n" for row in rows)
