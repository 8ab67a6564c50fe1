"""The contract between shapebench and a runtime. A plugin needs no other import.

A plugin subclasses `Backend` and names the class in the `shapebench.backends` entry points.
Importing its module must not import its runtime: `probe`, `build` and `load` do that, in worker
processes, after setting the runtime's thread and telemetry variables.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

if TYPE_CHECKING:
    from numpy.typing import NDArray

__all__ = [
    "Backend",
    "BuildJob",
    "Example",
    "Feature",
    "Footprint",
    "Kernel",
    "NoOptions",
    "Notes",
    "Offload",
    "Probe",
    "Resources",
    "Session",
    "TensorSpec",
    "Unsupported",
]


class Unsupported(Exception):
    """The backend cannot take this model. The message names the operator, type or feature."""


class Feature(Enum):
    """What a graph may hold beyond plain operators on tensors of fixed sizes."""

    DYNAMIC_SHAPES = "dynamic shapes"
    BRANCHES = "branches"
    LOOPS = "loops"
    VALUE_DEPENDENT_SIZES = "value-dependent sizes"


@dataclass(frozen=True)
class TensorSpec:
    """An input or output of a graph."""

    name: str
    dtype: str
    """NumPy's or ml_dtypes' name for the type, or "str". A container has its kind around that:
    "sequence(float32)", "optional(int64)", "sequence(map(str, float32))"."""
    shape: tuple[int | str | None, ...] | None
    """Each dimension is a size, a symbol, or None if nothing is known. None: unknown rank.
    Of a container, it is the shape of the tensors inside."""


@dataclass(frozen=True)
class Resources:
    """What a session may use."""

    threads: int = 1
    """For all parallel requests together, the calling threads included."""
    concurrency: int = 1
    """How many requests will run at once, each on a session of its own."""
    bundled: bool = False
    """This is one of several builds of a model that are stored and loaded together. Equal files
    are stored once, so large weights are best in files of their own. The sessions take turns, so
    none should leave threads spinning after a request."""
    shares_weights: bool = False
    """Bundled, and the weights are most of the memory: store them as they are computed with, so
    that the sessions can map them rather than each repack a copy."""


@dataclass(frozen=True)
class BuildJob:
    """A graph to build. Every input of the graph is fed: none has a default."""

    model: Path
    """The ONNX file, with any external weights beside it. It is gone after the build."""
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    resources: Resources = Resources()
    ranges: Mapping[str, tuple[tuple[int, ...], tuple[int, ...]]] = field(default_factory=dict)
    """In a dynamic build, the smallest and largest shape of each input with open dimensions."""
    value_ranges: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """The least and greatest value of integer inputs, where the user gave them."""
    cache: Path | None = None
    """A folder that outlives the build, for what speeds up later ones. Builds may share it."""
    op_libraries: tuple[Path, ...] = ()
    """The user's custom operators, as libraries for ONNX Runtime."""
    usual_shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """For a device other than the CPU: shapes within `ranges` at which the model runs."""
    target: str | None = None
    """The machine to build for, as `describe_target` gave it there. None: this one."""


@dataclass(frozen=True)
class Probe:
    """Whether a backend can be used here. An artifact loads only at its version and device."""

    version: str = ""
    device: str = "CPU"
    can_build: bool = True
    can_run: bool = True
    problem: str = ""
    remedy: str = ""
    remarks: tuple[str, ...] = ()
    """Sentences that every user of the backend should see."""

    @classmethod
    def unavailable(cls, problem: str, remedy: str, remarks: tuple[str, ...] = ()) -> Probe:
        return cls("", "", False, False, problem, remedy, remarks)


@dataclass(frozen=True)
class Offload:
    """How a graph is shared between an accelerator and the CPU."""

    cpu_nodes: int
    partitions: int
    """The pieces that the accelerator runs. Data crosses before and after each."""
    cpu_operators: Mapping[str, int] = field(default_factory=dict)
    reasons: tuple[str, ...] = ()
    """Why they were declined, as far as the runtime says."""
    allowed: bool = True
    """If not, any node on the CPU fails the command."""


@dataclass(frozen=True)
class Footprint:
    """All that a program takes on a device that has no operating system."""

    flash_bytes: int
    ram_bytes: int


@dataclass(frozen=True)
class Example:
    """Inputs, and the outputs that an artifact gave for them, which were found to be right."""

    inputs: Mapping[str, NDArray[Any]]
    outputs: Mapping[str, NDArray[Any]]
    """Those that another machine should repeat."""
    limit: float
    """On the greatest error over the greatest value; with `rms`, on their root mean squares."""
    rms: bool


@dataclass(frozen=True)
class Notes:
    """What a build made, or what a session really runs, as read back from the runtime."""

    precision: str | None = None
    """The arithmetic used for float32 tensors. A row fails if it is not `Backend.precision`."""
    threads: int | None = None
    facts: Mapping[str, str] = field(default_factory=dict)
    """For the result document: provider, pinning, schedules and the like."""
    remarks: tuple[str, ...] = ()
    """Sentences to show below the table, such as what fell back to a slow path."""
    tied_to_cpu: bool = True
    """From a build: the artifact may use any instruction set of the CPU that built it."""
    offload: Offload | None = None
    footprint: Footprint | None = None
    """`--max-memory` then limits this, and not the memory of the process."""


@dataclass(frozen=True)
class Kernel:
    """One step of a built model, as the runtime's profiler sees it."""

    name: str
    op: str
    """The runtime's name for this kind of work, such as "FusedMatMul"."""
    ms: float
    """Its time in one request: the median over requests, summed over its runs within one."""
    nodes: tuple[str, ...] = ()
    """The names of the job's nodes that it computes, as far as the runtime tells."""
    layout: bool = False
    """It only rearranges data: a transpose, or a change to or from the runtime's own layout."""


