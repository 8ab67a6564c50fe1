"""Asking backends about themselves."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from shapebench.backend import Probe
from shapebench.backends.info import BackendInfo
from shapebench.backends.registry import PYTHON, BackendSpec
from shapebench.errors import Error
from shapebench.workers.client import Pending, Worker, WorkerError
from shapebench.workers.messages import Describe
from shapebench.workers.pool import WorkerPool


def probe_backends(pool: WorkerPool, specs: Sequence[BackendSpec]) -> list[BackendInfo]:
    return start_probes(pool, specs)()


def start_probes(
    pool: WorkerPool, specs: Sequence[BackendSpec], to_build: bool = False
) -> Callable[[], list[BackendInfo]]:
    """Ask all at once, while the caller goes on. The function returned waits for the answers.

    With `to_build`, a worker that has a compiler to import then does so, and stands by.
    """
    is_remote = pool.local is not pool
    workers = [(spec, pool.start(spec)) for spec in specs]
    asked = [(spec, worker, worker.send(Describe(is_remote))) for spec, worker in workers]

    def answer(spec: BackendSpec, worker: Worker, pending: Pending[BackendInfo]) -> BackendInfo:
        info = _answer(spec, pending)
        if info.target:
            info = _cross_compiled(info, start_probes(pool.local, [spec.without_python()])()[0])
        if to_build and info.imports_compiler and info.probe.can_build and not info.target:
            pool.stand_by(spec, worker)
        else:
            pool.stop(worker)
        return info

    return lambda: [answer(*each) for each in asked]


def _cross_compiled(there: BackendInfo, here: BackendInfo) -> BackendInfo:
    """If this machine cannot build for it, it is left to build for itself."""
    if not (here.probe.can_build and here.probe.version == there.probe.version):
        return replace(there, target=None)
    return replace(there, probe=replace(there.probe, can_build=True, problem="", remedy=""))


def _answer(spec: BackendSpec, asked: Pending[BackendInfo]) -> BackendInfo:
    """A backend that cannot even answer is unavailable. Bad options are the user's error."""
    try:
        return asked.result()
    except WorkerError as error:
        if error.kind == "usage":
            raise Error(str(error)) from None
        return BackendInfo(spec, _broken(spec, error))


def _broken(spec: BackendSpec, error: WorkerError) -> Probe:
    if python := spec.options.get(PYTHON):
        cause = error.log.rpartition("\n")[2] or str(error)
        remedy = "That environment needs Python 3.11 or later, NumPy and the runtime."
        return Probe.unavailable(f"{python} cannot run it: {cause}", remedy)
    remedy = f"Repair or uninstall the package of {spec.target}."
    return Probe.unavailable(f"broken: {error}", remedy)
