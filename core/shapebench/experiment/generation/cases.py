"""Each decoder on each workload: its right logits, and the programs that its rows run."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from shapebench.arrays import Arrays
from shapebench.backend import Unsupported
from shapebench.check.reference import Reference, ReferenceRun
from shapebench.check.tokens import forced, greedy
from shapebench.config.generation import GenerationConfig
from shapebench.config.inputs import InputConfig
from shapebench.errors import Error
from shapebench.experiment.build import Builder
from shapebench.experiment.cases import ModelWorkload
from shapebench.experiment.context import RunContext
from shapebench.experiment.generation import programs
from shapebench.experiment.generation.ladder import Ladder, choose_ladder
from shapebench.experiment.generation.programs import Program
from shapebench.experiment.generation.verify import Verified, Verifier
from shapebench.experiment.graphs import NotFixed
from shapebench.experiment.problems import Problem
from shapebench.graph.cost import weights_read
from shapebench.inputs.decoders.decoder import Decoder
from shapebench.inputs.decoders.prompts import Prompts, cache_bytes, check_room
from shapebench.inputs.distribution import ShapeDistribution
from shapebench.inputs.signature import InputShapes
from shapebench.inputs.workload import WorkloadData
from shapebench.results.document import Build


@dataclass(frozen=True, eq=False, kw_only=True)
class DecoderWorkload(ModelWorkload):
    verifier: Verifier
    prompts: Prompts
    programs: Mapping[Build, Program | Problem]
    ladder: Ladder
    weight_bytes: int
    """Those that a step reads."""
    original: Sequence[Arrays]
    """The logits of the user's own model, whose tokens every row is fed."""
    across_ladder: Reference | None = None
    """What static rows are checked on too, as the workload may leave some of their graphs out."""

    @property
    def decoder(self) -> Decoder:
        return self.verifier.decoder

    def bytes_read(self, depth: float) -> float:
        """The least that a step must read, however it is built. An encoder's cache is left out."""
        return self.weight_bytes + cache_bytes(self.decoder.wiring, 1) * depth


def prepare_decoders(
    decoders: Sequence[Decoder],
    workloads: Sequence[Prompts],
    builds: Collection[Build],
    ladder: Ladder,
    context: RunContext,
    builder: Builder,
) -> list[DecoderWorkload]:
    """The first of the decoders is the subject."""
    cases: list[DecoderWorkload] = []
    for decoder in decoders:
        like = {case.id: case for case in cases if case.model.role == "subject"}
        cases += _prepare(decoder, workloads, like, builds, ladder, context, builder)
    return cases


def ladder_for(
    decoders: Sequence[Decoder],
    workloads: Sequence[Prompts],
    config: GenerationConfig,
    inputs: InputConfig,
    kept: bool,
) -> Ladder:
    for decoder in decoders:
        check_room(decoder, workloads, config, inputs)
    spans = [(each.longest, each.longest + each.new_tokens) for each in workloads]
    most = min(filter(None, (each.wiring.most_positions for each in decoders)), default=None)
    return choose_ladder(spans, config, most, kept)


def _prepare(
    decoder: Decoder,
    workloads: Sequence[Prompts],
    like: Mapping[str, DecoderWorkload],
    builds: Collection[Build],
    ladder: Ladder,
    context: RunContext,
    builder: Builder,
) -> list[DecoderWorkload]:
    context.progress(f"Generating with {decoder.model.label} for reference")
    requests = [request for each in workloads for request in each.requests]
    longest = max(each.longest + each.new_tokens for each in workloads)
    as_it_is = programs.original(decoder, requests, longest)
    verifier = Verifier(decoder, as_it_is.files(builder), context, builder)
    short = verifier.wiring(requests[0])
    runs = [_reference(each, like.get(each.id), verifier) for each in workloads]

    shared: dict[Build, Program | Problem] = {"original": as_it_is}
    # An encoder of text is fixed at each workload's own length.
    apart = [[each] for each in workloads] if decoder.wiring.encoder_tokens else [workloads]
    statics = {
        each.id: found
        for group in (apart if "static" in builds else [])
        for found in [_static(verifier, group, ladder)]
        for each in group
    }
    if "dynamic" in builds:
        shared["dynamic"] = _dynamic(verifier, requests, longest, short)

    def case(prompts: Prompts, run: Reference) -> DecoderWorkload:
        own, across = dict(shared), None
        if isinstance(static := statics.get(prompts.id), Verified):
            own["static"] = static.program
            across = static.reference if any(prompts is group[-1] for group in apart) else None
        elif static:
            own["static"] = static
        subject = like.get(prompts.id)
        return DecoderWorkload(
            model=decoder.model,
            workload=subject.workload if subject else _workload(prompts, run, ladder),
            items=1,
            reference=ReferenceRun(run.inputs, run.outputs, file=decoder.model.file),
            tolerance=context.config.tolerance,
            graphs={},
            resources=context.resources,
            verifier=verifier,
            prompts=prompts,
            ladder=ladder,
            weight_bytes=weights_read(decoder.model.ir),
            programs={build: own[build] for build in builds},
            original=(subject.reference if subject else run).outputs,
            across_ladder=across,
        )

    return [*map(case, workloads, runs)]


def _reference(prompts: Prompts, subject: DecoderWorkload | None, verifier: Verifier) -> Reference:
    runner, files = verifier.context.reference, verifier.files
    if subject:
        return forced(runner, files, subject.reference.inputs)
    return greedy(runner, files, [(request, prompts.new_tokens) for request in prompts.requests])


def _workload(prompts: Prompts, run: Reference, ladder: Ladder) -> WorkloadData:
    point = InputShapes({}, {})
    traffic = ShapeDistribution(prompts.id, "shape", [point], [point, point])
    lengths = [prompts.new_tokens] * len(prompts.requests)
    climbs = any(0 <= size - prompts.longest + 1 < prompts.new_tokens for size in ladder.sizes[:-1])
    varied = climbs or len(lengths) > 1
    return WorkloadData(traffic, run.inputs, None, (), sequences=lengths, varied=varied)


def _static(verifier: Verifier, workloads: Sequence[Prompts], ladder: Ladder) -> Verified | Problem:
    requests = [request for each in workloads for request in each.requests]

    def make(ladder: Ladder) -> Program:
        return programs.static(verifier.decoder, requests, ladder, verifier.builder)

    try:
        return verifier.static(make, ladder, requests[0])
    except Unsupported as reason:
        return Problem("unsupported", str(reason), "graph")


def _dynamic(
    verifier: Verifier, requests: Sequence[Arrays], longest: int, short: Reference
) -> Program | Problem:
    try:
        program = programs.dynamic(verifier.decoder, requests, longest, verifier.builder)
        if (found := verifier.rewrite(program, short)).status == "mismatch":
            raise NotFixed(f"The output {found.reason}.")
    except Error as error:
        return Problem("failed", str(error), "graph")
    return program
