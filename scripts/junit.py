"""JUnit XML, for CI."""

import re
from collections.abc import Iterable
from xml.etree import ElementTree

from popcheck.scripts.report import Report

Case = tuple[str, float, str | None]  # name, seconds, why it failed


def _legal(text: str) -> str:
    """XML has no way to write most control characters."""
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "?", text)


def suite_xml(name: str, cases: Iterable[Case]) -> str:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=_legal(name))
    for case, seconds, failure in cases:
        names = {"classname": _legal(name), "name": _legal(case), "time": f"{seconds:.3f}"}
        element = ElementTree.SubElement(suite, "testcase", names)
        if failure:
            ElementTree.SubElement(element, "failure", message=_legal(failure))
    suite.set("tests", str(len(suite)))
    suite.set("failures", str(len(suite.findall("*/failure"))))
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode", xml_declaration=True) + "\n"


def junit_xml(report: Report) -> str:
    """A case for each run, and one for the verdict, which also covers what no run does."""
    verdict = None if report.passed else str(report.first_failure or "outputs are missing")
    runs = [
        (f"{n} {run['name']}", run["seconds"], run["failure"]) for n, run in enumerate(report.runs)
    ]
    return suite_xml(report.model, [("verdict", 0.0, verdict), *runs])
