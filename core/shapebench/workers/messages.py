"""The requests that a worker serves for any backend, each with its reply. Paths are the host's."""

import gc
import hashlib
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

from shapebench.arrays import Arrays, load_sets, save_sets
from shapebench.backend import Backend, BuildJob, Example, Kernel, Notes, Probe, Resources
from shapebench.backends import registry
from shapebench.backends.info import BackendInfo
from shapebench.backends.registry import BackendSpec
from shapebench.containers import flatten, plain_outputs
from shapebench.deploy import cpu
from shapebench.deploy.manifest import FILES, Manifest, checksums_of
from shapebench.workers import memory
from shapebench.workers.overlap import outputs_under_overlap
from shapebench.workers.protocol import Request
from shapebench.workers.state import Program, Running, WorkerState
from shapebench.workers.timing import TimingLoop


@dataclass(frozen=True)
class UseBackend(Request[None]):
    """Comes first, and holds for all later requests."""

    spec: BackendSpec

    def serve(self, state: WorkerState) -> None:
        state.selected = self.spec, self.spec.create()


@dataclass(frozen=True)
class ImportRuntime(Request[Probe]):
    def serve(self, state: WorkerState) -> Probe:
        return state.backend.probe()


@dataclass(frozen=True)
class Describe(Request[BackendInfo]):
    as_target: bool = False

    def serve(self, state: WorkerState) -> BackendInfo:
        backend = state.backend
        if not isinstance(backend.opsets, range):
            raise TypeError(f"its opsets must be a range, not {backend.opsets!r}")
        return BackendInfo(
            spec=state.spec,
            probe=(probe := backend.probe()),
            features=frozenset(backend.features),
            opsets=backend.opsets,
            precision=backend.precision,
            ahead_of_time=backend.ahead_of_time,
            options=registry.describe_options(backend),
            source=_source_digest(type(backend)),
            containers=backend.containers,
            fused_operators=frozenset(backend.fused_operators),
            imports_compiler=type(backend).import_compiler is not Backend.import_compiler,
            kernels_by=backend.kernels_by,
            times_kernels=backend.times_kernels,
            tests_itself=type(backend).self_test is not Backend.self_test,
            target=backend.describe_target() if self.as_target and probe.can_run else None,
        )


@dataclass(frozen=True)
class ImportCompiler(Request[None]):
    def serve(self, state: WorkerState) -> None:
        gc.set_threshold(50_000)  # A compiler makes many objects, and few of them garbage.
        state.backend.import_compiler()


@dataclass(frozen=True)
class ListCandidates(Request[list[dict[str, str]]]):
    def serve(self, state: WorkerState) -> list[dict[str, str]]:
        changes = state.backend.candidates()
        return [{key: registry.as_typed(value) for key, value in c.items()} for c in changes]


@dataclass(frozen=True)
class Build(Request[None]):
    job: BuildJob
    out: Path

    def serve(self, state: WorkerState) -> None:
        probe = state.backend.probe()
        (self.out / FILES).mkdir(parents=True)
        ImportCompiler().serve(state)
        start = time.perf_counter()
        notes = state.backend.build(self.job, self.out / FILES)
        seconds = time.perf_counter() - start
        Manifest(
            backend=state.spec.name,
            options=state.spec.options,
            runtime_version=probe.version,
            device=probe.device,
            architecture=cpu.architecture(),
            instruction_sets=cpu.instruction_sets() if notes.tied_to_cpu else (),
            resources=self.job.resources,
            inputs=self.job.inputs,
            outputs=self.job.outputs,
            notes=notes,
            build_s=seconds,
            checksums=checksums_of(self.out),
        ).write(self.out)


@dataclass(frozen=True)
class WriteExample(Request[str | None]):
    artifact: Path
    resources: Resources

    def serve(self, state: WorkerState) -> str | None:
        return state.backend.example(self.artifact / FILES, self.resources)


@dataclass(frozen=True)
class WriteSelfTest(Request[dict[str, str]]):
    artifact: Path
    sets: Path
    """The inputs, and then the outputs."""
    limit: float
    rms: bool

    def serve(self, state: WorkerState) -> dict[str, str]:
        inputs, outputs = load_sets(self.sets)
        example = Example(inputs, outputs, self.limit, self.rms)
        return dict(state.backend.self_test(self.artifact / FILES, example))


@dataclass(frozen=True)
class LoadRequests(Request[None]):
    """Read the requests to time. Memory counts from here, so they are not charged."""

    folder: Path

    def serve(self, state: WorkerState) -> None:
        state.requests, state.meter = load_sets(self.folder), memory.Meter()


@dataclass(frozen=True)
class Loaded:
    seconds: float
    notes: Notes


