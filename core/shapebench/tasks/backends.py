"""`shapebench backends`: what each installed backend says about itself."""

from collections.abc import Sequence

from shapebench import registry
from shapebench.artifacts.runtime import Runtime, Survey, choices_from
from shapebench.workers.crew import Crew

ANSWER_WITHIN_S = 60


def survey_backends(names: Sequence[str]) -> tuple[list[Runtime], list[str]]:
    """These backends, or else all; and a warning for each plugin that repeats a name."""
    with Crew(ANSWER_WITHIN_S) as crew:
        runtimes = Survey(crew, choices_from(names)).answers()
    return runtimes, [
        f"{other} is ignored: it repeats the name '{name}' of {used}. Rename or uninstall it."
        for name, (used, *others) in registry.installed().items()
        for other in others
    ]
