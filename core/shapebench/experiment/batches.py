"""How a model's requests can be joined, learnt and checked by running the original."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shapebench.arrays import Array, Arrays
from shapebench.check.original import run_original_on
from shapebench.check.reference import Reference, ReferenceFailed
from shapebench.config.bundle import PadConfig
from shapebench.containers import is_container
from shapebench.deploy.routing import Padding
from shapebench.errors import Error, listing
from shapebench.experiment.cases import ModelWorkload, subject_cases
from shapebench.experiment.context import RunContext
from shapebench.experiment.padding import learn_padding
from shapebench.findings.arrivals import NotPadded
from shapebench.findings.finding import Finding
from shapebench.workers.batching import Batching

CHECKED_TOGETHER = 3


class CannotJoin(Error):
    def __init__(self, reason: str, detail: str = "", remedy: str = "") -> None:
        super().__init__(
            f"requests cannot be joined: {reason}", detail, remedy or "Leave out --max-batch."
        )
        self.reason, self.remedy = reason, remedy


def with_batches(
    cases: Sequence[ModelWorkload], context: RunContext
) -> tuple[list[ModelWorkload], list[Finding]]:
    """Rows are then checked on joined batches too. Raises `CannotJoin`."""
    context.progress("Checking that requests can be joined")
    made, findings = dict[ModelWorkload, ModelWorkload](), list[Finding]()
    for name, subject in subject_cases(cases).items():
        own, batching = [case for case in cases if case.id == name], _batching(subject, context)
        groups = [_of_one_shape(subject, batching, context)]
        made |= {case: _joined(case, batching, groups, context) for case in own}
        if subject.workload.traffic.fixed is None:
            try:
                batching = replace(batching, padding=_padding(subject, context))
                groups.append(_of_several_lengths(subject, batching))
                made |= {case: _joined(case, batching, groups, context) for case in own}
            except Error as error:
                findings.append(NotPadded(getattr(error, "reason", error.cause)))
    return [made[case] for case in cases], findings


def _batching(case: ModelWorkload, context: RunContext) -> Batching:
    model, graph = case.model, case.graphs.get("dynamic")
    if any(is_container(spec) for spec in (*model.inputs, *model.outputs)):
        raise CannotJoin(f"{model.label} takes or gives a sequence, a map or an optional")
    if not (graph and graph.kept and (axes := graph.kept.batch_axes())):
        if context.config.inputs.keep:
            raise CannotJoin("--keep names no batch dimension", remedy="Add it there.")
        raise CannotJoin(f"{model.label} has no open batch dimension", remedy="Export it with one.")
    try:
        context.plan.check_batches(graph.kept)
    except Error as error:
        raise CannotJoin(error.cause, remedy="Lower --max-batch.") from error
    return Batching(axes)


def _padding(case: ModelWorkload, context: RunContext) -> Padding:
    kept, points = case.graphs["dynamic"].kept, case.workload.traffic.points
    assert kept is not None
    varied = (s for s in kept.symbols if len({point.sizes[s] for point in points}) > 1)
    if (length := next((s for s in varied if s not in kept.batch_symbols()), None)) is None:
        raise CannotJoin("they differ only in their own batch size")
    return learn_padding(case, PadConfig(length, (), (), "right", False), context).padding


def _of_one_shape(case: ModelWorkload, batching: Batching, context: RunContext) -> list[Arrays]:
    """Requests that differ, as equal ones would hide a mean over the batch."""
    alike: dict[object, list[Arrays]] = {}
    for feeds in case.workload.requests:
        alike.setdefault(batching.key(feeds), []).append(feeds)
    if len(most := max(alike.values(), key=len)) >= CHECKED_TOGETHER:
        return most[:CHECKED_TOGETHER]
    first = case.workload.requests[0]
    shared = {name: array for name, array in first.items() if name not in batching.axes}
    others = (each for each in case.reference.inputs[1:] if each is not first)
    made = context.plan.sets_at(case.workload.traffic.extremes[1])[1:]
    fitting = [each | shared for each in (*others, *made)]
    fitting = [each for each in fitting if batching.key(each) == batching.key(first)]
    return [first, *fitting][:CHECKED_TOGETHER]


def _of_several_lengths(case: ModelWorkload, batching: Batching) -> list[Arrays]:
    largest, *others = case.workload.requests
    alike = [each for each in others if batching.key(each) == batching.key(largest)]
    shorter = [each for each in alike if batching.length(each) < batching.length(largest)]
    if not shorter:
        raise CannotJoin("they differ in more than one length")
    shorter.sort(key=batching.length)
    return [shorter[0], largest, shorter[len(shorter) // 2]]


def _joined(
    case: ModelWorkload, batching: Batching, groups: Sequence[list[Arrays]], context: RunContext
) -> ModelWorkload:
    def run(sets: Sequence[Arrays]) -> Reference:
        found = run_original_on(context.reference, case.model, case.workload, sets)
        return Reference(found.inputs, found.outputs, case.reference.random)

    try:
        joined = run([batching.join(group) for group in groups])
    except ReferenceFailed as error:
        reason = f"{case.model.label} fails on a batch along {listing(batching.axes, 3)}"
        remedy = "If another input has a batch axis, name it, as in --shape state:2x(batch)x128."
        raise CannotJoin(reason, error.reason, remedy) from error
    for group, together in zip(groups, joined.outputs, strict=True):
        alone = run(group)
        found = case.checker(alone)(_split(together, alone, batching))
        if found.status == "mismatch":
            reason = f"in {case.model.label} they affect each other"
            raise CannotJoin(reason, f"In a batch, {found.reason}.")
    return replace(case, workload=replace(case.workload, batching=batching), joined=joined)


def _split(together: Arrays, alone: Reference, batching: Batching) -> list[Arrays]:
    """Each request's part of the outputs. One with no batch axis goes to all of them."""
    amounts, padding = batching.amounts(alone.inputs), batching.padding
    longest, parts = alone.outputs[amounts.index(0)], dict[str, Sequence[Array]]()
    for name, whole in together.items():
        sizes = enumerate(zip(whole.shape, longest[name].shape, strict=False))
        axis = next((axis for axis, (both, one) in sizes if both == one * len(amounts) > 0), None)
        parts[name] = (
            [whole] * len(amounts) if axis is None else np.split(whole, len(amounts), axis)
        )
    return [
        {
            n: padding.trim(n, own[place], amount) if padding else own[place]
            for n, own in parts.items()
        }
        for place, amount in enumerate(amounts)
    ]
