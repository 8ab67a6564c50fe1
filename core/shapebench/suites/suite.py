"""`shapebench suite`: many models, one result."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

from shapebench.config.hosts import parse_hosts
from shapebench.config.keywords import File, Texts
from shapebench.errors import Error
from shapebench.files import check_writable
from shapebench.progress import Progress, silent, within
from shapebench.results.document import Interrupted, Result
from shapebench.results.suite import parts_of
from shapebench.suites.checkpoint import Checkpoint
from shapebench.suites.entry import SuiteEntry
from shapebench.suites.file import read_suite


def suite(
    file: File,
    *,
    out: File | None = None,
    resume: bool = False,
    scheduler: str | None = None,
    each_host: bool = False,
    on: Texts = None,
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
    if (hosts := parse_hosts(on)) and scheduler:
        raise Error("--on and --scheduler both say where to run", "Give one of them.")
    entries = read_suite(Path(file))
    entries = [entry.on(host, len(hosts) > 1) for entry in entries for host in hosts] or entries
    if out is not None:
        check_writable(Path(out))
    earlier = parts_of(Result.read(out)) if resume and out and Path(out).exists() else []
    checkpoint = Checkpoint(None if out is None else Path(out), earlier)
    try:
        if scheduler:
            _on_cluster(entries, checkpoint, scheduler, each_host, progress)
        else:
            checkpoint.plan({entry.label: entry for entry in entries}, {})
            for entry in [entry for entry in entries if entry.label not in checkpoint.done]:
                checkpoint.add(
                    entry.label, entry.run(functools.partial(_step, progress, entry.label))
                )
    except KeyboardInterrupt:
        if not checkpoint.done:
            raise
        raise Interrupted(checkpoint.result()) from None
    return checkpoint.save()


def _step(progress: Callable[[str], None], label: str, step: str) -> None:
    progress(within(label, step))


def _on_cluster(
    entries: Sequence[SuiteEntry],
    checkpoint: Checkpoint,
    address: str,
    each_host: bool,
    progress: Progress,
) -> None:
    try:
        from shapebench.suites.cluster import HostJob, connect
    except ImportError as error:
        remedy = "Install shapebench with its `cluster` extra, or: pip install distributed"
        raise Error("--scheduler needs Dask", remedy) from error

    with connect(address, progress) as cluster:
        hosts: Sequence[str | None] = cluster.hosts() if each_host else [None]
        jobs = [HostJob(entry, host) for entry in entries for host in hosts]
        away = [
            HostJob(entry, host) for entry in entries for host in checkpoint.hosts() if each_host
        ]
        checkpoint.plan({j.label: j.entry for j in jobs}, {j.label: j.entry for j in away})
        for job, result in cluster.run([j for j in jobs if j.label not in checkpoint.done]):
            checkpoint.add(job.label, result)
            progress(f"{job.label} is done: {len(checkpoint.done)} of {len(jobs)}")
