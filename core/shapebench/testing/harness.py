"""Small graphs on one backend, built in one worker and run in another, as a table's rows are."""

import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from shapebench.arrays import Array, Arrays, save_sets
from shapebench.backend import BuildJob, Feature, Resources, Unsupported
from shapebench.backends import registry
from shapebench.check.equivalence import Tolerance, compare, peak_error
from shapebench.deploy.manifest import Manifest, checksums_of
from shapebench.graph import properties
from shapebench.graph.binding import Binding
from shapebench.graph.canonical import FixSettings, canonicalize
from shapebench.graph.interface import input_specs, output_specs
from shapebench.graph.save import save
from shapebench.workers.client import Worker, WorkerError
from shapebench.workers.pool import WorkerPool
from shapebench.workers.probe import BackendInfo, Survey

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


def suited(
    model: onnx.ModelProto, frozen: Mapping[str, Array], opsets: range, unroll_loops: bool = True
) -> ir.Model:
    """The graph as the core would hand it to a backend."""
    graph = ir.from_proto(model)
    opset = min(max(properties.opset(graph), opsets[0]), opsets[-1])
    canonicalize(graph, Binding({}, frozen), FixSettings(unroll_loops=unroll_loops, opset=opset))
    return graph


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
            self._workers[role] = self.pool.start(self.runtime.choice, self.resources.threads)
        return self._workers[role]

    def call(self, role: str, op: str, **arguments: object) -> Any:
        with _plain_failures():
            return self.worker(role).call(op, **arguments)

    def build(
        self, model: str | onnx.ModelProto, frozen: Mapping[str, Array] | None = None, **job: Any
    ) -> Path:
        proto = parse(model) if isinstance(model, str) else model
        unroll = Feature.LOOPS not in self.runtime.features
        return self.build_suited(suited(proto, frozen or {}, self.runtime.opsets, unroll), **job)

    def build_suited(self, graph: ir.Model, **job: Any) -> Path:
        """The artifact, moved away from where it was built, and with its source deleted."""
        runtime, folder = self.runtime, self.pool.folder("build")
        save(graph, source := folder / "source.onnx")
        work = BuildJob(source, input_specs(graph), output_specs(graph), self.resources, **job)
        self.call("builder", "build", job=work, out=folder / "built")
        if runtime.ahead_of_time:
            source.unlink()
        return (folder / "built").rename(folder / "moved")

    def load(self, artifact: Path, requests: Sequence[Mapping[str, Array]] = ()) -> Any:
        """The session's notes. For a backend that only builds here, the test ends at this point."""
        if not self.runs:
            pytest.skip(f"built, but not run: {self.runtime.probe.problem}")
        self.call("runner", "hold", requests=save_sets(self.pool.folder("requests"), requests))
        return self.call("runner", "load", artifact=artifact)["notes"]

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
        worker.send("block", previous=0, requests=[0], seconds=1)
        for _ in range(150):
            counts.append(_ready_threads(worker.pid))
            time.sleep(0.005)
        with _plain_failures():
            calls = worker.wait()
        cores: int = round(calls["cpu_ns"] / calls["wall_ns"])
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
        raise AssertionError(f"{error.op} failed: {error}\n{error.log}") from None


@contextmanager
def may_decline() -> Iterator[None]:
    try:
        yield
    except Unsupported as reason:
        pytest.skip(f"declined: {reason}")


class Suite:
    """Tests of the backend that a subclass names."""

    backend: ClassVar[str]
    """As after `-b`: a name, perhaps with options."""
    runs: ClassVar[bool] = True
    """False where the backend can only build. Otherwise that counts as missing, and fails."""

    @pytest.fixture(scope="class")
    @classmethod
    def harness(cls) -> Iterator[Harness]:
        with WorkerPool(timeout=120) as pool:
            (runtime,) = Survey(pool, [registry.choose(cls.backend)]).answers()
            probe = runtime.probe
            if not probe.can_build or (cls.runs and not probe.can_run):
                pytest.fail(f"{cls.backend} is unavailable: {probe.problem}. {probe.remedy}", False)
            yield Harness(pool, runtime, Resources(), runs=cls.runs)
