"""`shapebench backends`: what each installed backend says about itself."""

from collections.abc import Sequence

from shapebench.backends import registry
from shapebench.workers.pool import WorkerPool
from shapebench.workers.probe import BackendInfo, Survey, choices_from

ANSWER_WITHIN_S = 60


def survey_backends(names: Sequence[str]) -> tuple[list[BackendInfo], list[str]]:
    """These backends, or else all; and a warning for each plugin that repeats a name."""
    with WorkerPool(ANSWER_WITHIN_S) as pool:
        runtimes = Survey(pool, choices_from(names)).answers()
    return runtimes, [
        f"{other} is ignored: it repeats the name '{name}' of {used}. Rename or uninstall it."
        for name, (used, *others) in registry.installed().items()
        for other in others
    ]
