"""Small graphs on one backend, built in one worker and run in another, as a table's rows are."""

import atexit
import copy
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from shapebench.arrays import Array, Arrays
from shapebench.backend import BuildJob, Feature, Notes, Resources, Unsupported
from shapebench.backends import registry
from shapebench.backends.info import BackendInfo
from shapebench.check.equivalence import Tolerance, compare, peak_error
from shapebench.check.runner import NodeRunner
from shapebench.deploy.manifest import Manifest, checksums_of
from shapebench.experiment.graphs import adapt_graph
from shapebench.graph import properties
from shapebench.graph.binding import Binding
from shapebench.graph.canonical import FixSettings, canonicalize
from shapebench.graph.interface import input_specs, output_specs
from shapebench.graph.passes.lower_fused import fused_operators
from shapebench.graph.save import save
from shapebench.hosts.local import LocalHost
from shapebench.workers.client import Worker, WorkerError
from shapebench.workers.drivers.closed_loop import TimeCalls
from shapebench.workers.messages import Build, Load, LoadRequests
from shapebench.workers.pool import WorkerPool
from shapebench.workers.probe import probe_backends
from shapebench.workers.protocol import Reply, Request

TIMEOUT_S = 120

Example = tuple[Mapping[str, Array], Mapping[str, Array]]
"""Inputs, and the outputs that they must give."""

# These graphs are tiny, so the limit can be strict enough to catch TF32 and float16.
EXACT = Tolerance("fp32", peak_error, 5e-5)
LOSSY = Tolerance("lossy", peak_error, 0.1)


def parse(text: str, opset: int = 18) -> onnx.ModelProto:
    version = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)])
    imports = f'"": {opset}' + (', "custom": 1' if "custom." in text else "")
    header = f"<ir_version: {max(version, 7)}, opset_import: [{imports}]>"
    return onnx.parser.parse_model(header + text)


@dataclass(frozen=True)
class _Graph:
    model: ir.Model
    opset: int
    features: frozenset[Feature]
    fused_operators: frozenset[str]


def suited(
    model: onnx.ModelProto,
    frozen: Mapping[str, Array],
    opsets: range,
    features: frozenset[Feature] = frozenset(),
    fused: frozenset[str] = frozenset(),
) -> ir.Model:
    """The graph as the core would hand it to a backend."""

    def fix(settings: FixSettings) -> _Graph:
        graph = ir.from_proto(copy.deepcopy(model))  # Renaming a tensor writes through.
        canonicalize(graph, Binding({}, frozen), _node_runner(), settings)
        return _Graph(
            graph, properties.opset(graph), properties.features(graph), fused_operators(graph)
        )

    return adapt_graph(fix, features, opsets, fused).model


@cache
def _node_runner() -> NodeRunner:
    atexit.register((exits := ExitStack()).close)
    return NodeRunner(exits.enter_context(WorkerPool(LocalHost(), TIMEOUT_S)))


