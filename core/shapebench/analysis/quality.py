"""What a lossy row loses, judged by the decisions that it changes."""

import inspect
import statistics
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from shapebench.analysis.channels import lost_channels
from shapebench.analysis.margins import margin_of_mean, margin_of_share
from shapebench.arrays import Array, Arrays
from shapebench.check.equivalence import is_float
from shapebench.config.keywords import Check
from shapebench.config.quality import QualityThresholds
from shapebench.containers import is_layout
from shapebench.findings.finding import Failure, Finding
from shapebench.findings.precision import (
    ChannelsLost,
    ChannelsUnderCosine,
    NothingJudged,
    QualityTooLow,
    QualityUnverified,
    UserCheckFailed,
)
from shapebench.inputs.roles import named
from shapebench.results.document import LostChannels, Quality, Row
from shapebench.results.wording import channels_text

NO_CLASSES = "hidden|embed|feature|state|pool|present|past|cache|audio|box"
"""Outputs with such names have no top class."""


def quality_of(
    got: Sequence[Arrays],
    want: Sequence[Arrays],
    inputs: Sequence[Arrays],
    thresholds: QualityThresholds,
) -> Quality:
    if set(got[0]) != set(want[0]) and len(got[0]) == len(want[0]):  # A converter renamed them.
        got = [dict(zip(want[0], each.values(), strict=True)) for each in got]
    check = thresholds.check
    passed, said = _run_check(check, got, want, inputs) if check else (None, None)
    pairs: dict[str, Any] = {
        name: [(g.get(name), w[name]) for g, w in zip(got, want, strict=True)] for name in want[0]
    }
    for name in filter(is_layout, want[0]):  # Equal keys are no decisions that agree.
        if all(g is None or np.array_equal(g, w) for g, w in pairs[name]):
            del pairs[name]
    cosines: list[list[float]] = []
    lost: list[LostChannels | None] = []
    doubt: str | None
    margin: float | None = None
    if any(g is None or g.shape != w.shape for each in pairs.values() for g, w in each):
        agreement, doubt = None, "its outputs differ from the original's in number or shape"
    else:
        floats = {name: each for name, each in pairs.items() if is_float(want[0][name])}
        cosines = [[_cosine(*pair) for pair in each] for each in floats.values()]
        lost = [lost_channels(name, each) for name, each in floats.items()]
        agreement, margin, doubt = _agreement(pairs, thresholds.min_agreement is not None)
    cosine = min(map(statistics.fmean, cosines), default=None)
    lowest = [statistics.fmean(each) - margin_of_mean(each) for each in cosines]
    return Quality(
        samples=len(got),
        cosine=cosine,
        worst_cosine=min(map(min, cosines), default=None),
        agreement=agreement,
        doubt=doubt,
        check_passed=passed,
        check_said=said,
        lost_channels=list(filter(None, lost)),
        cosine_margin=None if cosine is None else cosine - min(lowest),
        agreement_margin=margin,
    )


def quality_failures(rows: Sequence[Row], thresholds: QualityThresholds) -> Iterator[Finding]:
    """A threshold that cannot be checked, or that no row was held to, is not met.

    Lost channels are a warning where no threshold makes them a failure.
    """
    for row in rows if thresholds.min_cosine is None else ():
        for lost in row.quality.lost_channels if row.quality else ():
            yield ChannelsLost(channels_text(lost), subject=row.id)
    if thresholds == QualityThresholds():
        return
    for row in rows:
        yield from shortfalls(row.id, row.quality, thresholds) if row.quality else ()
    variants = {row.variant or row.precision for row in rows if row.lossy}
    judged = {row.variant or row.precision for row in rows if row.quality}
    yield from map(NothingJudged, sorted(variants - judged) if variants else [None])


def shortfalls(row: str, quality: Quality, thresholds: QualityThresholds) -> Iterator[Failure]:
    for name, found, least in (
        ("cosine", quality.cosine, thresholds.min_cosine),
        ("agreement", None if quality.doubt else quality.agreement, thresholds.min_agreement),
    ):
        if least is not None and found is None:
            yield QualityUnverified(name, quality.doubt, subject=row)
        elif least is not None and found is not None and found < least:
            yield QualityTooLow(name, found, least, subject=row)
    if thresholds.min_cosine is not None:
        for lost in quality.lost_channels:
            yield ChannelsUnderCosine(channels_text(lost), subject=row)
    if quality.check_passed is False:
        yield UserCheckFailed(quality.check_said, subject=row)


def _agreement(
    outputs: Mapping[str, Sequence[tuple[Array, Array]]], required: bool
) -> tuple[float | None, float | None, str | None]:
    """At the first output that holds scores along its last axis, or labels. With its margin."""
    names = sorted(outputs, key=lambda name: named(NO_CLASSES, name))
    for name in (n for n in names if required or not named(NO_CLASSES, n)):
        first = outputs[name][0][1]
        if first.size and (not is_float(first) or (first.ndim and first.shape[-1] > 1)):
            got, want = ([_decisions(pair[side]) for pair in outputs[name]] for side in (0, 1))
            same = [int(np.sum(ours == theirs)) for ours, theirs in zip(got, want, strict=True)]
            counts, is_constant = list(map(len, want)), len(np.unique(np.concatenate(want))) == 1
            doubt = f"the original always picks one class at '{name}'; give varied --inputs"
            share = sum(same) / sum(counts)
            return share, margin_of_share(same, counts), doubt if is_constant else None
    return None, None, None


def _decisions(output: Array) -> Array:
    return np.ravel(output.argmax(axis=-1) if is_float(output) and output.size else output)


def _cosine(got: Array, want: Array) -> float:
    ours, theirs = got.ravel().astype(float), want.ravel().astype(float)
    ours, theirs = ours[np.isfinite(theirs)], theirs[np.isfinite(theirs)]
    if np.array_equal(ours, theirs):
        return 1.0
    norms = np.linalg.norm(ours) * np.linalg.norm(theirs)
    return float(ours @ theirs / norms) if 0 < norms < np.inf else 0.0


def _run_check(check: Check, *arguments: Sequence[Arrays]) -> tuple[bool, str | None]:
    """It returns a verdict, or asserts. It gets copies, which it may change."""
    count = 3 if len(inspect.signature(check).parameters) > 2 else 2
    copies = [[{n: a.copy() for n, a in s.items()} for s in sets] for sets in arguments[:count]]
    try:
        answer = check(*copies)
    except AssertionError as error:
        return False, str(error) or None
    except Exception as error:
        return False, f"it raised {type(error).__name__}: {error}"
    verdict, said = answer if isinstance(answer, tuple) and len(answer) == 2 else (answer, None)
    if verdict is not None and np.asarray(verdict).dtype != bool:
        return False, f"it returned {verdict!r:.40}, not True or False"
    remark = f"{said:.4g}" if isinstance(said, Real) else None if said is None else str(said)
    return verdict is None or bool(np.asarray(verdict).all()), remark
