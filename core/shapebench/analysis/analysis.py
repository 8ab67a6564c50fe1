"""What a run's rows amount to."""

from collections.abc import Sequence
from dataclasses import dataclass

from shapebench.findings.finding import Finding
from shapebench.results.document import Change, Comparison, PrecisionSearch, Recommendation


@dataclass(frozen=True)
class Analysis:
    comparisons: Sequence[Comparison] = ()
    recommendations: Sequence[Recommendation] = ()
    changes: Sequence[Change] = ()
    findings: Sequence[Finding] = ()
    precision_search: PrecisionSearch | None = None
    capacity_within_ms: dict[str, float] | None = None
