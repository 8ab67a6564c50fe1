"""`shapebench suite`: many models, one result."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from shapebench.errors import Error
from shapebench.files import check_writable, write_text
from shapebench.inputs.options import File
from shapebench.progress import Progress, silent
from shapebench.results.document import Interrupted, Result
from shapebench.results.suite import as_job, merge, parts_of
from shapebench.tasks.suites.file import read_suite
from shapebench.tasks.suites.job import Job


def suite(
    file: File,
    *,
    out: File | None = None,
    resume: bool = False,
    scheduler: str | None = None,
    each_host: bool = False,
    progress: Progress = silent,
) -> Result:
    """Run a suite file. The result so far is written to `out` after each model.

    With `resume`, models that `out` has already are not run again, unless their settings or files
    have changed, or they measured nothing.
    """
    if each_host and not scheduler:
        raise Error("--each-host needs a cluster", "Add --scheduler ADDRESS.")
    if resume and out is None:
        raise Error("--resume needs the file of the earlier run", "Name it with --json.")
    jobs = read_suite(Path(file))
    if out is not None:
        check_writable(Path(out))
    earlier = parts_of(Result.read(out)) if resume and out and Path(out).exists() else []
    ledger = _Ledger(None if out is None else Path(out), earlier)
    try:
        if scheduler:
            _on_cluster(jobs, ledger, scheduler, each_host, progress)
        else:
            ledger.plan({job.label: job for job in jobs}, {})
            for job in [job for job in jobs if job.label not in ledger.done]:
                ledger.add(job.label, job.run(functools.partial(_step, progress, job.label)))
    except KeyboardInterrupt:
        if not ledger.done:
            raise
        raise Interrupted(ledger.result()) from None
    return ledger.save()


class _Ledger:
    """What is done, in the suite's order."""

    def __init__(self, out: Path | None, earlier: Sequence[Result]) -> None:
        self._out, self._digests = out, dict[str, str]()
        self._earlier = {p.jobs[0].models[0]: p for p in earlier if p.jobs and p.workloads}
        self.done: dict[str, Result] = {}

    def hosts(self) -> list[str]:
        """Of the earlier run. What one of them measured stays, even if it is now away."""
        return sorted({part.jobs[0].host for part in self._earlier.values()})

    def plan(self, wanted: Mapping[str, Job], only_if_done: Mapping[str, Job]) -> None:
        for label, job in {**wanted, **only_if_done}.items():
            digest = job.digest()
            if (part := self._earlier.get(label)) and part.jobs[0].digest == digest:
                self.done[label] = part
            if label in wanted or label in self.done:
                self._digests[label] = digest

    def add(self, label: str, result: Result) -> None:
        self.done[label] = as_job(result, self._digests[label])
        self.save()

    def result(self) -> Result:
        parts = [self.done[label] for label in self._digests if label in self.done]
        return merge(parts, complete=len(parts) == len(self._digests))

    def save(self) -> Result:
        """A full disk must not stop the suite: there may be room by its end."""
        result = self.result()
        try:
            if self._out:
                write_text(self._out, result.to_json())
        except Error as error:
            result.failures.append(error.cause)
        return result


def _step(progress: Callable[[str], None], label: str, step: str) -> None:
    progress(f"{label}: {step}")


def _on_cluster(
    jobs: Sequence[Job], ledger: _Ledger, address: str, each_host: bool, progress: Progress
) -> None:
    try:
        from shapebench.tasks.suites.cluster import HostJob, connect
    except ImportError as error:
        remedy = "Install shapebench with its `cluster` extra, or: pip install distributed"
        raise Error("--scheduler needs Dask", remedy) from error

    with connect(address, progress) as cluster:
        hosts: Sequence[str | None] = cluster.hosts() if each_host else [None]
        errands = [HostJob(job, host) for job in jobs for host in hosts]
        away = [HostJob(job, host) for job in jobs for host in ledger.hosts() if each_host]
        ledger.plan({e.label: e.job for e in errands}, {e.label: e.job for e in away})
        for errand, result in cluster.run([e for e in errands if e.label not in ledger.done]):
            ledger.add(errand.label, result)
            progress(f"{errand.label} is done: {len(ledger.done)} of {len(errands)}")
