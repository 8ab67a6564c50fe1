"""How far a figure of quality may be off, for how few samples it comes from. One-sided, at 95%."""

import math
import statistics
from collections.abc import Sequence

from shapebench.analysis.statistics import ALPHA, Estimate
from shapebench.config.quality import QualityThresholds
from shapebench.results.document import Quality

Z = statistics.NormalDist().inv_cdf(1 - ALPHA)


def margin_of_mean(values: Sequence[float]) -> float:
    return min(1.0, Estimate.of(values).half_width(2 * ALPHA))


def margin_of_share(agreeing: Sequence[int], decisions: Sequence[int]) -> float:
    """From each sample's counts. Wilson's, unless a sample's decisions go wrong together."""
    count = sum(decisions)
    share, spare = sum(agreeing) / count, Z * Z / count
    wilson = (share + spare / 2 - math.sqrt(spare * (share * (1 - share) + spare / 4))) / (
        1 + spare
    )
    typical = count / len(decisions)
    apart = [(same - share * own) / typical for same, own in zip(agreeing, decisions, strict=True)]
    return max(share - wilson, margin_of_mean(apart))


def with_margin(quality: Quality) -> Quality:
    """Its figures, at the least that they may be."""
    lowered = {
        name: value - (getattr(quality, f"{name}_margin") or 0)
        for name in ("cosine", "agreement")
        if (value := getattr(quality, name)) is not None
    }
    return quality.model_copy(update=lowered)


def as_if_from(quality: Quality, samples: int) -> Quality:
    """With the margins that so many samples would give."""
    factor = math.sqrt(quality.samples / samples)
    margins = {name: getattr(quality, name) for name in ("cosine_margin", "agreement_margin")}
    return quality.model_copy(update={n: m * factor for n, m in margins.items() if m is not None})


def decisions_needed(quality: Quality, standard: QualityThresholds) -> int | None:
    """If the samples are so few that even their full agreement would not show the standard."""
    least = standard.min_agreement
    if least is None or least == 1 or quality.agreement is None or quality.doubt:
        return None
    needed = math.ceil(Z * Z * least / (1 - least))
    return needed if quality.samples < needed else None
