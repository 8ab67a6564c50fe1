"""`shapebench compare`: what changed between two runs."""

import os
from typing import Unpack

from shapebench.analysis.across_runs import across_runs
from shapebench.config.gate import GateConfig, bare_percentage, percent
from shapebench.config.keywords import GateKeywords, refuse_unknown
from shapebench.findings.finding import records
from shapebench.results.document import Changes, Result, finding_fields

DEFAULT_DRIFT = 25
"""In percent. docs/benchmarks.md shows it holding on a shared machine."""

Saved = Result | str | os.PathLike[str]


def compare(
    old: Saved, new: Saved, *, drift: str | float = DEFAULT_DRIFT, **options: Unpack[GateKeywords]
) -> Changes:
    """Match the rows of two results. The `outcome` says if the new one passes the gate."""
    refuse_unknown(options, compare, GateKeywords)
    gate, margin = GateConfig.parse(options), percent(drift, "--drift")
    before, after = (s if isinstance(s, Result) else Result.read(s) for s in (old, new))
    analysis = across_runs(before, after, margin, gate)
    findings = [*analysis.findings, *gate.warnings, *bare_percentage(drift, "drift")]
    return Changes(
        old=_name(old, "old"),
        new=_name(new, "new"),
        drift=margin,
        comparisons=list(analysis.comparisons),
        changes=list(analysis.changes),
        **finding_fields(records(findings)),
    )


def _name(saved: Saved, otherwise: str) -> str:
    return otherwise if isinstance(saved, Result) else os.fspath(saved)
