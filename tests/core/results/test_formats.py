import csv
import io
import json
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
from markdown_it import MarkdownIt

from documents import result, row
from shapebench import Error, Result
from shapebench.files import printable
from shapebench.findings.finding import FindingRecord
from shapebench.results.formats.csv import comma_separated
from shapebench.results.formats.github_benchmark import github_benchmark
from shapebench.results.formats.junit import junit
from shapebench.results.formats.markdown import JOINER, markdown

PUBLISHED = Path(__file__).parents[3] / "results"
HOSTILE = [
    "=cmd|' /C calc'!A0",
    "<img src=x onerror=alert(1)>",
    "[a](http://b.c) **b** `c` | ![d](e) \\",
    "@everyone #1 www.example.com &amp; $x$ ~~y~~",
    "- a\n# b\x00\x1b[31m;+1",
]


def named(name):
    wrong = row("b static", 5, model=name, workload=name, status="mismatch", problem=name)
    made = result(row("a static", 10, model=name, workload=name), wrong)
    made.failures = [f"{wrong.id}: {name}"]
    made.findings = [FindingRecord("failure", "mismatch", made.failures[0], wrong.id)]
    return made


@pytest.mark.parametrize("name", HOSTILE)
def test_names_stay_text_in_markdown(name):
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(markdown([named(name)]))
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} <= {"text", "strong_open", "strong_close"}
    assert sum(token.type == "heading_open" for token in tokens) == 1
    heading = next(n for n, token in enumerate(tokens) if token.type == "heading_open")
    title = "".join(child.content for child in tokens[heading + 1].children)
    assert title.replace(JOINER, "").startswith(" ".join(name.split("\x00")[0].split()))
    assert "@everyone" not in title


@pytest.mark.parametrize("name", HOSTILE)
def test_a_command_stays_code_in_markdown(name):
    (made := result(row("a static", 10))).recommendations[0].command = f"build ``` {name}"
    tokens = MarkdownIt().parse(markdown([made]))
    (code,) = (token.content for token in tokens if token.type == "code_block")
    assert code == f"build ``` {printable(name)}\n"


def test_markdown_has_the_verdict_first_and_the_details_folded():
    text = markdown([result(row("onnxruntime original", 20), row("a static", 10))])
    in_view, folded = text.split("<details>")
    assert in_view.index("**Use a static") < in_view.index("| backend")
    assert ("smallest slowdown" in in_view, "smallest slowdown" in folded) == (False, True)
    assert markdown([named("m")]).index("**Failed:**") < text.index("**Use")


@pytest.mark.parametrize("name", HOSTILE)
@pytest.mark.parametrize("delimiter", ",;")
def test_no_cell_is_a_formula(name, delimiter):
    lines = list(csv.reader(io.StringIO(comma_separated([named(name)])), delimiter=delimiter))
    assert len(lines) == 3
    assert not any(cell.startswith(("=", "+", "-", "@")) for line in lines for cell in line)


def test_csv_has_each_rows_figures():
    text = comma_separated([result(row("a static", 10, noise=0), row("b static", 5, noise=0))])
    last = list(csv.DictReader(io.StringIO(text)))[-1]
    assert (last["latency_ms_median"], last["ratio"], last["verdict"]) == ("5", "0.5", "faster")


@pytest.mark.parametrize("name", HOSTILE)
def test_junit_fails_the_rows_that_fail_the_command(name):
    root = ElementTree.fromstring(junit([named(name), named("other")]))
    assert (root.get("tests"), root.get("failures")) == ("6", "2")
    assert [len(case.findall("failure")) for case in root[0]] == [0, 1, 0]


@pytest.mark.parametrize("name", HOSTILE)
def test_github_benchmark_has_only_right_rows_and_no_markup(name):
    entries = json.loads(github_benchmark([named(name)]))
    assert [(entry["unit"], entry["value"]) for entry in entries] == [("ms", 10), ("MB", 100)]
    assert not set("<>[]`|") & set(entries[0]["name"])


def test_the_published_schema_is_current():
    published = json.loads((PUBLISHED / "schema.json").read_text())
    assert published == Result.model_json_schema(), "run `make schema`"
    jsonschema.validate(json.loads(named("m").to_json()), published)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_result_opens_whole(tmp_path, encoding):
    (tmp_path / "r.json").write_text(named("é").to_json(), encoding, newline="\r\n")
    assert Result.read(tmp_path / "r.json") == named("é")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a result"),
        ("[]", "not a result"),
        ('{"schema_version": 1, "rows": [', "cut off"),
        ('{"schema_version": 1}', "not a valid result"),
        ('{"schema_version": 99}', "newer shapebench"),
    ],
)
def test_other_files_are_refused(tmp_path, text, message):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(Error, match=message):
        Result.read(tmp_path / "r.json")
