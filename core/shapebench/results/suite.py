"""Several results as one document, and back."""

from collections.abc import Iterator, Sequence

from shapebench.results.document import Job, Result
from shapebench.results.wording import Listing, figure, shortened, speed


def as_job(result: Result, digest: str) -> Result:
    """A suite of one."""
    job = Job(
        models=[model.id for model in result.models] or [result.rows[0].model],
        digest=digest,
        host=result.hosts[0].id,
        **{name: getattr(result, name) for name in ("settings", "notes", "warnings", "failures")},
    )
    return result.model_copy(update={"jobs": [job]})


def merge(parts: Sequence[Result], complete: bool) -> Result:
    """Each part has one job."""

    def joined(name: str) -> list[object]:
        return [item for part in parts for item in getattr(part, name)]

    def labelled(name: str) -> list[str]:
        return [
            said
            if said.startswith((f"{job.models[0]}/", f"{job.models[0]}:"))
            else f"{job.models[0]}: {said}"
            for part in parts
            for job in part.jobs
            for said in getattr(job, name)
        ]

    lists = ("models", "workloads", "rows", "comparisons", "changes", "recommendations", "jobs")
    fields = {name: joined(name) for name in lists}
    hosts = {host.id: host for part in parts for host in part.hosts}
    said = {name: labelled(name) for name in ("notes", "warnings", "failures")}
    created = max(part.created for part in parts)
    others = {"hosts": list(hosts.values()), "complete": complete, "created": created}
    return parts[0].model_copy(update={**fields, **said, **others})


def parts_of(result: Result) -> list[Result]:
    """A result for each model of a suite. Any other result is its own one part."""
    return [_part(result, job) for job in result.jobs] or [result]


def summary(result: Result) -> Listing:
    lines = [line for part in parts_of(result) for line in _summary_lines(part)]
    headers = ["model", "row to use", "ms", "speed vs\nbaseline", "MB", "rows\nok", "checks"]
    note = ["* Other rows cannot be told from it."] * any(c[1].endswith("*") for c in lines)
    note += ["The suite is not complete: --resume goes on with it."] * (not result.complete)
    return Listing("The suite", headers, lines, {2, 4, 5}, note)


def _part(result: Result, job: Job) -> Result:
    rows = [row for row in result.rows if row.model in job.models]
    ids, subject = {row.id for row in rows}, job.models[0]
    own = {
        "hosts": [host for host in result.hosts if host.id == job.host],
        "models": [model for model in result.models if model.id in job.models],
        "workloads": [each for each in result.workloads if each.model == subject],
        "recommendations": [each for each in result.recommendations if each.model == subject],
        "rows": rows,
        "comparisons": [each for each in result.comparisons if each.row in ids],
        "changes": [each for each in result.changes if each.subject.startswith(f"{subject}/")],
        "jobs": [job],
        "complete": True,
    }
    kept = {name: getattr(job, name) for name in ("settings", "notes", "warnings", "failures")}
    return result.model_copy(update=own | kept)


def _summary_lines(part: Result) -> Iterator[list[str]]:
    label, verdict = part.jobs[0].models[0], "FAIL" if part.failures else "pass"
    several = len(part.workloads) > 1
    if several or not part.workloads:
        yield [label, *["" if several else "-"] * 5, verdict]
    advice = {each.workload: each for each in part.recommendations}
    against = {c.row: c for c in part.comparisons if c.purpose in ("baseline", "gate")}
    for workload in part.workloads:
        rows = [r for r in part.rows if r.workload == workload.id and r.status != "unavailable"]
        use = advice[workload.id].use if workload.id in advice else []
        best = next((row for row in rows if row.id in use[:1]), None)
        yield [
            f"  {shortened(workload.id, 20)}" if several else label,
            best.name + "*" * (len(use) > 1) if best else "-",
            figure(best.time_ms if best else None),
            speed(against[best.id]) if best and best.id in against else "-",
            f"{best.memory_mb.peak:.0f}" if best and best.memory_mb else "-",
            f"{sum(row.status == 'ok' for row in rows)}/{len(rows)}",
            "" if several else verdict,
        ]
