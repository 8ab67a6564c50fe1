"""How a model's inputs can be padded, learnt and checked by running the original."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from shapebench.arrays import Arrays
from shapebench.check.checker import OutputChecker
from shapebench.check.equivalence import FP32, compare, worst
from shapebench.check.original import run_original_on
from shapebench.check.reference import Reference
from shapebench.check.runner import ModelRunner
from shapebench.config.bundle import PadConfig
from shapebench.deploy.routing import Padding
from shapebench.errors import Error
from shapebench.experiment.cases import ModelWorkload
from shapebench.experiment.context import RunContext
from shapebench.inputs import roles
from shapebench.inputs.dynamic_dims import DynamicDims
from shapebench.inputs.options import resolve_values
from shapebench.inputs.signature import InputShapes, Signature


@dataclass(frozen=True)
class Padder:
    padding: Padding
    edges: Sequence[int]
    together: Sequence[str]
    """Exporters often give one length a different name in each input."""
    kept: DynamicDims
    case: ModelWorkload
    reference: ModelRunner
    drift: float = 0.0

    def at_length(self, point: InputShapes, length: int) -> InputShapes:
        return self.kept.at({**point.sizes, **dict.fromkeys(self.together, length)})

    def as_padded(self, reference: Reference, amounts: Sequence[int]) -> Reference:
        """With drift accepted, a bundle is right if it gives what the padded original gives."""
        if self.drift <= FP32.limit:
            return reference
        padded = self.run_padded(reference.inputs, amounts)
        outputs = [self.trimmed(each, n) for each, n in zip(padded, amounts, strict=True)]
        return replace(reference, outputs=outputs)

    def run_padded(self, sets: Sequence[Arrays], amounts: Sequence[int]) -> Sequence[Arrays]:
        padded = [self.padding.pad(s, n) for s, n in zip(sets, amounts, strict=True)]
        return run_original_on(self.reference, self.case.model, self.case.workload, padded).outputs

    def trimmed(self, outputs: Arrays, amount: int) -> Arrays:
        return {name: self.padding.trim(name, array, amount) for name, array in outputs.items()}


def learn_padding(case: ModelWorkload, config: PadConfig, context: RunContext) -> Padder:
    """Raises `Error` if padding changes the outputs, unless the user accepts that."""
    name, signature, kept = config.dimension, context.plan.signature, case.graphs["dynamic"].kept
    assert kept is not None
    signature.check_symbol(name, "--pad", kept.symbols)
    if name not in kept.symbols:
        raise Error(f"--pad: {name} is not open in the fallback", f"Add --keep {name}.")
    point, *_ = points = case.workload.traffic.points
    together = [
        symbol
        for symbol in kept.symbols
        if signature.is_batch(symbol) == signature.is_batch(name)
        and all(each.sizes[symbol] == each.sizes[name] for each in points)
    ]
    longer = kept.at({**point.sizes, **dict.fromkeys(together, point.sizes[name] + 1)})
    pairs = {n: (longer.shapes[n], shape) for n, shape in point.shapes.items()}
    axes = _growing_axes(pairs, 1, name, "input")
    padding = Padding(name, config.side, axes, _values(signature, axes, config), {})
    padder = Padder(padding, config.edges, together, kept, case, context.reference)
    return _with_outputs(padder, max(config.edges or [p.sizes[name] for p in points]), config)


def _with_outputs(padder: Padder, longest: int, config: PadConfig) -> Padder:
    reference, dimension = padder.case.reference, config.dimension
    name, (axis, *_) = next(iter(padder.padding.input_axes.items()))
    here = padder.case.workload.traffic.points[0]
    room = longest + here.shapes[name][axis] - here.sizes[dimension]
    probes = [
        (feeds, want, amount)
        for feeds, want in zip(reference.inputs, reference.outputs, strict=True)
        for amount in sorted({1, room - feeds[name].shape[axis]})
        if feeds[name].shape[axis] < room
    ]
    if not probes:
        raise Error(f"--pad {dimension}: no request is shorter than {longest}", "Leave it out.")
    sets, wanted, amounts = zip(*probes, strict=True)
    results = list(zip(padder.run_padded(sets, amounts), wanted, amounts, strict=True))
    got, want, amount = max(results, key=lambda result: result[2])
    axes = _growing_axes(
        {n: (got[n].shape, want[n].shape) for n in want}, amount, dimension, "output"
    )
    padder = replace(padder, padding=replace(padder.padding, output_axes=axes))
    found = worst(compare(padder.trimmed(got, n), want, FP32) for got, want, n in results)
    if found.error > FP32.limit and (found.fault or not config.accept_drift):
        raise Error(
            f"padding {dimension} on the {config.side} changes the outputs",
            f"{found.explain(FP32)}.",
            "Leave out --pad, try --pad-value or --pad-side, or add --accept-drift.",
        )
    probed = OutputChecker(Reference(sets, wanted, reference.random), FP32)
    if (doubt := probed.unverified_reason()) and not config.accept_drift:
        cause = f"cannot show that padding {dimension} leaves the outputs as they are"
        raise Error(cause, f"{doubt[:1].upper()}{doubt[1:]}.", "--accept-drift pads anyway.")
    return replace(padder, drift=found.error)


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


def _values(
    signature: Signature, axes: Mapping[str, object], config: PadConfig
) -> dict[str, float]:
    given = resolve_values(config.values, signature, "--pad-value")
    for name, value in given.items():
        if name not in axes or value.size != 1:
            fault = "is not padded" if name not in axes else "takes one value"
            raise Error(f"--pad-value: input '{name}' {fault}", "Write it as in input_ids=1.")
    return {n: given[n].item() if n in given else int(roles.marks_padding(n)) for n in axes}
