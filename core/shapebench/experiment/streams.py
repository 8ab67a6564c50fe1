"""`--feed-back`: a model with state, run over many steps so that its errors can add up."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from shapebench.arrays import Arrays, show_shape
from shapebench.check.checker import overall
from shapebench.check.equivalence import compare, is_float
from shapebench.check.reference import Reference, ReferenceFailed
from shapebench.config.state import FeedBack
from shapebench.errors import Error
from shapebench.experiment.baseline import AgainstOld
from shapebench.experiment.cases import ModelWorkload, subject_cases
from shapebench.experiment.context import RunContext
from shapebench.inputs.samples import MOST_BYTES
from shapebench.inputs.state import wires
from shapebench.workers.client import WorkerError
from shapebench.workers.sessions import GOES_ON

NUDGE, CLEARANCE = 1e-6, 10
"""A stream is judged while such a change to each state keeps it this far within the limit."""


def as_streams(
    cases: Sequence[ModelWorkload], feed_back: FeedBack, context: RunContext
) -> list[ModelWorkload]:
    """The ordinary input sets are still checked, each as a stream of one step."""
    subject, plan = context.subject, context.plan
    ports = ({spec.name: spec for spec in specs} for specs in (subject.inputs, subject.outputs))
    wired = wires(feed_back, *ports)
    if context.resources.concurrency > 1:
        raise Error("--feed-back runs one stream at a time", "Leave out --concurrency.")
    for name in wired.keys() - (plan.signature.specs.keys() - plan.given.frozen):
        raise Error(f"'{name}' is fed back, so it cannot be a constant", "Give it a --value.")
    workloads = {}
    for name, case in subject_cases(cases).items():
        steps = _steps(case, wired, context)
        workloads[name] = replace(
            case.workload, requests=steps, replay=None, sequences=[len(steps)], feed_back=wired
        )
    streams = [replace(case, workload=workloads[case.id]) for case in cases]
    return [replace(case, stream=_reference(case, context)) for case in streams]


def with_streams(against_old: AgainstOld, cases: Sequence[ModelWorkload]) -> AgainstOld:
    """A new model may agree with the old one on each step alone, and still drift from it."""
    outputs, news = dict(against_old.outputs), subject_cases(cases)
    for old in (case for case in cases if case.model.role == "baseline"):
        got, want, key = news[old.id].stream, old.stream, f"{news[old.id].model.label}/{old.id}"
        if got and want and outputs[key].status != "mismatch":
            count = min(len(got.inputs), len(want.inputs))
            want = Reference(want.inputs[:count], want.outputs[:count], want.random)
            found = old.checker(want)(got.outputs[:count])
            outputs[key] = overall([outputs[key]], {"a later step of the stream": found})
    return replace(against_old, outputs=outputs)


def _steps(case: ModelWorkload, wired: Mapping[str, str], context: RunContext) -> list[Arrays]:
    """The user's samples in turn, or made-up ones. State that they did not give starts at zero."""
    plan, traffic, first = context.plan, case.workload.traffic, case.reference.inputs[0]
    if traffic.fixed is None:
        raise Error("--feed-back takes one shape, not a mix", "Give one size for each dimension.")
    for name, output in wired.items():
        if (made := case.reference.outputs[0][output].shape) != first[name].shape:
            shapes = f"is {show_shape(made)}, and '{name}' is {show_shape(first[name].shape)}"
            remedy = "Give that size with --dim. For a cache that grows, use `shapebench generate`."
            raise Error(f"--feed-back: '{output}' {shapes}", remedy)
    size = sum(array.nbytes for array in (*first.values(), *case.reference.outputs[0].values()))
    count = max(2, min(context.config.inputs.requests, MOST_BYTES // max(1, size)))
    steps = plan.stream(traffic, count)
    start = {name: np.zeros_like(first[name]) for name in wired.keys() - plan.typed}
    return [steps[0] | start, *(each | {GOES_ON: np.array(True)} for each in steps[1:])]


def _reference(case: ModelWorkload, context: RunContext) -> Reference:
    """Its inputs hold the reference's state, for whatever looks into one step by itself."""
    context.progress(f"Running {case.model.label} as a stream for reference")
    steps, wired, runner = case.workload.requests, case.workload.feed_back, context.reference
    inputs, outputs, states = [], [], [Arrays(), Arrays()]
    rule, random = case.rule(), np.random.default_rng(0)
    for feeds in steps:
        try:
            plain, nudged = runner.run(case.reference.file, [feeds | each for each in states])
        except WorkerError as error:
            raise ReferenceFailed(runner.backend.name, error) from error
        steady = {name: a for name, a in plain.items() if name not in case.reference.random}
        if compare(nudged, steady, rule).error * CLEARANCE > rule.limit:
            break
        inputs.append(feeds | states[0])
        outputs.append(plain)
        states = [{name: each[made] for name, made in wired.items()} for each in (plain, nudged)]
        for name, array in states[1].items():
            if is_float(array):
                noise = 1 + NUDGE * random.standard_normal(array.shape)
                states[1][name] = np.asarray(array * noise, array.dtype)
    return Reference(inputs, outputs, case.reference.random)