@dataclass(frozen=True)
class Load(Request[Loaded]):
    artifact: Path
    feed_back: dict[str, str] = field(default_factory=dict)

    def serve(self, state: WorkerState) -> Loaded:
        state.unload()
        program, start = Program.read(self.artifact, self.feed_back), time.perf_counter()
        sessions = program.open(state.backend)
        seconds = time.perf_counter() - start
        requests = [program.own_inputs(feeds) for feeds in state.requests]
        state.loaded = Running(program, TimingLoop(sessions), requests)
        return Loaded(seconds, sessions[0].notes)


@dataclass(frozen=True)
class Unload(Request[None]):
    def serve(self, state: WorkerState) -> None:
        state.unload()


@dataclass(frozen=True)
class WarmedUp:
    first_call_ns: int
    first_bytes: int
    call_ns: float
    calls: int
    stable: bool
    peak_bytes: int
    mapped_bytes: int | None


@dataclass(frozen=True)
class WarmUp(Request[WarmedUp]):
    """On the first of the requests, and then the `steps` that continue it, if it has any."""

    most_seconds: float
    steps: int = 0

    def serve(self, state: WorkerState) -> WarmedUp:
        loop, feeds = state.running.loop, state.running.requests[0]
        first_ns, first_bytes = loop.block(None, [feeds], seconds=0).times_ns[0], state.peak_bytes()
        if self.steps:
            sequence = state.running.requests[: self.steps + 1]
            call_ns, calls, stable = loop.warm_up_steps(sequence, first_ns, self.most_seconds)
        else:
            call_ns, calls, stable = loop.warm_up(feeds, self.most_seconds)
        peak, mapped = state.peak_bytes(), memory.mapped_from(state.running.program.folder)
        return WarmedUp(first_ns, first_bytes, call_ns, calls + 1, stable, peak, mapped)


@dataclass(frozen=True)
class Usage:
    peak_bytes: int
    mapped_bytes: int | None
    device_mb: float | None
    notes: Notes
    """As they are now: a session may find out only in running that it must take a slow path."""


@dataclass(frozen=True)
class ReadUsage(Request[Usage]):
    def serve(self, state: WorkerState) -> Usage:
        sessions = state.running.loop.sessions
        held = [session.device_mb() for session in sessions]
        return Usage(
            state.peak_bytes(),
            memory.mapped_from(state.running.program.folder),
            None if None in held else sum(filter(None, held)),
            sessions[0].notes,
        )


@dataclass(frozen=True)
class RunProfiler(Request[list[Kernel] | None]):
    """On the first of the requests."""

    artifact: Path
    calls: int

    def serve(self, state: WorkerState) -> list[Kernel] | None:
        program = Program.read(self.artifact)
        feeds, resources = program.own_inputs(state.requests[0]), program.manifest.resources
        kernels = state.backend.profile(self.artifact / FILES, resources, feeds, self.calls)
        return None if kernels is None else list(kernels)


@dataclass(frozen=True)
class Compute(Request[None]):
    """Run each input set, on the sessions that are timed, and save the outputs."""

    inputs: Path
    out: Path

    def serve(self, state: WorkerState) -> None:
        program, sessions = state.running.program, state.running.loop.sessions
        specs = program.manifest.outputs

        def outputs(number: int, feeds: Arrays) -> Arrays:
            before = {name: array.tobytes() for name, array in feeds.items()}
            results = list(sessions[number % len(sessions)].run(program.own_inputs(feeds)))
            for name, data in before.items():
                if feeds[name].tobytes() != data:
                    raise RuntimeError(f"it changed its input '{name}'")
            return flatten(specs, results)

        sets = load_sets(self.inputs)
        save_sets(self.out, (outputs(number, feeds) for number, feeds in enumerate(sets)))


@dataclass(frozen=True)
class ComputeOverlapping(Request[None]):
    """The same with all sessions at work at once. It saves the worst answers."""

    inputs: Path
    out: Path

    def serve(self, state: WorkerState) -> None:
        program = state.running.program
        specs = program.manifest.outputs
        names = [spec.name for spec in plain_outputs(specs)]
        sets = [program.own_inputs(feeds) for feeds in load_sets(self.inputs)]
        found = outputs_under_overlap(state.running.loop, sets, specs)
        save_sets(self.out, (dict(zip(names, outputs, strict=True)) for outputs in found))


def _source_digest(backend: type) -> str:
    """A hash of the packages of the adapter and its parents, so that an edit outdates cached
    builds. The core is one of them, and rightly: adapters generate artifacts through its modules.
    """
    packages = {ancestor.__module__.partition(".")[0] for ancestor in backend.__mro__}
    digest = hashlib.sha256()
    for name in sorted(packages - sys.stdlib_module_names):
        module = sys.modules[name]
        folders = map(Path, getattr(module, "__path__", ()))
        paths = [path for folder in folders for path in sorted(folder.rglob("*.py"))]
        paths = list(filter(Path.is_file, paths))  # An editor's lock is a dangling link.
        for path in paths or [Path(str(module.__file__))]:
            digest.update(path.read_bytes())
    return digest.hexdigest()
