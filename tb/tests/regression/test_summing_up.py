"""Shrinking, merged coverage, kept results and the reports, without a simulator."""

import json
import re
from itertools import product
from xml.etree import ElementTree

import pytest

from popcheck.model.errors import InputError
from popcheck.model.io.files import OutFolder
from popcheck.scripts.regression.code_coverage import CodeCoverage, read_counts
from popcheck.scripts.regression.result_cache import ResultCache
from popcheck.scripts.regression.results import JobResult, Regression
from popcheck.scripts.regression.shrinking import fewest
from popcheck.scripts.reports.junit import suite_xml


@pytest.mark.parametrize("needed", [[0], [200], [199, 200], [3, 200], [3, 90, 200]])
def test_only_the_frames_that_matter_are_kept(needed):
    assert fewest(256, needed[-1], lambda frames: set(needed) <= set(frames)) == needed


def test_a_failure_that_never_returns_keeps_every_frame():
    assert fewest(9, 4, lambda frames: False) == list(range(9))


def counts(tmp_path, *points):
    def record(file, kind, what, hits):
        fields = {"f": f"src/3/{file}", "l": 9, "n": 2, "page": f"v_{kind}/x", "o": what}
        return "C '" + "".join(f"\x01{k}\x02{v}" for k, v in fields.items()) + f"' {hits}\n"

    (tmp_path / "coverage.dat").write_text("".join(record(*point) for point in points))
    return read_counts([tmp_path / "coverage.dat"])


def test_coverage_merges_over_runs_and_shows_holes(tmp_path):
    fifo = "popcheck_fifo.sv"
    first = counts(tmp_path, (fifo, "branch", "if", 4), (fifo, "branch", "else", 0))
    second = counts(tmp_path, (fifo, "branch", "else", 1), ("theirs.sv", "branch", "if", 0))
    assert CodeCoverage([first]).holes("branch") == [f"{fifo}:9 branch else"]
    assert "BRF:2\nBRH:1\nDA:9,4\n" in CodeCoverage([first]).lcov("branch")
    both = CodeCoverage([first, second])
    assert both.summary()["branch"] == {"hit": 2, "reachable": 2}
    assert any(hole.startswith("popcheck_skid.sv") for hole in both.holes("line"))


@pytest.mark.parametrize("hits", list(product((0, 3), repeat=3)))
def test_lcov_has_a_line_hit_exactly_when_a_branch_on_it_is_and_hides_no_hole(tmp_path, hits):
    """genhtml 2 refuses either half of that as inconsistent."""
    points = zip(("line", "branch", "branch"), ("block", "if", "else"), hits, strict=True)
    run = counts(tmp_path, *(("popcheck_fifo.sv", *point) for point in points))
    record = CodeCoverage([run]).lcov("line", "branch").partition("popcheck_fifo.sv")[2]
    record = record.partition("end_of_record")[0]
    taken = [int(n) for n in re.findall(r"^BRDA:9,0,\d+,(\d+)$", record, re.M)]
    assert ("\nDA:9,0\n" not in record) == any(taken)
    assert taken.count(0) == hits.count(0)


def test_junit_has_all_that_the_schemas_of_ant_and_jenkins_require():
    cases = [("a", 1.0, None), ("b", 0.5, "wrong"), ("c", 0.0, "")]
    (suite,) = ElementTree.fromstring(suite_xml(" ", cases))
    totals = {"tests": "3", "failures": "2", "errors": "0", "time": "1.500", "id": "0"}
    assert suite.attrib.items() >= totals.items()
    assert all(suite.get(name).strip() for name in ("name", "package", "hostname"))
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d", suite.get("timestamp"))
    order = ["properties", *["testcase"] * 3, "system-out", "system-err"]
    assert [child.tag for child in suite] == order
    assert all(failure.get("type") for failure in suite.iter("failure"))


def test_the_reports_agree_and_count_only_what_passed():
    bins = {"stalls": {"hit": 1, "reachable": 2}}
    jobs = [JobResult(name, True, coverage=bins) for name in "ab"]
    jobs += [
        JobResult(name, False, cause="hang", failure="<stuck>", replay_frames=n, coverage=bins)
        for name, n in (("c", 5), ("d", 1))
    ]
    files = Regression(jobs, 0).files()
    report = json.loads(files["report.json"])
    assert (report["passed"], report["causes"]) == (False, {"hang": ["d", "c"]})
    assert report["coverage"] == {"stalls": {"hit": 2, "reachable": 4}}
    assert ElementTree.fromstring(files["junit.xml"])[0].get("failures") == "2"
    assert "FAILED: 2 of 4" in files["report.html"] and "<stuck>" not in files["report.html"]
    assert not Regression([], 0)


def test_an_edited_result_is_refused(tmp_path):
    results = ResultCache(OutFolder(tmp_path))
    results.put("key", {"passed": False})
    (tmp_path / "done/key.json").write_text('{"passed": true}')
    with pytest.raises(InputError, match="was edited"):
        results.get("key")
