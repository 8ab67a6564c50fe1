"""The gate within one run: a new model against the old one that took turns with it."""

from collections.abc import Mapping, Sequence

from shapebench.analysis.analysis import Analysis
from shapebench.analysis.gate import change, regressions, row_changes
from shapebench.analysis.noise import sensitivity
from shapebench.analysis.ratios import Pairing, apply_holm
from shapebench.check.reference import Reference
from shapebench.config.gate import GateConfig
from shapebench.errors import listing
from shapebench.experiment.cases import ModelWorkload, subject_cases
from shapebench.experiment.rows import RowSpec
from shapebench.results.document import Change, Row


def against_baseline(
    cases: Sequence[ModelWorkload],
    specs: Sequence[RowSpec],
    rows: Mapping[str, Row],
    gate: GateConfig,
) -> Analysis:
    """Each row is set against its twin alone. Claiming no more keeps the gate sharp."""
    pairs = [(rows[spec.id], rows[spec.twin]) for spec in specs if spec.twin]
    pending = (Pairing().compare(new, old, "gate") for new, old in pairs)
    comparisons = apply_holm(list(filter(None, pending)))
    timings = {comparison.row: comparison for comparison in comparisons}
    news, olds = subject_cases(cases), (case for case in cases if case.model.role == "baseline")
    changes = [_outputs(news[old.id], old, gate) for old in olds]
    changes += [c for new, old in pairs for c in row_changes(new, old, timings.get(new.id), gate)]
    findings = [*regressions(changes), *sensitivity(comparisons)]
    return Analysis(comparisons, changes=changes, findings=findings)


def _outputs(new: ModelWorkload, old: ModelWorkload, gate: GateConfig) -> Change:
    """A bad export agrees with itself, so its reference is judged by the old model's."""

    def outcome(status: str, text: str) -> Change:
        subject = f"{new.model.label}/{new.id}"
        return change(subject, "outputs", "ok", status, text, status == "mismatch", gate)

    want, got = old.reference, new.reference
    if gone := [name for name in want.outputs[0] if name not in got.outputs[0]]:
        return outcome("mismatch", f"lack {listing(gone, 3)}")
    answers = dict(zip(got.numbers, got.outputs, strict=True))
    if not set(want.numbers) <= set(answers):
        return outcome("mismatch", "are missing for inputs that the old model takes")
    steady = Reference(want.inputs, want.outputs, want.random & got.random)
    found = old.checker(steady)([answers[number] for number in want.numbers])
    text = {
        "ok": f"match the old model's, to {found.error:.1g}",
        "unverified": f"are unverified against the old model's: {found.reason}",
        "mismatch": f"differ from the old model's: {found.reason}",
    }[found.status]
    return outcome(found.status, text)
