"""`shapebench.inspect`: a model's interface, and what it costs at given shapes."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Unpack

from shapebench.backend import TensorSpec
from shapebench.graph import cost, interface, properties
from shapebench.graph.canonical import Status, canonicalize
from shapebench.graph.load import load
from shapebench.graph.memory import MemoryPlan, plan_memory
from shapebench.inputs.options import InputOptions
from shapebench.inputs.plan import InputPlan, LoadedModel
from shapebench.inputs.signature import Signature
from shapebench.inputs.source import find
from shapebench.limits import Limits, parse_bytes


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
    model: str | os.PathLike[str],
    *,
    max_arena: int | str | None = None,
    **options: Unpack[InputOptions],
) -> Inspection:
    """Describe a model. Given shapes, or if it needs none, also describe it at those shapes.

    Each keyword is the flag of the same name, as in `dim={"batch": 1}` or `max_arena="2MB"`.
    """
    limit = None if max_arena is None else parse_bytes(max_arena, "--max-arena")
    subject = LoadedModel.open(find(model), Limits.of(options.get("limit")))
    signature = Signature(subject.inputs)
    needs_none = not signature.symbols and all(spec.shape is not None for spec in subject.inputs)
    fixed = None
    asked = any(given for name, given in options.items() if name != "limit")
    if asked or limit is not None or needs_none or subject.source.sizes:
        fixed = _at_shapes(subject, InputPlan([subject], options, "inspect"))
    memory = fixed.memory if fixed else None
    return Inspection(
        model=subject.source.text,
        opset=properties.opset(subject.model),
        inputs=subject.inputs,
        outputs=subject.outputs,
        symbols={
            symbol: tuple(dict.fromkeys(name for name, _ in signature.axes(symbol)))
            for symbol in signature.symbols
        },
        operators=cost.count_operators(subject.model),
        weight_bytes=cost.weight_bytes(subject.model),
        fixed=fixed,
        max_arena_bytes=limit,
        fits=None if limit is None else memory is not None and memory.arena_bytes <= limit,
    )


def _at_shapes(subject: LoadedModel, plan: InputPlan) -> AtShapes:
    model = load(subject.source.path)
    report = canonicalize(model, plan.binding(subject, plan.only_shape(), plan.kept()))
    return AtShapes(
        status=report.status,
        inputs=interface.input_specs(model),
        outputs=interface.output_specs(model),
        operators=cost.count_operators(model),
        weight_bytes=cost.weight_bytes(model),
        flops=cost.count_flops(model.graph),
        blockers=report.blockers,
        memory=plan_memory(model.graph),
        notices=tuple(plan.notices()),
        warnings=(*plan.warnings(), *report.warnings),
    )
