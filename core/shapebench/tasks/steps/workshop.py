"""From a model to artifacts: a canonical graph that suits each backend, then its build."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from shapebench.artifacts.builder import Artifact, build_artifact
from shapebench.artifacts.cache import Cache
from shapebench.backend import BuildJob, Feature, Resources, Unsupported
from shapebench.check.reference import ModelRunner, Reference
from shapebench.check.verify import Fixed, write_fixed
from shapebench.errors import Error, listing
from shapebench.files import MB, files_in, sha256, size_of
from shapebench.graph.canonical import FixSettings
from shapebench.hosts.machine import free_memory, usable_cores
from shapebench.inputs.dynamic_dims import DynamicDims
from shapebench.inputs.plan import InputPlan, LoadedModel
from shapebench.inputs.signature import InputShapes
from shapebench.measure.rows import Problem
from shapebench.progress import Progress
from shapebench.results.document import Build
from shapebench.workers.client import WorkerError
from shapebench.workers.pool import WorkerPool
from shapebench.workers.probe import BackendInfo

BUILD_BYTES = 1000 * MB
COPIES_OF_WEIGHTS = 6
"""With `BUILD_BYTES`, a generous guess at a compiler's peak."""

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Graph:
    fixed: Fixed
    hash: str


@dataclass(eq=False)
class Blueprint:
    """A model at one shape, or with some dimensions kept open."""

    plan: InputPlan
    subject: LoadedModel
    point: InputShapes
    kept: DynamicDims | None
    reference: Reference | None
    """What its graphs are verified against."""
    graphs: dict[FixSettings, Graph | Error] = field(default_factory=dict)

    @property
    def build(self) -> Build:
        return "dynamic" if self.kept else "static"


@dataclass(frozen=True, eq=False)
class Order:
    runtime: BackendInfo
    blueprint: Blueprint
    original: bool = False
    """The user's own file, and not a graph of ours."""
    bundled: bool = False


class Workshop:
    def __init__(
        self,
        pool: WorkerPool,
        cache: Cache,
        runner: ModelRunner,
        resources: Resources,
        progress: Progress,
    ) -> None:
        self.pool, self.runner, self.progress = pool, runner, progress
        self._cache, self._resources = cache, resources
        self._built: dict[object, Artifact | Problem] = {}

    def graph(self, blueprint: Blueprint, settings: FixSettings = FixSettings()) -> Graph:  # noqa: B008
        if settings not in blueprint.graphs:
            try:
                blueprint.graphs[settings] = self._write(blueprint, settings)
            except Error as error:
                blueprint.graphs[settings] = error
        if isinstance(found := blueprint.graphs[settings], Error):
            raise found
        return found

    def suited(self, blueprint: Blueprint, runtime: BackendInfo) -> Graph:
        """The graph with its loops unrolled and its opset converted, if the backend needs that."""
        if blueprint.kept and Feature.DYNAMIC_SHAPES not in runtime.features:
            raise Unsupported("it takes no dynamic shapes")
        plain = self.graph(blueprint).fixed
        nearest = min(max(plain.opset, runtime.opsets.start), runtime.opsets.stop - 1)
        unroll = Feature.LOOPS in plain.features - runtime.features
        settings = FixSettings(
            unroll_loops=unroll, opset=None if nearest == plain.opset else nearest
        )
        try:
            graph = self.graph(blueprint, settings)
        except Error as error:
            need = f"opset {nearest}, not {plain.opset}" if settings.opset else "loops unrolled"
            raise Unsupported(f"it needs {need}, and {error.cause}") from error
        if lacking := graph.fixed.features - runtime.features:
            blockers = graph.fixed.report.blockers
            where = f" ({listing(blockers, 2)})" if Feature.VALUE_DEPENDENT_SIZES in lacking else ""
            raise Unsupported(f"it takes no {listing(sorted(f.value for f in lacking))}{where}")
        return graph

    def ranges(self, blueprint: Blueprint, fixed: Fixed) -> dict[str, tuple[Shape, Shape]]:
        every = blueprint.plan.ranges(blueprint.kept) if blueprint.kept else {}
        return {spec.name: every[spec.name] for spec in fixed.inputs if spec.name in every}

    def fill(self, orders: Sequence[Order]) -> list[Artifact | Problem]:
        """Build each, several at a time. The same order is built only once."""
        keys = [(str(o.runtime.choice), o.blueprint, o.original, o.bundled) for o in orders]
        jobs = {}
        for key, order in zip(keys, orders, strict=True):
            if key not in self._built:
                try:
                    jobs[key] = order, *self._job(order)
                except Unsupported as error:
                    self._built[key] = Problem("unsupported", str(error), "graph")
                except Error as error:
                    self._built[key] = Problem("failed", str(error), "graph")
        self.runner.close()
        # Compilers come last by name and take longest, so they start first.
        queue = sorted(jobs, key=lambda key: key[0], reverse=True)
        sizes = [size_of(job.model.parent) for order, job, _ in jobs.values() if not order.original]
        fit = free_memory() // (BUILD_BYTES + COPIES_OF_WEIGHTS * max(sizes, default=0))
        # A compiler for a GPU times its kernels, which another build there would disturb.
        on_cpu = all(order.runtime.probe.device == "CPU" for order, _, _ in jobs.values())
        at_once = min(usable_cores(), fit) if on_cpu else 1
        built = self.pool.map(lambda key: self._build(*jobs[key]), queue, at_once)
        self._built.update(zip(queue, built, strict=True))
        return [self._built[key] for key in keys]

    def _write(self, blueprint: Blueprint, settings: FixSettings) -> Graph:
        plan, subject, reference = blueprint.plan, blueprint.subject, blueprint.reference
        self.progress(f"Making the {blueprint.build} graph of {subject.source.label}")
        binding = plan.binding(subject, blueprint.point, blueprint.kept)
        out = self.pool.folder("graph") / "model.onnx"
        answers = (lambda: reference) if reference else None
        fixed = write_fixed(subject.source.path, binding, settings, out, answers, self.runner)
        hashes = "".join(map(sha256, files_in(out.parent)))
        return Graph(fixed, hashlib.sha256(hashes.encode()).hexdigest())

    def _job(self, order: Order) -> tuple[BuildJob, str]:
        plan, subject = order.blueprint.plan, order.blueprint.subject
        if order.original:
            path = subject.source.path.absolute()
            return BuildJob(path, plan.fed(subject), subject.outputs, self._resources), ""
        graph = self.suited(order.blueprint, order.runtime)
        fixed, resources = graph.fixed, replace(self._resources, bundled=order.bundled)
        own = {spec.name for spec in fixed.inputs}
        values = {n: (s.low, s.high) for n, s in plan.given.ranges.items() if n in own}
        ranges = self.ranges(order.blueprint, fixed)
        return BuildJob(
            fixed.path, fixed.inputs, fixed.outputs, resources, ranges, values
        ), graph.hash

    def _build(self, order: Order, job: BuildJob, graph_hash: str) -> Artifact | Problem:
        if not order.original:
            self.progress(f"Building {order.runtime.choice} {order.blueprint.build}")
        try:
            artifact = build_artifact(self.pool, self._cache, order.runtime, job, graph_hash)
        except WorkerError as error:
            return Problem.of(error, "build")
        size = order.blueprint.subject.size
        return replace(artifact, size=size) if order.original else artifact
