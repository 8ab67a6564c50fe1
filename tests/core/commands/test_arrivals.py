import functools
import shlex
from dataclasses import replace

import pytest

import shapebench
import tiny
from shapebench.config import timing
from shapebench.config.arrivals import Arrivals
from shapebench.results.formats.csv import comma_separated
from shapebench.results.formats.html.page import html
from shapebench.search.capacity import confirmation

pytestmark = pytest.mark.usefixtures("plugins")

MEAN_OF_BATCH = """g (float[batch, 8] x) => (float[batch, 8] y) {
    axes = Constant <value_ints = [0]> ()
    mean = ReduceMean(x, axes)
    y = Add(x, mean)
}"""
UNMASKED = "g (float[batch, seq] x) => (float[batch, seq] y) { y = Softmax(x) }"
NO_BATCH = "g (float[1, 8] x) => (float[1, 8] y) { y = Tanh(x) }"


def kinds(result):
    return {each.kind for each in result.findings}


def test_latency_counts_from_when_a_request_was_due(layer):
    """A closed loop would show the stall in one call of some hundreds."""
    backend, limit = "steady:call_ms=1,stall_s=0.3", "p95=50ms"
    result = tiny.run(layer, backend, dim="seq=4", dynamic=False, rate="250/s", max_latency=limit)
    (row,) = result.rows
    assert row.id.endswith("seq=4 rate=250") and row.metric == "paced_mean"
    assert row.latency_ms.p95 > 100 and row.queue.wait_ms > 10 * 1 and not row.overloaded
    assert row.queue.intervals_ms["p95"].low < row.latency_ms.p95
    assert "over_latency_limit" in kinds(result)
    assert shapebench.Result.model_validate_json(result.to_json()) == result


def test_an_overload_ends_early_and_fails_a_limit(layer):
    backends = "steady:call_ms=20", "steady:call_ms=0.5"
    result = tiny.run(layer, *backends, dim="seq=4", rate=200, launches=2, max_latency="p99=60s")
    slow, quick = result.rows
    assert slow.overloaded and len(slow.launches) == 1 and slow.queue.requests < 100
    assert slow.queue.load > 3 and not slow.queue.intervals_ms
    assert quick.queue.requests >= 300 and "p99" in quick.queue.intervals_ms
    assert [each.subject for each in result.findings if each.level == "failure"] == [slow.id]
    assert result.recommendations[0].use == [quick.id] and not result.comparisons


def test_few_samples_and_a_late_generator_are_said(layer):
    """No interpreter starts calls of a few microseconds on time."""
    few = tiny.run(layer, dim="seq=4", rate=20)
    assert "few_in_tail" in kinds(few) and not few.failures
    fast = tiny.run(layer, dim="seq=1", rate=1e6)
    assert {"generator_behind", "overload"} <= kinds(fast) and not fast.failures


def test_a_mix_is_padded_and_joined_on_two_instances(layer):
    backends = "steady:call_ms=30", "steady:takes_batches=false", "steady:mixes_up=true"
    result = tiny.run(
        layer,
        *backends,
        "faulty:without=DYNAMIC_SHAPES",
        dim="seq=2..9",
        rate=150,
        max_batch=40,
        batch_wait="2ms",
        threads=2,
        concurrency=2,
    )
    joined, single, wrong, static = result.rows
    assert joined.queue.padded and joined.queue.mean_batch > 1.5 and not joined.overloaded
    assert (single.status, static.status, wrong.status) == ("unsupported",) * 2 + ("mismatch",)
    assert "cannot take joined batches" in single.problem
    assert [each.subject for each in result.findings if each.level == "failure"] == [wrong.id]


def test_what_padding_changes_is_joined_only_at_one_shape(tmp_path):
    model = tiny.save(tmp_path / "m.onnx", UNMASKED)
    result = tiny.run(model, dim="seq=2..3", rate=100, max_batch=2)
    assert "not_padded" in kinds(result) and not result.rows[0].queue.padded


@pytest.mark.parametrize(
    ("text", "said"), [(MEAN_OF_BATCH, "affect each other"), (NO_BATCH, "no open batch")]
)
def test_a_model_that_cannot_be_batched_is_refused(tmp_path, text, said):
    with pytest.raises(shapebench.Error, match=said):
        tiny.run(tiny.save(tmp_path / "m.onnx", text), rate=10, max_batch=4)


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        (("0", 1, 0), "cannot be measured"),
        (("nan", 1, 0), "cannot read --rate"),
        (("1,000", 1, 0), "cannot read --rate"),
        ((None, 4, 0), "Add --rate"),
        ((5, 1, "3ms"), "Add --max-batch"),
        ((5, 10**6, 0), "too large"),
    ],
)
def test_bad_arrivals_are_refused(typed, said):
    with pytest.raises(shapebench.Error, match=said):
        Arrivals.parse(*typed)


def test_a_limit_on_a_tail_gets_the_requests_that_it_needs():
    gate = timing.GateConfig.parse({"max_latency": "p99=1s,p95=1s"})
    assert timing.TimingConfig().under(Arrivals.parse("60/min", 1, 0), gate).arrivals.fewest == 300


