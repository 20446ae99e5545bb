"""What each job found, and the regression's verdict as text, JSON, JUnit and a page."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field
from functools import cached_property
from html import escape
from typing import Any

from popcheck.scripts.regression.code_coverage import CodeCoverage
from popcheck.scripts.reports.junit import suite_xml
from popcheck.scripts.reports.page import coverage_table, html_table, page


@dataclass(frozen=True)
class JobResult:
    name: str
    passed: bool
    seconds: float = 0.0
    frames: int = 0
    cause: str | None = None  # the check, and the kind of unit that failed it
    failure: str | None = None
    replay: str | None = None
    replay_frames: int | None = None  # if the data was cut down
    resumed: bool = False  # kept from an earlier run
    coverage: dict[str, dict[str, int]] = field(default_factory=dict)
    code_coverage: dict[str, int] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Regression:
    jobs: list[JobResult]
    seconds: float

    @property
    def passed(self) -> bool:
        return bool(self.jobs) and all(job.passed for job in self.jobs)

    def __bool__(self) -> bool:
        return self.passed

    @cached_property
    def code(self) -> CodeCoverage:
        """Of the jobs that passed: what a failed one ran was not shown to be right."""
        return CodeCoverage(job.code_coverage for job in self.jobs if job.passed)

    @property
    def coverage(self) -> dict[str, dict[str, int]]:
        sums: dict[str, Counter[str]] = {}
        for job in self.jobs:
            for group, bins in job.coverage.items() if job.passed else ():
                sums.setdefault(group, Counter()).update(bins)
        return self.code.summary() | {group: dict(bins) for group, bins in sums.items()}

    @property
    def causes(self) -> dict[str, list[JobResult]]:
        """The commonest first, and in each the job with the fewest frames first."""
        groups: dict[str, list[JobResult]] = {}
        for job in sorted(self.jobs, key=lambda job: job.replay_frames or 2**62):
            if not job.passed:
                groups.setdefault(str(job.cause), []).append(job)
        return dict(sorted(groups.items(), key=lambda group: -len(group[1])))

    @property
    def verdict(self) -> str:
        good, kept = sum(job.passed for job in self.jobs), sum(job.resumed for job in self.jobs)
        text = f"{'PASSED' if self else 'FAILED'}: {good} of {len(self.jobs)} jobs passed"
        return f"{text} in {self.seconds:.0f} s" + (
            f", {kept} kept from an earlier run" if kept else ""
        )

    def __str__(self) -> str:
        lines = []
        for cause, (first, *others) in self.causes.items():
            more = f" and {len(others)} more" if others else ""
            lines += [f"{cause}: {first.name}{more}", f"  {first.failure}"]
            if first.replay:
                lines.append(f"  replay: {first.replay}")
        lines += [f"{k}: {v['hit']:,} of {v['reachable']:,}" for k, v in self.coverage.items()]
        return "\n".join([*lines, self.verdict])

    def files(self) -> dict[str, str]:
        """The verdict comes last, so that it never stands without the rest."""
        stored: dict[str, Any] = {
            "passed": self.passed,
            "seconds": self.seconds,
            "causes": {cause: [job.name for job in jobs] for cause, jobs in self.causes.items()},
            "coverage": self.coverage,
            "holes": self.code.holes("line", "branch", "toggle"),
            "jobs": [
                {key: value for key, value in asdict(job).items() if key != "code_coverage"}
                for job in self.jobs
            ],
        }
        cases = [
            (job.name, job.seconds, None if job.passed else f"{job.failure}\n{job.replay or ''}")
            for job in self.jobs
        ]
        lcov = {
            "coverage.info": self.code.lcov("line", "branch"),
            "toggles.info": self.code.lcov("toggle"),
        }
        return {name: text for name, text in lcov.items() if text} | {
            "junit.xml": suite_xml("regression", cases),
            "report.html": self._page(),
            "report.json": json.dumps(stored, indent=2) + "\n",
        }

    def _page(self) -> str:
        sections = []
        for cause, jobs in self.causes.items():
            rows = [[job.name, job.failure, job.replay_frames, job.replay] for job in jobs]
            table = html_table([["job", "failure", "frames", "replay"], *rows])
            sections.append(f"<h2>{escape(cause)}</h2>{table}")
        sections.append(coverage_table(self.coverage))
        if holes := self.code.holes("line", "branch"):
            sections.append("<h2>Never run</h2>" + html_table([[h] for h in holes], header=False))
        rows = [[j.name, j.frames, f"{j.seconds:.1f}", j.cause or "passed"] for j in self.jobs]
        sections.append("<h2>Jobs</h2>" + html_table([["job", "frames", "s", "result"], *rows]))
        return page(self.verdict, self.passed, sections)