class Harness:
    """A backend's refusal is raised as `Unsupported`. Any other error fails the test."""

    def __init__(
        self, pool: WorkerPool, runtime: BackendInfo, resources: Resources, *, runs: bool
    ) -> None:
        self.pool, self.runtime, self.resources, self.runs = pool, runtime, resources, runs
        self.rule = EXACT if runtime.precision == "fp32" else LOSSY
        self._workers: dict[str, Worker] = {}

    def worker(self, role: str) -> Worker:
        """Workers serve many graphs, since some runtimes take seconds to import."""
        if role not in self._workers or self._workers[role].ended:
            self._workers[role] = self.pool.start(self.runtime.spec, self.resources.threads)
        return self._workers[role]

    def call(self, role: str, request: Request[Reply]) -> Reply:
        with _plain_failures():
            return self.worker(role).call(request)

    def build(
        self, model: str | onnx.ModelProto, frozen: Mapping[str, Array] | None = None, **job: Any
    ) -> Path:
        proto = parse(model) if isinstance(model, str) else model
        runtime = self.runtime
        graph = suited(
            proto, frozen or {}, runtime.opsets, runtime.features, runtime.fused_operators
        )
        return self.build_suited(graph, **job)

    def build_suited(self, graph: ir.Model, **job: Any) -> Path:
        """The artifact, moved away from where it was built, and with its source deleted."""
        runtime, folder = self.runtime, self.pool.folder("build")
        save(graph, source := folder / "source.onnx")
        work = BuildJob(source, input_specs(graph), output_specs(graph), self.resources, **job)
        self.call("builder", Build(work, folder / "built"))
        if runtime.ahead_of_time:
            source.unlink()
        return (folder / "built").rename(folder / "moved")

    def load(self, artifact: Path, requests: Sequence[Mapping[str, Array]] = ()) -> Notes:
        """The session's notes. For a backend that only builds here, the test ends at this point."""
        if not self.runs:
            pytest.skip(f"built, but not run: {self.runtime.probe.problem}")
        self.call("runner", LoadRequests(self.pool.put_sets([dict(each) for each in requests])))
        return self.call("runner", Load(artifact)).notes

    def run(self, artifact: Path, inputs: Sequence[Mapping[str, Array]]) -> list[Arrays]:
        """Give one session each input set in turn."""
        self.load(artifact)
        with _plain_failures():
            outputs = self.pool.compute(self.worker("runner"), [dict(feeds) for feeds in inputs])
        unchanged = checksums_of(artifact) == Manifest.read(artifact).checksums
        assert unchanged, "loading or running the artifact changed its files"
        return outputs

    def check(
        self, artifact: Path, examples: Sequence[Example], rule: Tolerance | None = None
    ) -> None:
        outputs = self.run(artifact, [inputs for inputs, _ in examples])
        for number, (got, (_, want)) in enumerate(zip(outputs, examples, strict=True), 1):
            assert_same(got, want, rule or self.rule, f"in call {number}")

    def busy_threads(self) -> int:
        """How many threads work at once, as a rule, on the request that was given to `load`.

        Runtimes keep idle threads and pass work between pools, so neither their number nor each
        one's CPU time would do. Linux shows which are ready to run, however few cores there are.
        """
        worker, counts = self.worker("runner"), []
        turn = worker.send(TimeCalls(0, (0,), seconds=1))
        for _ in range(150):
            counts.append(_ready_threads(worker.process.pid))
            time.sleep(0.005)
        with _plain_failures():
            calls = turn.result().calls
        cores = round(calls.cpu_ns / calls.wall_ns)
        return max(cores, statistics.median_low(counts))


def _ready_threads(pid: int) -> int:
    states = []
    for path in Path(f"/proc/{pid}/task").glob("*/stat"):
        with suppress(OSError):  # The thread has ended.
            states.append(path.read_text().rpartition(") ")[2][:1])
    return states.count("R")


def assert_same(
    got: Mapping[str, Array], want: Mapping[str, Array], rule: Tolerance, where: str
) -> None:
    found = compare(got, want, rule)
    if not found.error <= rule.limit:
        with np.printoptions(threshold=32, edgeitems=2):
            values = f"{got[found.output]}\nnot\n{want[found.output]}"
        raise AssertionError(f"{where}, {found.explain(rule)}:\n{values}")


@contextmanager
def _plain_failures() -> Iterator[None]:
    try:
        yield
    except WorkerError as error:
        if error.kind == "unsupported":
            raise Unsupported(str(error)) from None
        raise AssertionError(
            f"{type(error.request).__name__} failed: {error}\n{error.log}"
        ) from None


@contextmanager
def may_decline(expected: bool | None = None) -> Iterator[None]:
    """A refusal skips the test. Unless `expected` is None, it must come if and only if expected."""
    stale = "it is listed as declined, but was taken"
    try:
        yield
    except Unsupported as reason:
        assert expected is not False, f"it was declined, but is not listed: {reason}"
        pytest.skip(f"declined: {reason}")
    except pytest.skip.Exception:  # It was built, and cannot run here.
        assert not expected, stale
        raise
    assert not expected, stale


class Suite:
    """Tests of the backend that a subclass names."""

    backend: ClassVar[str]
    """As after `-b`: a name, perhaps with options."""
    runs: ClassVar[bool] = True
    """False where the backend can only build. Otherwise that counts as missing, and fails."""

    @pytest.fixture(scope="class")
    @classmethod
    def harness(cls) -> Iterator[Harness]:
        with WorkerPool(LocalHost(), TIMEOUT_S) as pool:
            (runtime,) = probe_backends(pool, [registry.choose(cls.backend)])
            probe = runtime.probe
            if not probe.can_build or (cls.runs and not probe.can_run):
                pytest.fail(f"{cls.backend} is unavailable: {probe.problem}. {probe.remedy}", False)
            yield Harness(pool, runtime, Resources(), runs=cls.runs)
