"""For a CI server's test report: a case for each row, and one for the run's other checks.

A case fails just when it makes the command fail. Otherwise, what could not be told is skipped.
"""

from collections.abc import Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from shapebench.files import printable
from shapebench.findings.finding import FindingRecord
from shapebench.findings.gate import CouldNotTell
from shapebench.results.closing import conclusion
from shapebench.results.document import USABLE, Result, Row
from shapebench.results.suite import parts_of
from shapebench.results.wording import figure, outputs


def junit(results: Sequence[Result]) -> str:
    root = Element("testsuites", name="shapebench")
    for result in (part for whole in results for part in parts_of(whole)):
        name = ", ".join(model.id for model in result.models if model.role == "subject")
        name = name or result.rows[0].model
        suite = SubElement(root, "testsuite", name=name, timestamp=result.created)
        left = list(result.findings)
        for row in result.rows:
            _row_case(suite, row, [each for each in left if each.subject == row.id])
            left = [each for each in left if each.subject != row.id]
        failures = _failures(left) + ["interrupted"] * (not result.complete)
        doubts = _doubts(result.findings) or [conclusion(result)]
        undecided = result.outcome == "could_not_tell" or _doubts(left)
        _case(suite, name, "the run as a whole", failures, doubts if undecided else [])
        _count(suite)
    _count(root)
    del root.attrib["skipped"]  # The schema of Jenkins' xUnit plugin allows it only on a suite.
    for element in root.iter():  # Before they are written, which would hide some as entities.
        element.attrib = {key: printable(value) for key, value in element.items()}
        element.text = element.text and printable(element.text, keep="\n")
    ElementTree.indent(root)
    text = ElementTree.tostring(root, encoding="unicode")
    return '<?xml version="1.0" encoding="utf-8"?>\n' + text + "\n"


def _failures(found: Sequence[FindingRecord]) -> list[str]:
    return [each.text for each in found if each.level == "failure"]


def _doubts(found: Sequence[FindingRecord]) -> list[str]:
    return [each.text for each in found if each.kind == CouldNotTell.kind()]


def _case(
    suite: Element, group: str, name: str, failures: Sequence[str], skips: Sequence[str]
) -> Element:
    case = SubElement(suite, "testcase", classname=group, name=name)
    if failures:
        SubElement(case, "failure", message=failures[0]).text = "\n".join(failures)
    elif skips:
        SubElement(case, "skipped", message=" ".join(skips))
    return case


def _row_case(suite: Element, row: Row, found: Sequence[FindingRecord]) -> None:
    unusable = [f"{row.status}: {row.problem}"] * (row.status not in USABLE)
    case = _case(suite, row.model, row.id, _failures(found), unusable or _doubts(found))
    if row.latency_ms and row.memory_mb:
        case.set("time", f"{row.latency_ms.median / 1e3:.9f}")
        figures = f"{figure(row.latency_ms.median)} ms, {row.memory_mb.peak:.0f} MB"
        whose = f", with {row.kernels_by}'s kernels" if row.kernels_by else ""
        SubElement(case, "system-out").text = f"{figures}, {outputs(row)}{whose}"


def _count(element: Element) -> None:
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for attribute, tag in tags.items():
        element.set(attribute, str(len(list(element.iter(tag)))))
