"""For a CI server's test report: a case for each row, and one for the run's other checks."""

from collections.abc import Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from shapebench.files import printable
from shapebench.results.document import USABLE, Result, Row
from shapebench.results.suite import parts_of
from shapebench.results.wording import figure, outputs


def junit(results: Sequence[Result]) -> str:
    root = Element("testsuites", name="shapebench")
    for result in (part for whole in results for part in parts_of(whole)):
        name = ", ".join(model.id for model in result.models if model.role == "subject")
        name = name or result.rows[0].model
        suite = SubElement(root, "testsuite", name=name, timestamp=result.created)
        left = [each for each in result.findings if each.level == "failure"]
        for row in result.rows:
            _row_case(suite, row, [each.text for each in left if each.subject == row.id])
            left = [each for each in left if each.subject != row.id]
        others = [each.text for each in left]
        _case(suite, name, "the run as a whole", others + ["interrupted"] * (not result.complete))
        _count(suite)
    _count(root)
    del root.attrib["skipped"]  # The schema of Jenkins' xUnit plugin allows it only on a suite.
    for element in root.iter():  # Before they are written, which would hide some as entities.
        element.attrib = {key: printable(value) for key, value in element.items()}
        element.text = element.text and printable(element.text, keep="\n")
    ElementTree.indent(root)
    text = ElementTree.tostring(root, encoding="unicode")
    return '<?xml version="1.0" encoding="utf-8"?>\n' + text + "\n"


def _case(suite: Element, group: str, name: str, failures: Sequence[str]) -> Element:
    case = SubElement(suite, "testcase", classname=group, name=name)
    if failures:
        SubElement(case, "failure", message=failures[0]).text = "\n".join(failures)
    return case


def _row_case(suite: Element, row: Row, failures: Sequence[str]) -> None:
    """It fails just when it makes the command fail."""
    case = _case(suite, row.model, row.id, failures)
    if not failures and row.status not in USABLE:
        SubElement(case, "skipped", message=f"{row.status}: {row.problem}")
    if row.latency_ms and row.memory_mb:
        case.set("time", f"{row.latency_ms.median / 1e3:.9f}")
        figures = f"{figure(row.latency_ms.median)} ms, {row.memory_mb.peak:.0f} MB"
        SubElement(case, "system-out").text = f"{figures}, {outputs(row)}"


def _count(element: Element) -> None:
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for attribute, tag in tags.items():
        element.set(attribute, str(len(list(element.iter(tag)))))
