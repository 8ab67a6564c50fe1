import pytest

import shapebench
from documents import result, row, unmeasured
from shapebench.results.document import Memory, Sights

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


def told(old, new, **options):
    """The outcome, and the exit code."""
    found = shapebench.compare(old, new, **options)
    said = " ".join(found.failures + found.warnings)
    assert ("could not tell" in said) or found.outcome != "could_not_tell"
    assert ("could not tell" not in said) or found.outcome != "passed"
    return found.outcome, int(bool(found.failures))


ONE_LAUNCH = result(row("a static", 10, launches=1))
UNVERIFIED = result(row("a static", 10, status="unverified"))
BUILT = result(unmeasured("a static", "built"))
PARTLY_BUILT = result(row("a static", 10), unmeasured("b static", "built"))
PARTLY_ABSENT = result(row("a static", 10), unmeasured("b static", "unavailable"))
ABSENT = result(unmeasured("a static", "unavailable"))
WRONG = result(row("a static", 10, status="mismatch"))
FEW_CALLS = result(row("a static", 10, calls=1))
SOME_FEW_CALLS = result(row("a static", 10), row("b static", 500, calls=1))


@pytest.mark.parametrize(
    ("both", "options", "outcome", "code"),
    [
        (OLD, {}, "passed", 0),
        (OLD, {"drift": 25}, "could_not_tell", 0),
        (OLD, {"drift": 25, "threshold": 30}, "passed", 0),
        (OLD, {"drift": 25, "fail_on": "latency"}, "could_not_tell", 0),
        (OLD, {"drift": 25, "fail_on": "inconclusive"}, "could_not_tell", 1),
        (ONE_LAUNCH, {}, "could_not_tell", 0),
        (ONE_LAUNCH, {"fail_on": "latency"}, "could_not_tell", 1),
        (ONE_LAUNCH, {"fail_on": "memory,outputs"}, "passed", 0),
        (ONE_LAUNCH, {"max_latency": "1ms"}, "failed", 1),
        (UNVERIFIED, {}, "could_not_tell", 0),
        (UNVERIFIED, {"fail_on": "outputs"}, "could_not_tell", 1),
        (UNVERIFIED, {"fail_on": "outputs,inconclusive"}, "could_not_tell", 1),
        (UNVERIFIED, {"fail_on": "latency,inconclusive"}, "passed", 0),
        (BUILT, {}, "could_not_tell", 0),
        (BUILT, {"fail_on": "size"}, "passed", 0),
        (BUILT, {"fail_on": "memory"}, "could_not_tell", 0),
        (BUILT, {"fail_on": "latency"}, "could_not_tell", 1),
        (BUILT, {"fail_on": "size", "max_memory": "1GB"}, "could_not_tell", 1),
        (PARTLY_BUILT, {"fail_on": "latency"}, "could_not_tell", 0),
        (PARTLY_BUILT, {"fail_on": "size", "max_latency": "1s"}, "could_not_tell", 0),
        (PARTLY_ABSENT, {"max_latency": "1s"}, "passed", 0),
        (ABSENT, {}, "could_not_tell", 1),
        (WRONG, {}, "failed", 1),
        (WRONG, {"fail_on": "size"}, "failed", 1),
        (FEW_CALLS, {"max_latency": "1s"}, "passed", 0),
        (FEW_CALLS, {"max_latency": "p95=1s"}, "could_not_tell", 1),
        (FEW_CALLS, {"max_latency": "p99=1us"}, "could_not_tell", 1),
        (SOME_FEW_CALLS, {"max_latency": "p99=50ms"}, "could_not_tell", 0),
    ],
)
def test_a_result_against_itself_passes_only_on_evidence(both, options, outcome, code):
    assert told(both, both, **{"drift": 0} | options) == (outcome, code)


@pytest.mark.parametrize(
    ("ms", "noise", "threshold", "outcome"),
    [
        (10.18, 0.0005, "1%", "failed"),
        (10.05, 0.0005, "1%", "passed"),
        (10.18, 0.0005, "5%", "passed"),
        (10.0, 0.02, "1%", "could_not_tell"),  # Its verdict is `same`.
        (10.45, 0.01, "5%", "could_not_tell"),  # Its verdict is `slower`.
    ],
)
def test_the_threshold_decides_and_not_the_verdict(ms, noise, threshold, outcome):
    old, new = (result(row("a static", each, noise=noise)) for each in (10, ms))
    assert told(old, new, drift=0, threshold=threshold)[0] == outcome


@pytest.mark.parametrize("keyword", ["threshold", "drift"])
def test_a_bare_share_keeps_its_meaning_with_a_warning(keyword):
    bare, spelt = (shapebench.compare(OLD, with_a(10.3), **{keyword: v}) for v in (0.05, "0.05%"))
    assert (bare.changes, bare.drift) == (spelt.changes, spelt.drift)
    (warning,) = set(bare.warnings) - set(spelt.warnings)
    assert warning == f'{keyword}=0.05 is read as 0.05%. Write "0.05%" or "5%".'


def test_a_mix_timed_with_its_first_sights_is_not_set_against_a_settled_one():
    def mixed(ms, settled):
        first_pass = row("a dynamic", 50).launches[0].blocks if settled else []
        sights = Sights(first_ms=50, later_ms=ms, first_pass=first_pass)
        return result(row("a dynamic", ms, sights=sights))

    assert told(mixed(30, True), mixed(20, True), drift=0) == ("passed", 0)
    found = shapebench.compare(mixed(30, False), mixed(20, True), drift=0)
    assert (found.outcome, found.comparisons, found.failures) == ("could_not_tell", [], [])
    assert "first sights" in found.warnings[0]
