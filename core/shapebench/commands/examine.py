"""The stage after the timing: each row's figures, with what it loses and where its time goes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from shapebench.analysis.quality import quality_of
from shapebench.analysis.summary import summarize
from shapebench.config.quality import QualityThresholds
from shapebench.experiment.build import Builder
from shapebench.experiment.cases import ModelWorkload, subject_cases
from shapebench.experiment.context import RunContext
from shapebench.findings.finding import Finding
from shapebench.findings.precision import FailedOnSample
from shapebench.findings.timing import NoProfile
from shapebench.measure.lossy import lossy_outputs
from shapebench.measure.profiling import profile_rows
from shapebench.measure.samples import GroupSamples
from shapebench.results.document import Profile, Quality, Row
from shapebench.results.wording import label
from shapebench.workers.client import WorkerError


@dataclass(frozen=True)
class Examined:
    rows: Mapping[str, Row]
    findings: Sequence[Finding]
    complete: bool


def examine(
    samples: Sequence[GroupSamples],
    complete: bool,
    cases: Sequence[ModelWorkload],
    thresholds: QualityThresholds,
    profile: bool,
    context: RunContext,
    builder: Builder,
    judged: Mapping[str, Quality] = {},
) -> Examined:
    """After Ctrl-C, whether in the timing or here, nothing more is run and nothing is lost.

    `judged` has the rows whose loss is known already.
    """
    originals, rows = subject_cases(cases), dict[str, Row]()
    for group in samples:
        rows |= summarize(group, originals[group.workload.traffic.id].resources.threads)
    rows |= {key: rows[key].model_copy(update={"quality": q}) for key, q in judged.items()}
    findings: list[Finding] = []

    def further(group: GroupSamples) -> Iterator[Row | Finding]:
        ran = [each.row for key, each in group.rows.items() if rows[key].ran and key not in judged]
        for run in lossy_outputs(ran, originals[group.workload.traffic.id], context):
            if isinstance(run.got, WorkerError):
                yield FailedOnSample(str(run.got), subject=run.row)
            else:
                quality = quality_of(run.got, run.want, run.inputs, thresholds)
                yield rows[run.row].model_copy(update={"quality": quality})
        for key, found in profile_rows(group, context, builder).items() if profile else ():
            if isinstance(found, Profile):
                yield rows[key].model_copy(update={"profile": found})
            else:
                yield NoProfile(label(rows[key]), None if found is None else str(found))

    try:
        for each in (each for group in samples if complete for each in further(group)):
            if isinstance(each, Row):
                rows[each.id] = each
            else:
                findings.append(each)
    except KeyboardInterrupt:
        complete = False
    return Examined(rows, findings, complete)
