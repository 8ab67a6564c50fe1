"""Writing a fixed graph, and proving by a real run that it is the user's model still."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from shapebench.arrays import Arrays
from shapebench.backend import Feature, TensorSpec
from shapebench.check.equivalence import FP32, Difference, Tolerance, compare, rule_for, worst
from shapebench.check.reference import Reference
from shapebench.check.runner import ModelRunner
from shapebench.containers import plain_outputs
from shapebench.errors import Error
from shapebench.files import replacing_together
from shapebench.findings.finding import Finding
from shapebench.findings.graph import RandomOutputs, RoundingDropped, RoundingUnchecked
from shapebench.graph import interface, probes, properties
from shapebench.graph.binding import Binding
from shapebench.graph.canonical import FixSettings, Report, canonicalize
from shapebench.graph.load import load
from shapebench.graph.passes.lower_fused import fused_operators
from shapebench.graph.save import data_file, save
from shapebench.graph.shapes.state import RunNode
from shapebench.inputs.model import ModelFile
from shapebench.workers.client import WorkerError

ROUNDING_LIMIT = 1e-4
_REDRAWS = 8


class NotEquivalent(Error):
    """The fixed graph failed verification, and was not written."""

    def __init__(self, fault: str, way_out: str = "--no-verify skips the check.") -> None:
        self.fault = fault
        remedy = f"This is a fault in shapebench; please report it. {way_out}".strip()
        super().__init__("the fixed model failed its check against the original", fault, remedy)


@dataclass(frozen=True)
class Verification:
    input_sets: int
    error: float
    """The worst over the outputs that were compared."""
    shapes: int
    """How many declared shapes were checked in each run."""
    random_outputs: tuple[str, ...]
    """Of these, only the shapes could be checked."""


@dataclass(frozen=True)
class Fixed:
    path: Path
    report: Report
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    features: frozenset[Feature]
    opset: int
    precision: str
    findings: tuple[Finding, ...]
    verification: Verification | None = None
    fused_operators: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Verifier:
    runner: ModelRunner
    reference: Callable[[Fixed], tuple[Reference, Sequence[Finding]]]
    """Called once the graph is written, so it may be at work, with the runner, until then.
    It also says what its sets leave unchecked of that graph."""


def write_fixed(
    source: Path,
    binding: Binding,
    settings: FixSettings,
    out: Path,
    run_node: RunNode,
    verifier: Verifier | None,
) -> Fixed:
    """Fix the model in `source`. Nothing reaches `out` unless all goes well."""
    with replacing_together(out, data_file) as draft, contextlib.ExitStack() as before_moving:
        fixed, drawn = _write(source, binding, settings, draft, run_node)
        if verifier is not None:
            # Windows neither replaces nor removes a file that a worker has mapped.
            before_moving.callback(verifier.runner.unload)
            reference, unchecked = verifier.reference(fixed)
            checker = _Checker(reference, verifier.runner, drawn)
            doubt = ""
            if fixed.report.changed_rounding:
                fixed, doubt = checker.judge_rounding(fixed)
            if doubt:
                verifier.runner.unload()
                exact = dataclasses.replace(settings, rounding=False)
                fixed, _ = _write(source, binding, exact, draft, run_node)
                fixed = _noting(fixed, RoundingDropped(doubt))
            if fixed.verification is None:
                # Both runs are on the same kernels, so coarse arithmetic excuses nothing, unless
                # lowering has replaced some.
                rule = rule_for(fixed.precision) if fixed.report.lowered else FP32
                fixed = checker.verify(fixed, rule)
            fixed = _noting(fixed, *unchecked)
        elif fixed.report.changed_rounding:
            fixed = _noting(fixed, RoundingUnchecked())
    return dataclasses.replace(fixed, path=out)


def _write(
    source: Path, binding: Binding, settings: FixSettings, out: Path, run_node: RunNode
) -> tuple[Fixed, set[str]]:
    """Also returns the outputs that a random operator reaches."""
    model = load(source)
    report = canonicalize(model, binding, run_node, settings)
    save(model, out)
    specs = interface.input_specs(model), interface.output_specs(model)
    fixed = Fixed(
        out,
        report,
        *specs,
        properties.features(model),
        properties.opset(model),
        properties.precision(model),
        report.warnings,
        fused_operators=fused_operators(model),
    )
    return fixed, properties.random_outputs(model)


def _noting(fixed: Fixed, *findings: Finding) -> Fixed:
    return dataclasses.replace(fixed, findings=(*fixed.findings, *findings))


@dataclass(frozen=True)
class _Checker:
    reference: Reference
    runner: ModelRunner
    drawn: set[str]

    def judge_rounding(self, fixed: Fixed) -> tuple[Fixed, str]:
        """The verified graph, or else why its rounding cannot stay."""
        try:
            found, verification = self._check(fixed, FP32)
        except NotEquivalent:
            return fixed, "the model failed its check with them"
        if verification.random_outputs:
            return fixed, "random outputs cannot show that they are harmless"
        if not found.error < ROUNDING_LIMIT:
            return fixed, found.explain(dataclasses.replace(FP32, limit=ROUNDING_LIMIT))
        return dataclasses.replace(fixed, verification=verification), ""

    def verify(self, fixed: Fixed, rule: Tolerance) -> Fixed:
        found, verification = self._check(fixed, rule)
        if not found.error <= rule.limit:
            amplified = " Quantized layers can amplify the last bits that lowering changes."
            why = amplified * (fixed.report.lowered and fixed.precision == "int8")
            raise NotEquivalent(f"The output {found.explain(rule)}.{why}")
        if random := verification.random_outputs:
            fixed = _noting(fixed, RandomOutputs(random))
        return dataclasses.replace(fixed, verification=verification)

    def _check(self, fixed: Fixed, rule: Tolerance) -> tuple[Difference, Verification]:
        probed, wanted = probes.write_probed(fixed.path), self.reference.outputs
        file = ModelFile(probed.path, fixed.inputs, (*fixed.outputs, probes.SHAPES))
        results = self._run(file)
        for outputs in results:
            if claim := probed.false_claim(outputs):
                raise NotEquivalent(f"{claim}.")

        def worst_of(names: set[str]) -> Difference:
            # Empty matches empty: a loop of no trips makes up sizes that its body left undeclared.
            return worst(
                compare(
                    got, {n: want[n] for n in sorted(names) if want[n].size or got[n].size}, rule
                )
                for got, want in zip(results, wanted, strict=True)
            )

        steady = {spec.name for spec in plain_outputs(fixed.outputs)} - self.reference.random
        # Two draws can agree by chance, and one set of inputs can silence them.
        suspects = {name for name in steady & self.drawn if worst_of({name}).error > 0}
        for _ in range(_REDRAWS):
            if suspects & steady:
                for first, again in zip(results, self._run(file), strict=True):
                    steady -= {n for n in suspects if compare(again, {n: first[n]}, rule).error}
        random = tuple(spec.name for spec in fixed.outputs if spec.name not in steady)
        # A random output may have a random size too. One that is declared must be the original's.
        for spec in fixed.outputs:
            for want in wanted if spec.name in random else ():
                _check_random_shape(spec, want[spec.name].shape)
        found = worst_of(steady)
        return found, Verification(len(results), found.error, len(probed.claims), random)

    def _run(self, file: ModelFile) -> list[Arrays]:
        try:
            return self.runner.run(file, self.reference.inputs)
        except WorkerError as error:
            raise NotEquivalent(f"It does not run: {error}") from error


def _check_random_shape(spec: TensorSpec, shape: tuple[int, ...]) -> None:
    declared = spec.shape
    if declared is not None and (
        len(declared) != len(shape)
        or any(isinstance(a, int) and a != b for a, b in zip(declared, shape, strict=True))
    ):
        raise NotEquivalent(f"'{spec.name}' is declared {list(declared)}, not {list(shape)}.")
