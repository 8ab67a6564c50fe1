"""The gate between two saved results."""

from collections.abc import Callable, Iterator

from shapebench.analysis.analysis import Analysis
from shapebench.analysis.evidence import (
    could_not_tell,
    nothing_usable,
    unmeasured,
    unsettled_latency,
    unverified,
)
from shapebench.analysis.failures import mismatches
from shapebench.analysis.gate import change, regressions, row_changes
from shapebench.analysis.limits import check_limits
from shapebench.analysis.noise import sensitivity
from shapebench.analysis.ratios import apply_holm, unpaired
from shapebench.config.gate import GateConfig
from shapebench.errors import Error, listing
from shapebench.findings.finding import Caveat, Finding
from shapebench.findings.gate import (
    DriftAllowed,
    HardwareChanged,
    IncompleteRun,
    SettingChanged,
    VersionChanged,
)
from shapebench.results.document import USABLE, Aspect, Result, Row, times_first_sights
from shapebench.results.suite import parts_of

Key = Callable[[Row], object]

# From strict to loose: the precision may have changed, and a new export may have a new name.
MATCHES: tuple[Key, ...] = (
    lambda row: (row.id, row.host),
    lambda row: row.id,
    lambda row: (row.model, row.name, row.workload),
    lambda row: (row.name, row.workload),
)
NO_ROW_IN_COMMON = "no row is in both results", "Run both with the same backends and shapes."
UNLIKE_MIXES = (
    "one result's times include first sights, as shapebench 0.1.0 took them",
    "Measure that model again.",
)


def across_runs(before: Result, after: Result, drift: float, gate: GateConfig) -> Analysis:
    if any(each.capacity_within_ms for result in (before, after) for each in result.workloads):
        remedy = "Gate at one rate: add --baseline to the `run` command that it prints."
        raise Error("`compare` takes no result of `capacity`, whose rows differ in load", remedy)
    pairs, vanished, added = _match(before, after)
    unlike = {
        new.id
        for new, old in pairs
        if new.launches and old.launches and times_first_sights(new) != times_first_sights(old)
    }
    timed = [
        unpaired(new, old, drift)
        for new, old in pairs
        if new.launches and old.launches and new.id not in unlike
        if not (new.overloaded or old.overloaded)
    ]
    comparisons = apply_holm(timed, threshold=gate.threshold)
    timings = {(t.row.id, t.row.host): found for t, found in zip(timed, comparisons, strict=True)}
    changes = [
        each
        for new, old in pairs
        for each in row_changes(
            new, old, timings.get((new.id, new.host)), gate, new.id not in unlike
        )
    ]
    for row in vanished:
        was_usable = row.status in USABLE
        changes.append(change(row.id, "status", row.status, None, "vanished", was_usable, gate))
    for row in added:
        aspect: Aspect = "outputs" if row.status == "mismatch" else "status"
        text = f"a new row: {row.status}"
        changes.append(change(row.id, aspect, None, row.status, text, aspect == "outputs", gate))
    rows, required = _own_rows(after), "latency" in gate.typed
    findings: list[Finding] = [
        *regressions(changes),
        *mismatches(rows, changes),
        *_limits(after, gate),
        *_unusable(rows, gate),
        *([] if pairs else [could_not_tell(None, "any", *NO_ROW_IN_COMMON, True, gate)]),
        *unverified(rows, gate, every_row=True),
        *unsettled_latency(changes, comparisons, gate, drift, [r for r in rows if r.overloaded]),
        *unmeasured(rows if pairs else [], {new.id: old for new, old in pairs}, gate),
        *(
            could_not_tell(key, "latency", *UNLIKE_MIXES, required, gate)
            for key in sorted(unlike)
            if gate.covers("latency")
        ),
        *sensitivity(comparisons),
        DriftAllowed(drift),
        *_differences(before, after, pairs),
    ]
    return Analysis(comparisons, changes=changes, findings=findings)


def _limits(result: Result, gate: GateConfig) -> list[Finding]:
    """Each model of a suite is held to them as its own run would be."""
    found = [each for part in parts_of(result) for each in check_limits(_own_rows(part), gate)]
    return [each for each in found if each.level != "note"] or found


def _unusable(rows: list[Row], gate: GateConfig) -> Iterator[Finding]:
    answered = {(row.model, row.workload) for row in rows if row.status in (*USABLE, "mismatch")}
    for place in dict.fromkeys((row.model, row.workload) for row in rows):
        if place not in answered:
            subject = "/".join(filter(None, place))
            yield nothing_usable(subject, "no row is usable", not answered, gate)


def _own_rows(result: Result) -> list[Row]:
    baselines = {model.id for model in result.models if model.role == "baseline"}
    return [row for row in result.rows if row.model not in baselines]


def _match(before: Result, after: Result) -> tuple[list[tuple[Row, Row]], list[Row], list[Row]]:
    """New rows with their old ones; then the old and the new rows that are left over."""
    olds, news, pairs = _own_rows(before), _own_rows(after), []
    one_model_each = all(len({row.model for row in rows}) == 1 for rows in (olds, news))
    for key in MATCHES if one_model_each else MATCHES[:-1]:
        for ours in list(news):
            found = [place for place, theirs in enumerate(olds) if key(theirs) == key(ours)]
            if len(found) == 1 and sum(key(other) == key(ours) for other in news) == 1:
                pairs.append((ours, olds.pop(found[0])))
                news.remove(ours)
    return pairs, olds, news


def _differences(before: Result, after: Result, pairs: list[tuple[Row, Row]]) -> Iterator[Caveat]:
    """What else changed, and may explain a change that would be blamed on the model."""

    def hardware(result: Result) -> str:
        return listing(sorted({f"{host.cpu} ({host.cores} cores)" for host in result.hosts}))

    def instructions(result: Result) -> set[tuple[str, ...]]:
        return {tuple(host.instruction_sets) for host in result.hosts}

    if hardware(before) != hardware(after) or instructions(before) != instructions(after):
        yield HardwareChanged(hardware(before), hardware(after))
    for name in ("threads", "concurrency"):
        swept = all(getattr(w, name) for result in (before, after) for w in result.workloads)
        was, now = getattr(before.settings, name), getattr(after.settings, name)
        if was != now and not swept:  # Rows of a sweep are matched by their own count.
            yield SettingChanged(name, was, now)
    for ours, theirs in pairs:
        gpus = theirs.facts.get("gpu"), ours.facts.get("gpu")
        for was, now in dict.fromkeys(
            [(theirs.version, ours.version), (theirs.device, ours.device), gpus]
        ):
            if was and now and was != now:
                yield VersionChanged(ours.backend, was, now)
    for name, was in before.hosts[0].packages.items():
        if (now := after.hosts[0].packages.get(name, was)) != was:
            yield VersionChanged(name, was, now)
    for word, result in (("old", before), ("new", after)):
        if not result.complete:
            yield IncompleteRun(word)
