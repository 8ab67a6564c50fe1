"""From a model to artifacts: a canonical graph that suits each backend, then its build."""

import functools
import hashlib
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Self, TypeGuard

from shapebench.artifacts.builder import Artifact, build_artifact
from shapebench.artifacts.cache import Cache
from shapebench.backend import BuildJob, Feature, Resources, Unsupported
from shapebench.backends import reference
from shapebench.backends.info import BackendInfo
from shapebench.check.verify import Fixed, NotEquivalent, Verifier, write_fixed
from shapebench.errors import Error, listing
from shapebench.experiment.context import RunContext
from shapebench.experiment.graphs import GraphSpec, NotFixed, PartGraph, adapt_graph
from shapebench.experiment.problems import Problem
from shapebench.experiment.zipmaps import only_zipmaps, telling_of_zipmaps
from shapebench.files import MB, files_in, sha256
from shapebench.graph.canonical import FixSettings, ModelCannotRun
from shapebench.inputs.signature import InputShapes
from shapebench.workers.client import WorkerError

BUILD_BYTES = 1000 * MB
COPIES_OF_WEIGHTS = 6
"""With `BUILD_BYTES`, a generous guess at a compiler's peak."""
_LOWERED = "The fused operators that it lacks were lowered to standard ones."

Shape = tuple[int, ...]

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class CanonicalGraph(Fixed):
    sha256: str


@dataclass(frozen=True, eq=False)
class BuildRequest:
    backend: BackendInfo
    graph: GraphSpec
    resources: Resources
    second: InputShapes | None = None
    """A shape that runs, and is not the timed one."""


Job = tuple[BuildRequest, BuildJob, str]
"""With the hash of its graph."""