@pytest.fixture
def capacity(monkeypatch):
    for name, seconds in {"PILOT_S": 0.3, "SHORTEST_S": 0.6, "LONGEST_S": 0.6}.items():
        monkeypatch.setattr(confirmation, name, seconds)
    return functools.partial(shapebench.capacity, original=False, threads=1, max_batch=8)


def test_capacity_finds_that_batches_pay_and_prints_the_run(layer, capacity):
    backend = "steady:call_ms=20,item_ms=0.1"
    result = capacity(layer, dim="seq=4", backend=backend, max_latency="p95=300ms", time=1)
    (row,) = result.rows
    found = row.capacity
    assert (found.batch, found.instances, found.threads, row.build) == (8, 1, 1, "dynamic")
    assert 50 < found.requests_per_s == row.queue.rate < 400 and row.latency_ms.p95 <= 300
    assert result.recommendations[0].use == [row.id] and not result.failures
    assert "Latency against rate" in html([result]) and "capacity_batch" in comma_separated(
        [result]
    )

    again = tiny.cli(*shlex.split(found.command)[1:], "--launches", 1, "--quick")
    assert f"rate={found.requests_per_s:g} max-batch=8" in again.stdout
    assert again.stdout.count("steady[1]") == 1


def test_a_limit_out_of_reach_is_said_before_any_arrivals(layer, capacity):
    steps = []
    backends = ["steady:call_ms=20", "steady:call_ms=40,takes_batches=false"]
    result = capacity(
        layer, dim="seq=2..5", backend=backends, max_latency="p99=5ms", progress=steps.append
    )
    (failure,) = (each for each in result.findings if each.level == "failure")
    assert failure.kind == "limit_out_of_reach" and failure.data["best_ms"] >= 20
    assert "call_ms=20" in failure.text and not any(step.startswith("Trying") for step in steps)
    assert [(row.status, row.capacity) for row in result.rows] == [("ok", None)] * 2


def test_an_interrupted_search_keeps_what_it_confirmed(tmp_path, capacity):
    def interrupt(step):
        if step.startswith("Trying steady:call_ms=9"):
            raise KeyboardInterrupt

    model = tiny.save(tmp_path / "m.onnx", MEAN_OF_BATCH)
    backends = ["steady:call_ms=2", "steady:call_ms=9"]
    with pytest.raises(shapebench.Interrupted) as raised:
        capacity(model, backend=backends, max_latency="200ms", time=1, progress=interrupt)
    first, second = (result := raised.value.result).rows
    assert first.capacity.batch == 1 and second.capacity is None and not result.complete
    assert "not_batched" in kinds(result)


def test_a_backend_that_a_slow_spell_held_back_is_not_ruled_out(layer, capacity, monkeypatch):
    """The first trial meets calls three times as slow, and there is no time for a third."""
    real, tries = confirmation.Confirmer._try, []

    def slowed(self, candidate, simulation, rate, seconds, *rest):
        trial = real(self, candidate, simulation, rate, seconds, *rest)
        tries.extend([rate] * bool(seconds))
        if len(tries) != 1:
            return trial
        return replace(trial, holds=False, simulation=replace(simulation, calls=[(1.0, 3.0)]))

    monkeypatch.setattr(confirmation.Confirmer, "_try", slowed)
    keywords = {"backend": "steady:call_ms=60", "max_batch": 1, "time": 1}
    result = capacity(layer, dim="seq=4", max_latency="mean=4s", **keywords)
    (note,) = (each for each in result.findings if each.kind == "rate_may_be_higher")
    assert tries[0] > tries[-1] == result.rows[0].capacity.requests_per_s < note.data["predicted"]


def test_a_trial_that_is_sure_to_miss_ends(layer, capacity, monkeypatch):
    """Calls of 20 ms queue at 40 a second, so far more than 1% take over 30 ms."""
    monkeypatch.setattr(confirmation.Simulation, "highest_rate", lambda *_: 40)
    monkeypatch.setattr(confirmation, "MOST_TRIES", 1)
    keywords = {"backend": "steady:call_ms=20", "max_batch": 1}
    (row,) = capacity(layer, dim="seq=4", max_latency="p99=30ms", **keywords).rows
    assert row.capacity is None and len(row.launches) == 1 and row.queue.requests < 100


@pytest.mark.parametrize(("costs", "builds"), [("call_ms=21", 2), ("takes_batches=false", 1)])
def test_batches_are_built_for_more_instances_only_if_they_pay(layer, capacity, costs, builds):
    steps = []
    keywords = {"backend": f"steady:{costs}", "threads": 2, "progress": steps.append}
    # No trial is made of such a limit, but a batch is timed only while it is within one.
    capacity(layer, dim="seq=4", max_latency="mean=1ms,p99=1s", **keywords)
    assert sum(step.startswith("Building") and "dynamic" in step for step in steps) == builds


def test_no_rate_is_a_failure_and_no_result_to_compare(layer, capacity):
    result = capacity(layer, dim="seq=2", backend="faulty:can_run=false", max_latency="p95=50ms")
    assert "nothing_confirmed" in kinds(result) and result.outcome == "failed"
    with pytest.raises(shapebench.Error, match="--baseline"):
        shapebench.compare(result, result)
