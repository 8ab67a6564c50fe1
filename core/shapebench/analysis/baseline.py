"""The gate within one run: a new model against the old one that took turns with it."""

from collections.abc import Mapping, Sequence

from shapebench.analysis.analysis import Analysis
from shapebench.analysis.evidence import could_not_tell, unmeasured, unsettled_latency
from shapebench.analysis.gate import change, regressions, row_changes
from shapebench.analysis.noise import sensitivity
from shapebench.analysis.ratios import Pairing, apply_holm
from shapebench.check.checker import CheckResult
from shapebench.config.gate import GateConfig
from shapebench.experiment.rows import RowSpec
from shapebench.results.document import Change, Row


def against_baseline(
    outputs: Mapping[str, CheckResult],
    specs: Sequence[RowSpec],
    rows: Mapping[str, Row],
    gate: GateConfig,
) -> Analysis:
    """Each row is set against its twin alone. Claiming no more keeps the gate sharp."""
    pairs = [(rows[spec.id], rows[spec.twin]) for spec in specs if spec.twin]
    of_pairs = against_twins(pairs, gate)
    changes = [_outputs(subject, found, gate) for subject, found in outputs.items()]
    own = [rows[spec.id] for spec in specs if spec.case.model.role == "subject"]
    findings = [
        *regressions(changes),
        *(
            could_not_tell(subject, "outputs", found.reason, "", "outputs" in gate.typed, gate)
            for subject, found in outputs.items()
            if found.status == "unverified" and gate.covers("outputs")
        ),
        *of_pairs.findings,
        *unmeasured(own, {new.id: old for new, old in pairs}, gate),
        *sensitivity(of_pairs.comparisons),
    ]
    return Analysis(of_pairs.comparisons, changes=[*changes, *of_pairs.changes], findings=findings)


def against_twins(pairs: Sequence[tuple[Row, Row]], gate: GateConfig) -> Analysis:
    """Each pair is a new row and an old one."""
    pending = (Pairing().compare(new, old, "gate") for new, old in pairs)
    comparisons = apply_holm(list(filter(None, pending)), threshold=gate.threshold)
    timings, news = {each.row: each for each in comparisons}, [new for new, _ in pairs]
    changes = [c for new, old in pairs for c in row_changes(new, old, timings.get(new.id), gate)]
    findings = [*regressions(changes), *unsettled_latency(changes, comparisons, gate, rows=news)]
    return Analysis(comparisons, changes=changes, findings=findings)


def _outputs(subject: str, found: CheckResult, gate: GateConfig) -> Change:
    text = {
        "ok": f"match the old model's, to {found.error:.1g}",
        "unverified": f"are unverified against the old model's: {found.reason}",
        "mismatch": f"differ from the old model's: {found.reason}",
    }[found.status]
    worse = found.status == "mismatch" or (found.status == "unverified" and "outputs" in gate.typed)
    return change(subject, "outputs", "ok", found.status, text, worse, gate)
