"""Asking backends about themselves."""

from collections.abc import Callable, Sequence

from shapebench.backend import Probe
from shapebench.backends.info import BackendInfo
from shapebench.backends.registry import BackendSpec
from shapebench.errors import Error
from shapebench.workers.client import Pending, Worker, WorkerError
from shapebench.workers.messages import Describe
from shapebench.workers.pool import WorkerPool


def probe_backends(pool: WorkerPool, specs: Sequence[BackendSpec]) -> list[BackendInfo]:
    return start_probes(pool, specs)()


def start_probes(pool: WorkerPool, specs: Sequence[BackendSpec]) -> Callable[[], list[BackendInfo]]:
    """Ask all at once, while the caller goes on. The function returned waits for the answers."""
    workers = [(spec, pool.start(spec)) for spec in specs]
    asked = [(spec, worker, worker.send(Describe())) for spec, worker in workers]
    return lambda: [_answer(pool, *each) for each in asked]


def _answer(
    pool: WorkerPool, spec: BackendSpec, worker: Worker, asked: Pending[BackendInfo]
) -> BackendInfo:
    """A backend that cannot even answer is unavailable. Bad options are the user's error."""
    try:
        return asked.result()
    except WorkerError as error:
        if error.kind == "usage":
            raise Error(str(error)) from None
        return BackendInfo(spec, _broken(spec, error))
    finally:
        pool.stop(worker)


def _broken(spec: BackendSpec, error: WorkerError) -> Probe:
    if spec.python:
        cause = error.log.rpartition("\n")[2] or str(error)
        remedy = "That environment needs Python 3.11 or later, NumPy and the runtime."
        return Probe.unavailable(f"{spec.python} cannot run it: {cause}", remedy)
    remedy = f"Repair or uninstall the package of {spec.target}."
    return Probe.unavailable(f"broken: {error}", remedy)
