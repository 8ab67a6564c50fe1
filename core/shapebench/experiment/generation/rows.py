"""The rows of `generate`, and their builds: an artifact for each part, in one folder."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from shapebench.artifacts.builder import Artifact
from shapebench.artifacts.sharing import notes_together, size_together, write_together
from shapebench.backend import Feature
from shapebench.backends import reference
from shapebench.backends.info import BackendInfo
from shapebench.deploy.generation.layout import Layout
from shapebench.experiment.build import Builder, BuildRequest
from shapebench.experiment.generation.cases import DecoderWorkload
from shapebench.experiment.generation.programs import Program
from shapebench.experiment.graphs import PartGraph
from shapebench.experiment.problems import NotBuilt, Problem
from shapebench.experiment.rows import BuiltRow, RowSpec
from shapebench.graph import properties
from shapebench.graph.passes.lower_fused import fused_operators
from shapebench.inputs.decoders.decoder import Decoder
from shapebench.inputs.decoders.wiring import writes_in_place
from shapebench.results.document import Build
from shapebench.workers.pool import WorkerPool

ONE_BY_ONE = "It reads a prompt token by token, as the export takes only one beside a cache."


def case_of(spec: RowSpec) -> DecoderWorkload:
    assert isinstance(spec.case, DecoderWorkload)
    return spec.case


def plan_rows(cases: Sequence[DecoderWorkload], backends: Sequence[BackendInfo]) -> list[RowSpec]:
    """In the order in which they are shown, with the untouched model first."""
    rows: dict[str, RowSpec] = {}
    for subject in (case for case in cases if case.model.role == "subject"):
        others = [case for case in cases if case.id == subject.id and case is not subject]
        for backend in sorted(backends, key=lambda each: not reference.opens_original(each)):
            for build in _builds(subject, backend):
                beside = [_row(case, backend, build) for case in others]
                twin = next((row.id for row in beside if row.case.model.role == "baseline"), None)
                rows |= {
                    r.id: r for r in (replace(_row(subject, backend, build), twin=twin), *beside)
                }
    return list(rows.values())


def build_rows(rows: Sequence[RowSpec], builder: Builder, pool: WorkerPool) -> list[BuiltRow]:
    requests = {row: _requests(row) for row in rows}
    every = [request for each in requests.values() for request in each]
    built, folders = dict(zip(every, builder.build_all(every), strict=True)), {}

    def with_outcome(row: RowSpec) -> BuiltRow:
        program, probe = case_of(row).programs[row.build], row.backend.probe
        if not probe.can_build:
            return BuiltRow(row, None, Problem.not_here(probe))
        outcomes = [built[request] for request in requests[row]]
        for problem in (each for each in (program, *outcomes) if isinstance(each, Problem)):
            return BuiltRow(row, None, problem)
        parts = [each for each in outcomes if isinstance(each, Artifact)]
        if (key := tuple(part.folder for part in parts)) not in folders:
            folders[key] = _write(pool.folder("generator"), _layout(row), parts)
        whole = _as_one(folders[key], parts, row)
        return BuiltRow(row, whole, None if probe.can_run else Problem.not_here(probe))

    return [with_outcome(row) for row in rows]


def write_generator(row: RowSpec, builder: Builder, folder: Path) -> Layout:
    """With all that it needs: the untouched model, which its row only points at, is copied."""
    requests = _requests(row)
    if not row.backend.ahead_of_time:
        requests = [replace(r, resources=replace(r.resources, bundled=True)) for r in requests]
    parts = []
    for part in builder.build_all(requests):
        if isinstance(part, Problem):
            raise NotBuilt(str(row.backend.spec), part)
        parts.append(part.to_keep())
    _write(folder, layout := _layout(row), parts)
    return layout


def _builds(case: DecoderWorkload, backend: BackendInfo) -> Iterator[Build]:
    """Where another build is possible, lacking one is not worth a row."""
    can: Mapping[Build, bool] = {
        "original": not reference.is_reference(backend.spec) and _takes(backend, case.decoder),
        "dynamic": Feature.DYNAMIC_SHAPES in backend.features,
        "static": True,
    }
    if reference.opens_original(backend):
        can = {"original": True}
    builds = [build for build in case.programs if can.get(build)]
    if not builds and not reference.is_reference(backend.spec):
        builds = list(case.programs)
    yield from builds if backend.probe.can_build else builds[-1:]


def _takes(backend: BackendInfo, decoder: Decoder) -> bool:
    """Whether it can be given the export as it is."""
    models = [model.ir for model in decoder.parts.values()]
    own, fused = backend.fused_operators, frozenset().union(*map(fused_operators, models))
    in_range = all(properties.opset(model) in backend.opsets for model in models)
    return backend.features == frozenset(Feature) and in_range and ("*" in own or fused <= own)


def _row(case: DecoderWorkload, backend: BackendInfo, build: Build) -> RowSpec:
    across = case.across_ladder if build == "static" else None
    sets = case.reference + across if across else case.reference
    checker = case.verifier.checker(sets, backend.precision)
    is_foreign = build == "original" and not reference.opens_original(backend)
    if is_foreign and not _takes(backend, case.decoder):
        declined = Problem("unsupported", "it takes only a canonical graph", "graph")
        case = replace(case, programs={build: declined})
    graph = PartGraph(model=case.model, binding=None)
    return RowSpec(case, backend, graph, build, replace(checker, original=case.original))


def _requests(row: RowSpec) -> list[BuildRequest]:
    program, is_static = case_of(row).programs[row.build], row.build == "static"
    if isinstance(program, Problem) or not row.backend.probe.can_build:
        return []
    resources = replace(row.case.resources, bundled=is_static, shares_weights=is_static)
    return [BuildRequest(row.backend, graph, resources) for graph in program.graphs]


def _layout(row: RowSpec) -> Layout:
    program, decoder = case_of(row).programs[row.build], case_of(row).decoder
    assert isinstance(program, Program)
    keeps_operator = row.build != "static" and reference.is_reference(row.backend.spec)
    in_place = keeps_operator and writes_in_place(decoder.model, decoder.wiring)
    return replace(program.layout, in_place=in_place)


def _write(folder: Path, layout: Layout, parts: Sequence[Artifact]) -> Path:
    write_together(folder, {p.folder: each for p, each in zip(layout.parts, parts, strict=True)})
    layout.write(folder)
    return folder


def _as_one(folder: Path, parts: Sequence[Artifact], row: RowSpec) -> Artifact:
    layout, manifests = _layout(row), [part.manifest for part in parts]
    remarks = [remark for each in manifests for remark in each.notes.remarks]
    is_slow = row.build == "static" and case_of(row).prompts.longest > 2
    remarks += [ONE_BY_ONE] * (is_slow and all(part.role != "chunk" for part in layout.parts))
    notes = replace(
        notes_together(manifests[-1].notes, parts), remarks=tuple(dict.fromkeys(remarks))
    )
    manifest = replace(manifests[-1], notes=notes, build_s=sum(each.build_s for each in manifests))
    size = size_together(parts) if row.backend.ahead_of_time else sum(p.size for p in parts)
    return Artifact(folder, manifest, size, cached=all(part.cached for part in parts))
