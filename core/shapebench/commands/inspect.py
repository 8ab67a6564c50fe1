"""`shapebench.inspect`: a model's interface, and what it costs at given shapes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Unpack

from shapebench.backend import TensorSpec
from shapebench.config.config import DEFAULT_TIMEOUT_S, Config
from shapebench.config.inputs import InputConfig
from shapebench.config.keywords import File, InputKeywords, refuse_unknown
from shapebench.config.models import ModelsConfig
from shapebench.containers import plain_inputs
from shapebench.experiment.context import RunContext, open_context
from shapebench.findings.finding import FindingRecord, records, sentences
from shapebench.graph import cost, interface, properties
from shapebench.graph.canonical import Status
from shapebench.graph.memory import MemoryPlan, plan_memory
from shapebench.inputs.signature import Signature
from shapebench.limits import parse_bytes
from shapebench.progress import Progress, silent


@dataclass(frozen=True)
class AtShapes:
    """The model as `fix` would write it, without the real run."""

    status: Status
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    operators: Mapping[str, int]
    weight_bytes: int
    flops: cost.Flops
    blockers: tuple[str, ...]
    memory: MemoryPlan | None
    """None unless every size is known."""
    notices: tuple[str, ...]
    warnings: tuple[str, ...]
    findings: tuple[FindingRecord, ...] = ()


@dataclass(frozen=True)
class Inspection:
    """`--json` gives the same fields."""

    model: str
    opset: int
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    symbols: Mapping[str, tuple[str, ...]]
    """Each open dimension, with the inputs that have it."""
    operators: Mapping[str, int]
    weight_bytes: int
    fixed: AtShapes | None
    max_arena_bytes: int | None
    fits: bool | None
    """Whether the arena is known to be within `max_arena_bytes`, if that is given."""
    schema_version: int = 1


def inspect(
    model: File,
    *,
    max_arena: int | str | None = None,
    timeout: float = DEFAULT_TIMEOUT_S,
    progress: Progress = silent,
    **options: Unpack[InputKeywords],
) -> Inspection:
    """Describe a model. Given shapes, or if it needs none, also describe it at those shapes.

    Each keyword is the flag of the same name, as in `dim={"batch": 1}` or `max_arena="2MB"`.
    """
    refuse_unknown(options, inspect, InputKeywords)
    config = Config(
        command=("inspect",),
        models=ModelsConfig.parse(model),
        inputs=InputConfig.parse(options),
        verify=False,
        timeout=timeout,
        guess_kept_sizes=True,
    )
    limit = None if max_arena is None else parse_bytes(max_arena, "--max-arena")
    with open_context(config, progress) as context:
        return _inspect(limit, context)


def _inspect(limit: int | None, context: RunContext) -> Inspection:
    subject = context.subject
    signature = Signature(plain_inputs(subject.inputs))
    needs_none = not signature.symbols and all(spec.shape is not None for spec in subject.inputs)
    asked = context.config.inputs.describes_inputs or limit is not None
    fixed = _at_shapes(context) if asked or needs_none or subject.source.sizes else None
    memory = fixed.memory if fixed else None
    return Inspection(
        model=subject.source.text,
        opset=properties.opset(subject.ir),
        inputs=subject.inputs,
        outputs=subject.outputs,
        symbols={
            symbol: tuple(dict.fromkeys(name for name, _ in signature.axes(symbol)))
            for symbol in signature.symbols
        },
        operators=cost.count_operators(subject.ir),
        weight_bytes=cost.weight_bytes(subject.ir),
        fixed=fixed,
        max_arena_bytes=limit,
        fits=None if limit is None else memory is not None and memory.arena_bytes <= limit,
    )


def _at_shapes(context: RunContext) -> AtShapes:
    plan = context.plan
    model, report = plan.canonical(context.subject, plan.only_shape(), plan.kept())
    findings = records([*context.findings(), *report.warnings])
    return AtShapes(
        status=report.status,
        inputs=interface.input_specs(model),
        outputs=interface.output_specs(model),
        operators=cost.count_operators(model),
        weight_bytes=cost.weight_bytes(model),
        flops=cost.count_flops(model.graph),
        blockers=report.blockers,
        memory=plan_memory(model.graph),
        notices=sentences(findings, "note"),
        warnings=sentences(findings, "warning"),
        findings=findings,
    )
