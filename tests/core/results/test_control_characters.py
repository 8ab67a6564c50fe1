import json
import unicodedata
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest

from documents import result, row
from shapebench.backend import TensorSpec
from shapebench.deploy.bundle import Bundle
from shapebench.deploy.model import Model
from shapebench.findings.finding import FindingRecord
from shapebench.inputs.signature import Signature
from shapebench.inputs.workload_log import read_log
from shapebench.results.formats.csv import comma_separated
from shapebench.results.formats.github_benchmark import github_benchmark
from shapebench.results.formats.html.page import html
from shapebench.results.formats.junit import junit
from shapebench.results.formats.markdown import markdown
from shapebench_cli.views import console
from shapebench_cli.views.result import show

BIDI = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
CONTROLS = {
    each
    for each in map(chr, range(0x3000))
    if unicodedata.category(each) in ("Cc", "Zl", "Zp") or unicodedata.bidirectional(each) in BIDI
} - {"\n"}
NAME = f"größe{''.join(sorted(CONTROLS))}end"


def document():
    named = {"model": NAME, "workload": NAME}
    wrong = row("b static", 5, status="mismatch", problem=NAME, **named)
    made = result(row("a static", 10, **named), wrong)
    made.failures, made.notes, made.warnings = [f"{wrong.id}: {NAME}"], [NAME], [NAME]
    made.findings = [FindingRecord("failure", "mismatch", made.failures[0], wrong.id)]
    return made


def as_shown(write, text):
    """The text that a reader of the format gets, once its escapes are undone."""
    if write is junit:
        elements = ElementTree.fromstring(text).iter()
        return "".join("".join([e.text or "", *e.attrib.values()]) for e in elements)
    if write is github_benchmark:
        return "".join(entry["name"] for entry in json.loads(text))
    return text.replace("\r\n", "\n")


@pytest.mark.parametrize("write", [comma_separated, markdown, html, junit, github_benchmark])
def test_no_report_holds_a_control_character(write):
    shown = as_shown(write, write([document()]))
    assert "größe" in shown
    assert not CONTROLS & set(shown)


def test_nor_does_the_terminal(capsys):
    show(document(), True)
    console.grid(["name"], [["two\nlines"]])
    shown = "".join(capsys.readouterr())
    assert "größe" in shown and "two?lines" in shown
    assert not CONTROLS & set(shown)


def test_a_written_workload_holds_none_and_still_names_its_input(tmp_path):
    specs = (TensorSpec(NAME, "float32", ("n",)),)
    session = SimpleNamespace(run=lambda feeds: [])
    model = Model(SimpleNamespace(inputs=specs, outputs=()), [session], Bundle())
    model.run({NAME: np.zeros(3, np.float32)})
    model.write_workload(path := tmp_path / "log.csv")
    assert not CONTROLS & set(path.read_text("utf-8"))
    assert read_log(path, Signature(specs)).tally.weights == {((3,),): 1}


def test_junit_counts_skipped_cases_on_suites_alone():
    made = result(row("a static", 10), row("b static", 5, status="unsupported"))
    root = ElementTree.fromstring(junit([made]))
    assert (root.get("skipped"), root[0].get("skipped")) == (None, "1")
