"""What the engine is given, and what it fills in."""

from dataclasses import dataclass, field
from typing import Any

from shapebench.arrays import Array
from shapebench.artifacts.builder import Artifact
from shapebench.backend import Notes
from shapebench.backends.registry import format_spec
from shapebench.check.checker import CheckResult, OutputChecker
from shapebench.errors import Error
from shapebench.inputs.workload import WorkloadData
from shapebench.results.document import Block, Build, Status
from shapebench.workers.client import WorkerError
from shapebench.workers.probe import BackendInfo


@dataclass(frozen=True)
class Method:
    launches: int = 6
    blocks: int = 10
    block_s: float = 0.05
    warm_up_s: float = 2.0
    threads: int = 1
    concurrency: int = 1
    seed: int = 0
    whole_replay: bool = False
    """Replay every request of a mix, however slow the model."""


@dataclass(frozen=True)
class Problem:
    """Why a row has no figures."""

    status: Status
    message: str
    stage: str | None = None
    remedy: str | None = None
    log: str | None = None

    @staticmethod
    def of(error: WorkerError, stage: str) -> "Problem":
        if error.kind == "unsupported":
            return Problem("unsupported", str(error), stage)
        return Problem("failed", str(error), stage, log=error.log or None)


class NotBuilt(Error):
    """The input was sound, but the backend gave nothing that is fit to use."""

    exit_code = 1

    def __init__(self, backend: str, problem: Problem) -> None:
        super().__init__(f"{backend}: {problem.status}: {problem.message}", problem.remedy or "")
        self.status = problem.status


@dataclass
class Visit:
    """One row in one launch."""

    launch: int
    group: int
    load_s: float = 0.0
    notes: Notes = field(default_factory=Notes)
    warm_up: dict[str, Any] = field(default_factory=dict)
    memory: dict[str, Any] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)
    times_ns: list[Array] = field(default_factory=list)
    """For each block, all its calls."""
    device_ms: list[float] = field(default_factory=list)
    second_ns: float | None = None
    finding: CheckResult | None = None
    second_finding: CheckResult | None = None


@dataclass(frozen=True)
class Second:
    """The other shape at which a dynamic build must also run."""

    label: str
    judge: OutputChecker
    growth: float
    """Its number of input values over the timed shape's."""


@dataclass(eq=False)
class Entry:
    """A row: an artifact, on its heat's workload, judged against a reference."""

    model: str
    workload: str
    runtime: BackendInfo
    build: Build
    precision: str
    judge: OutputChecker
    variant: str | None = None
    """What names the converted model that this row runs, if it runs one."""
    second: Second | None = None
    artifact: Artifact | None = None
    problem: Problem | None = None
    visits: list[Visit] = field(default_factory=list)

    @property
    def options(self) -> dict[str, str]:
        typed = self.runtime.choice.options.items()
        return {key: value for key, value in typed if (key, self.build) != ("aot", "original")}

    @property
    def id(self) -> str:
        backend = format_spec(self.runtime.choice.name, self.options)
        return "/".join([self.model, backend, self.build, self.precision, self.workload])

    @property
    def lossy(self) -> bool:
        return self.variant is not None or self.runtime.precision != "fp32"

    @property
    def runs(self) -> bool:
        return self.artifact is not None and self.problem is None


@dataclass
class Heat:
    """Rows that are compared with one another, because they take turns on one workload."""

    workload: WorkloadData
    entries: list[Entry]
    """The baseline first."""
    paired: bool = False
    """The rows come in twos, new and old, which stay together if not all fit in memory."""
    prewarmed: bool = False
    """Each request of a mix is run once before the replay, as in a service that has settled."""
    replayed: int | None = None
    """How much of a mix is replayed. The first launch settles it."""
    other_load: list[float] = field(default_factory=list)
    """For each launch, the cores that other programs kept busy."""