class Session(ABC):
    """A loaded artifact. One thread uses it at a time."""

    notes: Notes = Notes()

    @abstractmethod
    def run(self, feeds: Mapping[str, NDArray[Any]]) -> Sequence[NDArray[Any]]:
        """Compute finished host arrays, in the graph's order. This call is what is timed.

        The feeds have been checked: C-contiguous arrays of the right names, types and shapes,
        perhaps read-only or unaligned. They must not be changed. The next call may overwrite the
        outputs.
        """

    def step(
        self, feeds: Mapping[str, Any], state: Mapping[int, str], in_place: bool
    ) -> Sequence[Any]:
        """Like `run`, where the outputs at the places in `state` will be fed to those inputs.

        Later calls must leave them as they are. They may stay on the device, as any object that
        this method takes as a feed and `numpy.asarray` can read. With `in_place`, each has the
        shape of its input, and may be written over that.
        """
        outputs = self.run(feeds)
        return [each.copy() if place in state else each for place, each in enumerate(outputs)]

    def close(self) -> None:  # noqa: B027
        """Free whatever the garbage collector will not."""

    def sibling(self) -> Session | None:
        """Another session on the same weights, for another thread. None: load one afresh."""
        return None

    def device_ms(self) -> float | None:
        """How long the last `run` kept an accelerator computing, transfers aside."""
        return None

    def device_mb(self) -> float | None:
        """The accelerator's memory that this session holds, in units of 2**20 bytes."""
        return None


@dataclass(frozen=True)
class NoOptions:
    """The options of a backend that has none."""


Options = TypeVar("Options")


class Backend(ABC, Generic[Options]):
    """A runtime, with the options that follow its name in `-b name:key=value,key=value`.

    `Options` is a frozen dataclass whose fields all have defaults. A field is a bool, int, float,
    str, `Literal`, one of these or None, or a `tuple[str, ...]`, which is typed as `a+b`. Its
    `metadata={"help": ...}` is shown to users. Raise ValueError in `__post_init__` to refuse one.

    The attributes below may depend on the options: set them in `__init__`.
    """

    api_version: ClassVar[int] = 1
    """Repeat it in your class. If it is only inherited, no later shapebench can refuse it."""

    features: frozenset[Feature] = frozenset()
    """The core unrolls loops for a backend without them, and declines what it cannot remove."""
    opsets: range = range(1, 1000)
    """The core converts a graph to the nearest of these."""
    fused_operators: frozenset[str] = frozenset()
    """Those of ONNX Runtime's own that it takes as they are, as "com.microsoft.MatMulNBits", or
    "*" for all. The core writes the others in standard operators, where it can."""
    precision: str = "fp32"
    """The arithmetic for float32 tensors. Anything else ("bf16", "tf32") makes the row lossy."""
    ahead_of_time: bool = True
    """False if the artifact only points at the job's model. It is then never cached or kept."""
    fork_safe: bool = True
    """False if the runtime cannot work in a child that was forked after it had loaded a model.
    `shapebench.load` then refuses there. If True, the child loads again each session of several
    threads, and never closes its parent's."""
    containers: bool = False
    """True if its sessions take and give a sequence as a list, a map as a dict, and an optional as
    its content or None. Otherwise the core declines such a model, or leaves out a final ZipMap."""
    kernels_by: str | None = None
    """Who writes the kernels, if not the runtime that it is named for. Its rows then say so."""
    times_kernels: bool = False
    """True if `build` chooses kernels by timing them. No other build then runs beside it."""

    def __init__(self, options: Options) -> None:
        self.options = options

    @abstractmethod
    def probe(self) -> Probe:
        """Say whether the runtime works here. `shapebench.load` calls it too: keep it light."""

    @abstractmethod
    def build(self, job: BuildJob, out: Path) -> Notes:
        """Write all that `load` needs into the empty folder `out`, which may later be moved."""

    @abstractmethod
    def load(self, artifact: Path, resources: Resources) -> Session:
        """Open what `build` wrote, without changing it."""

    def import_compiler(self) -> None:
        """Import what `build` needs, if that is slow. It is not counted in the build's time.

        The process that probed then does so while the graphs are made, and takes the first build.
        Its `OMP_NUM_THREADS` is 1, whatever the job's threads.
        """

    def describe_target(self) -> str | None:
        """For a cross compiler: all that `build` must know to build for this machine on another.

        It is asked on a remote host, and the build is then made on the user's own machine.
        """
        return None

    def candidates(self) -> Sequence[Mapping[str, object]]:
        """Changes to the options that `--tune` should try, the most promising first.

        Each is tried alone, and those that help are then tried together. None may be lossy.
        """
        return ()

    def profile(
        self, artifact: Path, resources: Resources, feeds: Mapping[str, NDArray[Any]], calls: int
    ) -> Sequence[Kernel] | None:
        """Load the artifact under a profiler, warm it up and run it `calls` times.

        The kernels come in the order in which they run. None: the runtime has no profiler.
        """
        return None

    def example(self, artifact: Path, resources: Resources) -> str | None:
        """Python source that runs the artifact with the runtime's own API, without shapebench.

        It defines `load(folder: Path)`, which takes the artifact's folder and returns a function
        from a dict of input arrays to a list of output arrays. The core adds a main program.
        """
        return None

    def self_test(self, artifact: Path, example: Example) -> Mapping[str, str]:
        """Source files, by name, of a program that checks the artifact where there is no Python.

        `shapebench build` adds them to the artifact's own.
        """
        return {}
