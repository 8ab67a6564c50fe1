"""Several results as one document, and back."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from shapebench.findings.finding import FindingRecord
from shapebench.findings.outcome import Outcome, worst
from shapebench.results.document import Job, Result, finding_fields
from shapebench.results.wording import Listing, figure, label, shortened, speed

CHECKS: dict[Outcome, str] = {
    "passed": "pass",
    "could_not_tell": "could not tell",
    "failed": "FAIL",
}


def as_job(result: Result, digest: str) -> Result:
    """A suite of one."""
    job = Job(
        models=[model.id for model in result.models] or [result.rows[0].model],
        digest=digest,
        host=result.hosts[0].id,
        settings=result.settings,
        **finding_fields(result.findings),
    )
    return result.model_copy(update={"jobs": [job]})


def merge(parts: Sequence[Result], complete: bool) -> Result:
    """Each part has one job."""

    def joined(name: str) -> list[object]:
        return [item for part in parts for item in getattr(part, name)]

    def labelled(found: FindingRecord, model: str) -> FindingRecord:
        if found.subject:  # Which begins with the model's label already.
            return found
        return replace(found, subject=model, text=f"{model}: {found.text}")

    lists = ("models", "workloads", "rows", "comparisons", "changes", "recommendations", "jobs")
    fields = {name: joined(name) for name in lists}
    hosts = {host.id: host for part in parts for host in part.hosts}
    jobs = [job for part in parts for job in part.jobs]
    said = finding_fields([labelled(each, job.models[0]) for job in jobs for each in job.findings])
    unfinished: Outcome = "passed" if complete else "could_not_tell"
    said["outcome"] = worst([unfinished, *(job.outcome for job in jobs)])
    created = max(part.created for part in parts)
    others = {"hosts": list(hosts.values()), "complete": complete, "created": created}
    return parts[0].model_copy(update={**fields, **said, **others})


def across_hosts(result: Result) -> str | None:
    """The model's label, if all the jobs are one model on several hosts."""
    labels = {job.models[0].removesuffix(f"@{job.host}") for job in result.jobs}
    return labels.pop() if len(labels) == 1 < len(result.jobs) else None


def is_suite(result: Result) -> bool:
    return bool(result.jobs) and not across_hosts(result)


def parts_of(result: Result) -> list[Result]:
    """A result for each model of a suite. Any other result is its own one part."""
    return [_part(result, job) for job in result.jobs] or [result]


def summary(result: Result) -> Listing:
    lines = [line for part in parts_of(result) for line in _summary_lines(part)]
    headers = ["model", "row to use", "ms", "speed vs\nbaseline", "MB", "rows\nok", "checks"]
    tied = any(len(each.use) > 1 for each in result.recommendations)
    note = ["* Other rows cannot be told from it."] * tied
    note += ["The suite is not complete: --resume goes on with it."] * (not result.complete)
    return Listing("The suite", headers, lines, {2, 4, 5}, note)


def _part(result: Result, job: Job) -> Result:
    rows = [row for row in result.rows if row.model in job.models]
    ids, subject = {row.id for row in rows}, job.models[0]
    of_outputs = {f"{subject}/{row.workload}" for row in rows}
    own = {
        "hosts": [host for host in result.hosts if host.id == job.host],
        "models": [model for model in result.models if model.id in job.models],
        "workloads": [each for each in result.workloads if each.model == subject],
        "recommendations": [each for each in result.recommendations if each.model == subject],
        "rows": rows,
        "comparisons": [each for each in result.comparisons if each.row in ids],
        "changes": [each for each in result.changes if each.subject in ids | of_outputs],
        "jobs": [job],
        "complete": True,
    }
    kept = {"settings": job.settings, **finding_fields(job.findings), "outcome": job.outcome}
    return result.model_copy(update=own | kept)


def _summary_lines(part: Result) -> Iterator[list[str]]:
    model, verdict = part.jobs[0].models[0], CHECKS[part.outcome]
    several = len(part.workloads) > 1
    if several or not part.workloads:
        yield [model, *["" if several else "-"] * 5, verdict]
    advice = {each.workload: each for each in part.recommendations}
    against = {c.row: c for c in part.comparisons if c.purpose in ("baseline", "gate")}
    for workload in part.workloads:
        rows = [r for r in part.rows if r.workload == workload.id and r.status != "unavailable"]
        use = advice[workload.id].use if workload.id in advice else []
        best = next((row for row in rows if row.id in use[:1]), None)
        yield [
            f"  {shortened(workload.id, 20)}" if several else model,
            label(best) + "*" * (len(use) > 1) if best else "-",
            figure(best.time_ms if best else None),
            speed(against[best.id]) if best and best.id in against else "-",
            f"{best.memory_mb.peak:.0f}" if best and best.memory_mb else "-",
            f"{sum(row.status == 'ok' for row in rows)}/{len(rows)}",
            "" if several else verdict,
        ]
