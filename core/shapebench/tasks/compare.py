"""`shapebench compare`: what changed between two runs."""

import os
from collections.abc import Callable, Iterator
from typing import Unpack

from shapebench.errors import listing
from shapebench.measure.gate import Gate, GateOptions, failure, percent
from shapebench.measure.noise import sensitivity
from shapebench.measure.ratios import across_runs, apply_holm
from shapebench.results.document import USABLE, Changes, Result, Row

DEFAULT_DRIFT = 25
"""In percent. docs/benchmarks.md shows it holding on a shared machine."""

Saved = Result | str | os.PathLike[str]
Key = Callable[[Row], object]

# From strict to loose: the precision may have changed, and a new export may have a new name.
MATCHES: tuple[Key, ...] = (
    lambda row: (row.id, row.host),
    lambda row: row.id,
    lambda row: (row.model, row.name, row.workload),
    lambda row: (row.name, row.workload),
)


def compare(
    old: Saved, new: Saved, *, drift: str | float = DEFAULT_DRIFT, **options: Unpack[GateOptions]
) -> Changes:
    """Match the rows of two results. `failures` is empty if the new one passes the gate."""
    gate, drift_margin = Gate.of(options), percent(drift, "--drift")
    before, after = (s if isinstance(s, Result) else Result.read(s) for s in (old, new))
    pairs, vanished, added = _match(before, after)
    timed = [
        across_runs(ours, theirs, drift_margin)
        for ours, theirs in pairs
        if ours.launches and theirs.launches
    ]
    comparisons = apply_holm(timed)
    timings = {id(claim.row): found for claim, found in zip(timed, comparisons, strict=True)}
    changes = [
        c for ours, theirs in pairs for c in gate.changes(ours, theirs, timings.get(id(ours)))
    ]
    for row in vanished:
        changes.append(
            gate.change(row.id, "status", row.status, None, "vanished", row.status in USABLE)
        )
    for row in added:
        wrong = row.status == "mismatch"
        text = f"a new row: {row.status}"
        changes.append(
            gate.change(row.id, "outputs" if wrong else "status", None, row.status, text, wrong)
        )
    failures = [failure(change) for change in changes if change.fails]
    failures += [
        f"{row.id}: {excess}" for row in _own_rows(after) for excess in gate.over_limits(row)
    ]
    if not pairs:
        failures.append("no row is in both results: run both with the same backends and shapes")
    return Changes(
        old=_name(old, "old"),
        new=_name(new, "new"),
        drift=drift_margin,
        comparisons=comparisons,
        changes=changes,
        notes=[
            *sensitivity(comparisons),
            f"Intervals allow for {drift_margin:.0%} of drift between runs.",
        ],
        warnings=list(dict.fromkeys(_differences(before, after, pairs))),
        failures=failures,
    )


def _name(saved: Saved, otherwise: str) -> str:
    return otherwise if isinstance(saved, Result) else os.fspath(saved)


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


def _differences(before: Result, after: Result, pairs: list[tuple[Row, Row]]) -> Iterator[str]:
    """What else changed, and may explain a change that would be blamed on the model."""

    def hardware(result: Result) -> str:
        return listing(sorted({f"{host.cpu} ({host.cores} cores)" for host in result.hosts}))

    def instructions(result: Result) -> set[tuple[str, ...]]:
        return {tuple(host.instruction_sets) for host in result.hosts}

    if hardware(before) != hardware(after) or instructions(before) != instructions(after):
        yield (
            f"The hardware differs: {hardware(before)}, then {hardware(after)}. Times from "
            "different machines say little about the model; use `run --baseline`."
        )
    for name in ("threads", "concurrency"):
        if (was := getattr(before.settings, name)) != (now := getattr(after.settings, name)):
            yield f"--{name} was {was}, and is now {now}."
    for ours, theirs in pairs:
        for was, now in ((theirs.version, ours.version), (theirs.device, ours.device)):
            if was and now and was != now:
                yield f"{ours.backend} changed from {was} to {now}."
    for name, was in before.hosts[0].packages.items():
        if (now := after.hosts[0].packages.get(name, was)) != was:
            yield f"{name} changed from {was} to {now}."
    for word, result in (("old", before), ("new", after)):
        if not result.complete:
            yield f"The {word} run was interrupted, and has fewer launches."
