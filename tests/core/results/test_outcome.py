"""Every format tells the three outcomes apart."""

import json
from xml.etree import ElementTree

import pytest

import shapebench
from documents import result, row
from shapebench.results.document import Result, finding_fields
from shapebench.results.formats.html.page import html
from shapebench.results.formats.junit import junit
from shapebench.results.formats.markdown import markdown
from shapebench.results.suite import as_job, merge, parts_of
from shapebench_cli.views.result import show


def gated(ms=10, launches=6, model="m", **options):
    old, new = (
        result(
            *(row(name, time, launches=launches, model=model) for name in ("a static", "b static"))
        )
        for time in (10, ms)
    )
    found = shapebench.compare(old, new, drift=0, **options)
    return new.model_copy(update={"changes": found.changes, **finding_fields(found.findings)})


def as_first_released(made):
    document = json.loads(made.to_json())
    for holder in (document, *document["jobs"]):
        holder["warnings"] = []
        del holder["outcome"], holder["findings"]
    return Result.model_validate(document)


def texts(made, capsys):
    show(made, verbose=True)
    return [" ".join(capsys.readouterr().out.split()), markdown([made]), html([made])]


@pytest.mark.parametrize("saved", [lambda made: made, as_first_released])
@pytest.mark.parametrize(
    ("options", "outcome", "words", "failed_and_skipped"),
    [
        ({}, "passed", "The gate passes.", (False, False)),
        ({"ms": 20}, "failed", "The gate fails.", (True, False)),
        ({"launches": 1}, "could_not_tell", "The gate could not tell.", (False, True)),
        (
            {"launches": 1, "fail_on": "inconclusive"},
            "could_not_tell",
            "could not tell",
            (True, True),
        ),
    ],
)
def test_the_outcome_is_in_every_format(capsys, saved, options, outcome, words, failed_and_skipped):
    made = saved(gated(**options))
    assert json.loads(made.to_json())["outcome"] == outcome
    for text in texts(made, capsys):
        assert words in text
        assert ("gate passes" in text) == (outcome == "passed")
        assert ("could not tell" in text) == (outcome == "could_not_tell")
    suite = ElementTree.fromstring(junit([made]))[0]
    assert (suite.get("failures") != "0", suite.get("skipped") != "0") == failed_and_skipped


def test_what_would_settle_several_rows_is_said_once(capsys):
    for text in texts(gated(launches=1), capsys):
        assert (text.count("and 1 more: could not tell"), text.count("Give --launches 6.")) == (
            1,
            1,
        )


@pytest.mark.parametrize("saved", [lambda made: made, as_first_released])
def test_a_suite_is_no_surer_than_its_least_sure_model(capsys, saved):
    parts = [as_job(gated(model="sure"), ""), as_job(gated(launches=1, model="unsure"), "")]
    whole = saved(merge(parts, complete=True))
    assert [part.outcome for part in parts_of(whole)] == ["passed", "could_not_tell"]
    for text in texts(whole, capsys):
        assert "The suite could not tell." in text
        assert "gate passes" not in text
    outcomes = [saved(merge(parts[:1], complete)).outcome for complete in (True, False)]
    assert outcomes == ["passed", "could_not_tell"]
