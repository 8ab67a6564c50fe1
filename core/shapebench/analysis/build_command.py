"""The `shapebench build` command that makes a recommended row's artifact again."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from shapebench.experiment.context import RunContext
from shapebench.experiment.rows import BuiltRow, RowSpec
from shapebench.inputs.dynamic_dims import DynamicDims
from shapebench.inputs.signature import InputShapes, Term, size_at
from shapebench.results.document import Recommendation, Result


def with_build_commands(result: Result, rows: Sequence[BuiltRow], context: RunContext) -> Result:
    specs = {row.id: row.spec for row in rows}
    swept = len({_threads(spec) for spec in specs.values()}) > 1

    def with_command(advice: Recommendation) -> Recommendation:
        if not advice.use or not (spec := specs[advice.use[0]]).backend.ahead_of_time:
            return advice
        if spec.lossy:  # Only a search gives it again.
            return advice
        command = _command(spec, _folder(spec, context, swept), context)
        return advice.model_copy(update={"command": command})

    advice = [*map(with_command, result.recommendations)]
    return result.model_copy(update={"recommendations": advice})


def _threads(spec: RowSpec) -> int:
    """An artifact serves one request at a time, so it gets one caller's share."""
    return max(1, spec.case.resources.threads // spec.case.resources.concurrency)


def _command(spec: RowSpec, out: str, context: RunContext) -> str:
    config, plan = context.config, context.plan
    kept = spec.case.graphs["dynamic"].kept if spec.build == "dynamic" else None
    # One dynamic build serves a whole sweep.
    point = (plan.traffic[0] if kept else spec.case.workload.traffic).extremes[1]
    # `build` takes one shape, so it cannot take a folder of samples either.
    restated = {"--dim", "--shape", "--keep", "--range", "--workload"}
    restated |= {"--inputs"} if spec.case.workload.traffic.kind == "samples" else set()
    typed = zip(config.inputs.flags[::2], config.inputs.flags[1::2], strict=True)
    flags = [*_sizes(point, kept, context), *_ranges(point, kept, context)]
    flags += [word for pair in typed if pair[0] not in restated for word in pair]
    flags += config.check_flags
    flags += config.host_flags
    flags += ["-b", str(spec.backend.spec), "--threads", str(_threads(spec)), "-o", out]
    bare = replace(config, inputs=replace(config.inputs, flags=()))
    return bare.command_line(spec.case.model.source.text, "build", *flags)


def _sizes(point: InputShapes, kept: DynamicDims | None, context: RunContext) -> Iterator[str]:
    """By the model's own symbols, but for an input whose shape does not follow from those."""
    plan, signature = context.plan, context.plan.signature
    symbols, shapes = [], []
    for name, shape in point.shapes.items():
        own, wanted = signature.terms.get(name), kept.terms[name] if kept else shape
        follows = (
            own is not None
            and name not in plan.given.shapes
            and tuple(size_at(term, point.sizes) for term in own) == shape
        )
        terms = own or () if follows else wanted
        symbols += [symbol for term in terms for symbol in signature.parts(term)]
        if not follows:
            shapes += ["--shape", f"{name}:{'x'.join(map(_spelled, terms)) or 'scalar'}"]
    if sizes := [f"{symbol}={point.sizes[symbol]}" for symbol in dict.fromkeys(symbols)]:
        yield from ("--dim", ",".join(sizes))
    yield from shapes
    if kept:
        yield from ("--keep", ",".join(kept.symbols))


def _spelled(term: Term) -> str:
    return f"({term})" if isinstance(term, str) else str(term)


def _ranges(point: InputShapes, kept: DynamicDims | None, context: RunContext) -> Iterator[str]:
    """Of inputs' values, and those that `build`, which sees one shape, would not choose itself."""
    plan = context.plan
    spans = {name: span for name, span in plan.typed_ranges.items() if name in plan.signature.specs}
    if kept:
        default = kept.affordable({}, [point])
        built = plan.built_spans(kept)
        # A range that is given changes how the others are narrowed.
        differing = {name: span for name, span in built.items() if span != default[name]}
        spans |= differing if kept.affordable(differing, [point]) == built else built
    if spans:
        yield from ("--range", ",".join(f"{name}={span}" for name, span in spans.items()))


def _folder(spec: RowSpec, context: RunContext, with_threads: bool) -> str:
    """The commands of a sweep do not replace each other's."""
    words = [spec.backend.spec.name, spec.build]
    if (host := context.config.host) and host.prefix:
        words.append(host.name)
    points = [traffic.extremes[1].key for traffic in context.plan.traffic]
    if spec.build == "static" and len(set(points)) > 1:
        words.append(context.plan.signature.label(spec.case.workload.traffic.extremes[1]))
    words += [f"threads={_threads(spec)}"] * with_threads
    return re.sub(r"\W+", "-", "-".join(words))[:200]
