"""How a model's inputs can be padded, learnt and checked by running the original."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from shapebench.arrays import Arrays
from shapebench.check.checker import OutputChecker
from shapebench.check.equivalence import FP32, compare, worst
from shapebench.check.original import run_original
from shapebench.check.reference import Reference
from shapebench.deploy.routing import Padding, Side
from shapebench.errors import Error, suggest
from shapebench.inputs import roles
from shapebench.inputs.dynamic_dims import DynamicDims
from shapebench.inputs.options import Typed, read_dims, read_values
from shapebench.inputs.plan import InputPlan
from shapebench.inputs.samples import Sample
from shapebench.inputs.signature import InputShapes
from shapebench.inputs.syntax import Span
from shapebench.tasks.steps.lineup import Case, Lineup


@dataclass(frozen=True)
class PadOptions:
    """As they were typed."""

    pad: str
    value: Typed
    side: str
    accept_drift: bool


class Padder:
    """Raises `Error` if padding changes the outputs, unless the user accepts that."""

    def __init__(self, lineup: Lineup, case: Case, kept: DynamicDims, typed: PadOptions) -> None:
        self._lineup, self._case, self._kept = lineup, case, kept
        plan, points = lineup.plan, case.workload.traffic.points
        name, self.edges = _dimension_and_edges(typed.pad, plan, kept)
        if typed.side not in get_args(Side):
            raise Error(f"--pad-side {typed.side} is no side", suggest(typed.side, get_args(Side)))
        # Exporters often give one length a different name in each input.
        self._together = [
            symbol
            for symbol in kept.symbols
            if plan.signature.is_batch(symbol) == plan.signature.is_batch(name)
            and all(point.sizes[symbol] == point.sizes[name] for point in points)
        ]
        axes = self._input_axes(points[0], name)
        side: Side = "left" if typed.side == "left" else "right"
        self.padding = Padding(name, side, axes, _values(plan, axes, typed.value), {})
        self.drift = self._learn_outputs(max(self.edges or [p.sizes[name] for p in points]), typed)

    def at_length(self, point: InputShapes, length: int) -> InputShapes:
        return self._kept.at({**point.sizes, **dict.fromkeys(self._together, length)})

    def as_padded(self, reference: Reference, amounts: Sequence[int]) -> Reference:
        """With drift accepted, a bundle is right if it gives what the padded original gives."""
        if self.drift <= FP32.limit:
            return reference
        padded = self._run_padded(reference.inputs, amounts)
        outputs = [self._trimmed(each, n) for each, n in zip(padded, amounts, strict=True)]
        return dataclasses.replace(reference, outputs=outputs)

    def _input_axes(self, point: InputShapes, name: str) -> dict[str, tuple[int, ...]]:
        longer = self.at_length(point, point.sizes[name] + 1)
        pairs = {n: (longer.shapes[n], shape) for n, shape in point.shapes.items()}
        return _growing_axes(pairs, 1, name, "input")

    def _learn_outputs(self, longest: int, typed: PadOptions) -> float:
        reference, dimension = self._case.reference, self.padding.dimension
        name, (axis, *_) = next(iter(self.padding.input_axes.items()))
        here = self._case.workload.traffic.points[0]
        room = longest + here.shapes[name][axis] - here.sizes[dimension]
        probes = [
            (feeds, want, amount)
            for feeds, want in zip(reference.inputs, reference.outputs, strict=True)
            for amount in sorted({1, room - feeds[name].shape[axis]})
            if feeds[name].shape[axis] < room
        ]
        if not probes:
            raise Error(f"--pad {typed.pad}: no request is shorter than {longest}", "Leave it out.")
        sets, wanted, amounts = zip(*probes, strict=True)
        results = list(zip(self._run_padded(sets, amounts), wanted, amounts, strict=True))
        got, want, amount = max(results, key=lambda result: result[2])
        pairs = {n: (got[n].shape, want[n].shape) for n in want}
        axes = _growing_axes(pairs, amount, dimension, "output")
        self.padding = dataclasses.replace(self.padding, output_axes=axes)
        found = worst(compare(self._trimmed(got, n), want, FP32) for got, want, n in results)
        if found.error > FP32.limit and (found.fault or not typed.accept_drift):
            raise Error(
                f"padding {dimension} on the {typed.side} changes the outputs",
                f"{found.explain(FP32)}.",
                "Leave out --pad, try --pad-value or --pad-side, or add --accept-drift.",
            )
        if (doubt := OutputChecker(reference, FP32).doubt()) and not typed.accept_drift:
            cause = f"cannot show that padding {dimension} leaves the outputs as they are"
            raise Error(cause, f"{doubt[:1].upper()}{doubt[1:]}.", "--accept-drift pads anyway.")
        return found.error

    def _run_padded(self, sets: Sequence[Arrays], amounts: Sequence[int]) -> Sequence[Arrays]:
        checks = [Sample(self.padding.pad(s, n)) for s, n in zip(sets, amounts, strict=True)]
        workload = dataclasses.replace(self._case.workload, checks=checks, spare_checks=())
        return run_original(self._lineup.workshop.runner, self._case.subject, workload).outputs

    def _trimmed(self, outputs: Arrays, amount: int) -> Arrays:
        return {name: self.padding.trim(name, array, amount) for name, array in outputs.items()}


def _dimension_and_edges(text: str, plan: InputPlan, kept: DynamicDims) -> tuple[str, list[int]]:
    named = read_dims(text, "--pad") if "=" in text else {text.strip(): []}
    (name, edges), *others = named.items()
    if others or isinstance(edges, Span):
        raise Error(f"cannot read --pad {text}", "Write one dimension, as in seq or seq=32,64.")
    plan.signature.check_symbol(name, "--pad", kept.symbols)
    if name not in kept.symbols:
        raise Error(f"--pad: {name} is not open in the fallback", f"Add --keep {name}.")
    return name, edges


def _growing_axes(
    pairs: Mapping[str, tuple[tuple[int, ...], tuple[int, ...]]], amount: int, by: str, kind: str
) -> dict[str, tuple[int, ...]]:
    """`pairs` are each tensor's shape with and without the padding."""
    axes = {}
    for name, (padded, plain) in pairs.items():
        growth = [a - b for a, b in zip(padded, plain, strict=False)]
        if len(padded) != len(plain) or set(growth) - {0, amount}:
            cause = f"cannot pad {by}: the size of {kind} '{name}' does not follow it one for one"
            raise Error(cause, "Leave out --pad: clones then serve exact shapes.")
        axes[name] = tuple(axis for axis, grown in enumerate(growth) if grown)
    return {name: found for name, found in axes.items() if found}


def _values(plan: InputPlan, axes: Mapping[str, object], typed: Typed) -> dict[str, float]:
    given = read_values(typed, plan.signature, "--pad-value")
    for name, value in given.items():
        if name not in axes or value.size != 1:
            fault = "is not padded" if name not in axes else "takes one value"
            raise Error(f"--pad-value: input '{name}' {fault}", "Write it as in input_ids=1.")
    return {n: given[n].item() if n in given else int(roles.marks_padding(n)) for n in axes}
