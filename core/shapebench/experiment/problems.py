"""Why a row has no figures."""

from dataclasses import dataclass

from shapebench.backend import Probe
from shapebench.errors import Error
from shapebench.results.document import Status
from shapebench.workers.client import WorkerError


@dataclass(frozen=True)
class Problem:
    status: Status
    message: str
    stage: str | None = None
    remedy: str | None = None
    log: str | None = None

    @staticmethod
    def of(error: WorkerError, stage: str) -> "Problem":
        log = error.log if error.status == "failed" else None
        return Problem(error.status, str(error), stage, log=log or None)

    @staticmethod
    def not_here(probe: Probe) -> "Problem":
        status: Status = "built" if probe.can_build else "unavailable"
        return Problem(status, probe.problem, remedy=probe.remedy or None)


class NotBuilt(Error):
    """The input was sound, but the backend gave nothing that is fit to use."""

    exit_code = 1

    def __init__(self, backend: str, problem: Problem) -> None:
        super().__init__(f"{backend}: {problem.status}: {problem.message}", problem.remedy or "")
        self.status = problem.status