class Builder:
    """Makes each graph and each artifact once. They last until the `with` block ends."""

    def __init__(self, context: RunContext, to_time: bool = False) -> None:
        """`to_time`: launches will follow, which want each artifact read afresh from the disk."""
        self._context, self._cache, self._to_time = context, Cache(), to_time
        self._graphs: dict[tuple[GraphSpec, FixSettings], CanonicalGraph | Error] = {}
        self.resources = context.resources
        self._copy_of = functools.cache(
            lambda model: model.copy_to(context.pool.folder("original"))
        )
        self._built: dict[object, Artifact | Problem] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cache.__exit__()

    def graph(self, spec: GraphSpec, settings: FixSettings = FixSettings()) -> CanonicalGraph:  # noqa: B008
        if (spec, settings) not in self._graphs:
            try:
                self._graphs[spec, settings] = self._write(spec, settings)
            except NotEquivalent as error:  # Only `fix` can skip the check.
                self._graphs[spec, settings] = NotEquivalent(error.fault, way_out="")
            except ModelCannotRun as error:
                self._graphs[spec, settings] = NotFixed(error.reason)
            except Error as error:
                self._graphs[spec, settings] = error
            except Exception as error:
                logger.info("An internal error in the fixer", exc_info=True)
                self._graphs[spec, settings] = NotFixed(f"{type(error).__name__}: {error}")
        if isinstance(found := self._graphs[spec, settings], Error):
            raise found
        return found

    def graphs(self) -> Mapping[GraphSpec, CanonicalGraph]:
        """Those that were made, as they are before any backend's needs."""
        return {
            spec: graph
            for (spec, settings), graph in self._graphs.items()
            if settings == FixSettings() and isinstance(graph, CanonicalGraph)
        }

    def adapted(self, spec: GraphSpec, backend: BackendInfo) -> CanonicalGraph:
        """The graph as this backend gets it. Raises `Unsupported` if it cannot take it."""
        if spec.kind == "dynamic" and Feature.DYNAMIC_SHAPES not in backend.features:
            raise Unsupported("it takes no dynamic shapes")
        zipmaps = backend.containers or not only_zipmaps(spec.model)

        def fix(settings: FixSettings) -> CanonicalGraph:
            return self.graph(spec, replace(settings, zipmaps=zipmaps))

        graph = adapt_graph(fix, backend.features, backend.opsets, backend.fused_operators)
        if lacking := graph.features - backend.features:
            blockers = graph.report.blockers
            where = f" ({listing(blockers, 2)})" if Feature.VALUE_DEPENDENT_SIZES in lacking else ""
            raise Unsupported(f"it takes no {listing(sorted(f.value for f in lacking))}{where}")
        return graph

    def ranges(self, spec: GraphSpec, graph: Fixed) -> dict[str, tuple[Shape, Shape]]:
        own = spec.ranges if isinstance(spec, PartGraph) else {}
        every = self._context.plan.ranges(spec.kept) if spec.kept else own
        return {port.name: every[port.name] for port in graph.inputs if port.name in every}

    def build_all(self, requests: Sequence[BuildRequest]) -> list[Artifact | Problem]:
        """Several at a time."""
        keys = [(str(each.backend.spec), each.graph, each.resources) for each in requests]
        jobs = {}
        for key, request in zip(keys, requests, strict=True):
            if key not in self._built:
                try:
                    jobs[key] = request, *self._job(request)
                except Unsupported as error:
                    self._built[key] = Problem("unsupported", str(error), "graph")
                except Error as error:
                    self._built[key] = Problem("failed", str(error), "graph")
        self._context.reference.close()
        self._context.run_node.close()
        # Compilers come last by name and take longest, most of all on a dynamic graph.
        queue = sorted(jobs, key=lambda key: (key[0], key[1].kind == "dynamic"), reverse=True)
        at_once = self._at_once([request for request, *_ in jobs.values()])
        built = self._build_each([jobs[key] for key in queue], at_once)
        self._context.pool.stand_down()
        self._built.update(zip(queue, built, strict=True))
        return [self._built[key] for key in keys]

    def _build_each(self, jobs: Sequence[Job], at_once: int) -> list[Artifact | Problem]:
        """The disk works on one artifact while the cores build the next."""
        pool = self._context.pool
        # Such jobs may share an artifact, and one's check of its files would undo the other's
        # reading. They are left to the first launch.
        alike = Counter((request.backend.spec.name, graph) for request, _, graph in jobs)

        def build(job: Job) -> Artifact | Problem:
            is_early = self._to_time and alike[job[0].backend.spec.name, job[2]] == 1
            if isinstance(outcome := self._build(*job), Artifact) and is_early:
                disk.submit(pool.host.cache_pages, pool.host.put(outcome.folder), afresh=True)
            return outcome

        with ThreadPoolExecutor() as disk:  # It is idle again before anything is timed.
            return pool.map(build, jobs, at_once)

    def _at_once(self, requests: Sequence[BuildRequest]) -> int:
        # A compiler for a GPU times its kernels too, which another build there would disturb.
        backends = [each.backend for each in requests]
        if any(each.times_kernels or each.probe.device != "CPU" for each in backends):
            return 1
        hosts = self._context.pool.host, self._context.pool.local.host
        built = (each for each in requests if not reference.opens_original(each.backend))
        largest = max((each.graph.model.size for each in built), default=0)
        need = BUILD_BYTES + COPIES_OF_WEIGHTS * largest
        return min(min(host.fast_cores(), host.free_memory() // need) for host in hosts)

    def _write(self, spec: GraphSpec, settings: FixSettings) -> CanonicalGraph:
        context, model = self._context, spec.model
        context.progress(f"Making the {spec.kind} graph of {model.label}")
        own = spec.binding if isinstance(spec, PartGraph) else None
        binding = own or context.plan.binding(model, spec.point, spec.kept)
        out = context.pool.folder("graph") / "model.onnx"
        # Verifying a graph reads its inner shapes, which other runtimes need not keep.
        can_verify = reference.is_reference(context.reference.backend) and own is None
        verifier = (
            Verifier(context.reference, lambda _: (spec.reference, ())) if can_verify else None
        )
        fixed = write_fixed(model.source.path, binding, settings, out, context.run_node, verifier)
        hashes = "".join(map(sha256, files_in(out.parent)))
        return CanonicalGraph(**vars(fixed), sha256=hashlib.sha256(hashes.encode()).hexdigest())

    def _job(self, request: BuildRequest) -> tuple[BuildJob, str]:
        context, model, resources = self._context, request.graph.model, request.resources
        path = model.source.path.absolute()
        if _is_as_given(spec := request.graph):
            hashes = "".join(model.hashes) if request.backend.ahead_of_time else ""
            if not reference.is_reference(request.backend.spec):  # A plugin may take the folder.
                path = self._copy_of(model)
            return BuildJob(path, model.required, model.outputs, resources, spec.ranges), hashes
        if reference.opens_original(request.backend):
            return BuildJob(path, context.plan.fed(model), model.outputs, resources), ""
        graph = self.adapted(request.graph, request.backend)
        own, spans = {port.name for port in graph.inputs}, context.config.inputs.ranges
        values = {name: (span.low, span.high) for name, span in spans.items() if name in own}
        ranges = self.ranges(request.graph, graph)
        job = BuildJob(graph.path, graph.inputs, graph.outputs, resources, ranges, values)
        if request.backend.probe.device != "CPU":  # On a CPU, one build serves other runs too.
            known = (request.second or request.graph.point).shapes
            job = replace(job, usual_shapes={name: known[name] for name in ranges if name in known})
        return job, graph.sha256

    def _build(self, request: BuildRequest, job: BuildJob, graph_hash: str) -> Artifact | Problem:
        backend, pool = request.backend, self._context.pool
        original = reference.opens_original(backend)
        untouched = original or _is_as_given(request.graph)
        if not original:
            kind = "original" if untouched else request.graph.kind
            self._context.progress(f"Building {backend.spec} {kind}")
        try:
            artifact = build_artifact(pool, self._cache, backend, job, graph_hash)
        except WorkerError as error:
            return Problem.of(error, "build")
        artifact = telling_of_zipmaps(artifact, request.graph.model)
        if not untouched and self.adapted(request.graph, backend).report.lowered:
            artifact = artifact.remarking(_LOWERED)
        return replace(artifact, size=request.graph.model.size) if original else artifact


def _is_as_given(spec: GraphSpec) -> TypeGuard[PartGraph]:
    return isinstance(spec, PartGraph) and spec.binding is None
