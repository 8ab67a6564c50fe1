"""`shapebench backends`: what each installed backend says about itself."""

from collections.abc import Sequence

from shapebench.backends import registry
from shapebench.backends.info import BackendInfo
from shapebench.config.config import parse_backends
from shapebench.findings.backends import RepeatedName
from shapebench.hosts.local import LocalHost
from shapebench.workers.pool import WorkerPool
from shapebench.workers.probe import probe_backends

ANSWER_WITHIN_S = 60


def backends(names: Sequence[str]) -> tuple[list[BackendInfo], list[RepeatedName]]:
    """These backends, or else all."""
    with WorkerPool(LocalHost(), ANSWER_WITHIN_S) as pool:
        found = probe_backends(pool, parse_backends(names or [*registry.installed()]))
    return found, [
        RepeatedName(name, used, other)
        for name, (used, *others) in registry.installed().items()
        for other in others
    ]
