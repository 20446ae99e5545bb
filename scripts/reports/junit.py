"""JUnit XML, for CI."""

import platform
import re
import time
from collections.abc import Iterable
from xml.etree import ElementTree

from popcheck.scripts.reports.report import Report

Case = tuple[str, float, str | None]  # name, seconds, why it failed


def _legal(text: str) -> str:
    """XML has no way to write most control characters."""
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "?", text)


def suite_xml(name: str, cases: Iterable[Case]) -> str:
    """With all that Ant's schema requires, which is more than Jenkins's does."""
    root, name, cases = ElementTree.Element("testsuites"), _legal(name).strip() or "?", list(cases)
    totals = {
        "name": name,
        "package": "popcheck",
        "id": "0",
        "hostname": platform.node() or "localhost",
        "timestamp": time.strftime("%Y-%m-%dT%H:%M:%S"),
        "tests": str(len(cases)),
        "failures": str(sum(failure is not None for _, _, failure in cases)),
        "errors": "0",
        "skipped": "0",
        "time": f"{sum(seconds for _, seconds, _ in cases):.3f}",
    }
    suite = ElementTree.SubElement(root, "testsuite", totals)
    ElementTree.SubElement(suite, "properties")
    for case, seconds, failure in cases:
        names = {"classname": name, "name": _legal(case), "time": f"{seconds:.3f}"}
        element = ElementTree.SubElement(suite, "testcase", names)
        if failure is not None:
            ElementTree.SubElement(element, "failure", type="failure", message=_legal(failure))
    ElementTree.SubElement(suite, "system-out")
    ElementTree.SubElement(suite, "system-err")
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode", xml_declaration=True) + "\n"


def junit_xml(report: Report) -> str:
    """A case for each run, and one for the verdict, which also covers what no run does."""
    verdict = None if report.passed else str(report.first_failure or "outputs are missing")
    runs = [
        (f"{n} {run['name']}", run["seconds"], run["failure"]) for n, run in enumerate(report.runs)
    ]
    return suite_xml(report.model, [("verdict", 0.0, verdict), *runs])
