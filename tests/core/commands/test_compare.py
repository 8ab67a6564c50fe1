import pytest

import shapebench
from documents import result, row
from shapebench.results.document import Memory

OLD = result(row("a static", 10), row("b static", 20))


def failing(new, **options):
    return [
        (c.subject.split("/")[1], c.aspect)
        for c in shapebench.compare(OLD, new, **options).changes
        if c.fails
    ]


def with_a(ms=10, **fields):
    return result(row("a static", ms, seed=1, **fields), row("b static", 20, seed=1))


def test_drift_passes_and_a_doubling_fails():
    assert failing(with_a(12)) == []
    assert failing(with_a(20)) == [("a", "latency")]
    assert failing(with_a(12), drift=0) == [("a", "latency")]
    assert failing(with_a(12), drift=0, threshold="30%") == []


def test_a_runner_can_refuse_to_pass_without_evidence():
    assert ("a", "inconclusive") in failing(with_a(12), fail_on="latency,inconclusive")


@pytest.mark.parametrize(
    ("fields", "aspect"),
    [
        ({"memory_mb": Memory(first=90, peak=120)}, "memory"),
        ({"artifact_mb": 11.0}, "size"),
        ({"status": "mismatch"}, "outputs"),
        ({"status": "unverified"}, "status"),
    ],
)
def test_each_aspect_fails_unless_it_is_left_out(fields, aspect):
    assert failing(with_a(**fields)) == [("a", aspect)]
    assert failing(with_a(**fields), fail_on="latency") == []


def test_a_row_that_vanished_fails():
    assert failing(result(row("a static", 10))) == [("b", "status")]


def test_rows_match_across_a_new_name_and_precision():
    new = result(*(row(n, 10, model="v2", precision="int8") for n in ("a static", "b static")))
    found = shapebench.compare(OLD, new)
    assert [c.text for c in found.changes if c.aspect == "precision"] == ["fp32 → int8"] * 2
    assert not found.failures


def test_results_with_nothing_in_common_never_pass():
    assert shapebench.compare(OLD, result(row("c static", 1)), fail_on="latency").failures


def test_other_hardware_and_versions_are_pointed_out():
    old, new = (result(row("a static", 10, version=v), cpu=f"CPU {v}") for v in "12")
    warnings = " ".join(shapebench.compare(old, new).warnings)
    assert "hardware differs" in warnings
    assert "a changed from 1 to 2" in warnings


@pytest.mark.parametrize(
    ("limit", "broken"),
    [({"max_latency": "15ms"}, 1), ({"max_latency": "p99=0.019s"}, 2), ({"max_memory": "1GB"}, 0)],
)
def test_limits(limit, broken):
    assert len(shapebench.compare(OLD, OLD, **limit).failures) == broken


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": "0.05"}, "share or a percentage"),
        ({"fail_on": "latancy"}, "Did you mean 'latency'"),
        ({"max_latency": "fast"}, "cannot read --max-latency"),
        ({"max_latency": "2,5ms"}, "decimals"),
    ],
)
def test_unclear_options_are_refused(options, message):
    with pytest.raises(shapebench.Error, match=message):
        shapebench.compare(OLD, OLD, **options)
