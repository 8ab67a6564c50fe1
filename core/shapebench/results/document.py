"""The result document. Scripts depend on these names, and saved files must keep opening.

Times are in the unit that their name ends with, and MB are 2**20 bytes.
"""

import json
import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from shapebench.backends.registry import format_spec
from shapebench.errors import Error
from shapebench.findings.finding import FindingRecord, Level, sentences
from shapebench.findings.outcome import Outcome, outcome_of, worst
from shapebench.metrics import METRICS, MetricName, closed_loop_metric

SCHEMA_VERSION = 1
NAME_A_RESULT = "Name a file that `shapebench run --json` wrote."

Status = Literal["ok", "mismatch", "unverified", "built", "unsupported", "unavailable", "failed"]
Build = Literal["static", "dynamic", "original", "bundle"]
Verdict = Literal["faster", "slower", "same", "inconclusive"]
Stopped = Literal["early", "time"]
Purpose = Literal["baseline", "genericity", "leaders", "tuning", "gate"]
Aspect = Literal["latency", "memory", "size", "outputs", "status", "precision", "inconclusive"]

USABLE: tuple[Status, ...] = ("ok", "unverified", "built")
SENTENCES: dict[Level, str] = {"failure": "failures", "warning": "warnings", "note": "notes"}


class Part(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, defer_build=True)


class Settings(Part):
    threads: int
    concurrency: int
    launches: int
    """As asked for; or, with `time_s`, the most that any row had."""
    time_s: float | None = None
    """The budget for measuring, unless the launches were fixed."""
    blocks: int
    """The most in a launch. Slow calls and a sampled mix have fewer."""
    block_ms: float
    seed: int
    timeout_s: float
    reference: str
    tolerance: float | None = None


class Host(Part):
    id: str
    system: str
    cpu: str
    instruction_sets: list[str]
    cores: int
    """The physical cores that the run was allowed to use."""
    memory_mb: float
    python: str
    packages: dict[str, str]
    remote: bool = False
    """It was reached with `--on`."""
    emulated: bool = False
    """Its rows were checked, and not timed."""


class Model(Part):
    id: str
    source: str
    sha256: str
    """Of the file; with external weights, of the hashes of all its files."""
    size_mb: float
    precision: str
    nodes: int
    role: Literal["subject", "baseline", "variant"] = "subject"


class Graph(Part):
    """A model's canonical graph."""

    model: str
    build: Build
    nodes: int
    sha256: str
    blockers: list[str] = []
    """The nodes whose output sizes depend on values."""


class Mix(Part):
    requests: int
    """How many stand for the mix. Each launch replayed them all, unless `sample` says otherwise."""
    sample: int | None = None
    """About how many of them each launch replayed. Launches take the samples in turn, so
    a few launches time only part of `requests`."""
    shapes: int
    first_sights: float
    """The share of the replay whose shape is new to a session that has only warmed up."""
    smallest: str
    largest: str
    source_requests: int | None = None
    """How many the log or folder holds."""
    source_first_sights: float | None = None


class Generated(Part):
    """What a workload of `generate` is."""

    prompts: list[list[int]]
    tokens: list[list[int]]
    """For each prompt, those that the reference chose. Every row is fed them."""
    texts: list[str] = []
    """The same as text up to its end, if the prompts were text."""
    wiring: list[str]
    cache_sizes: list[int] = []
    """Of the static rows."""
    chunk: int | None = None
    bandwidth_gb_s: float | None = None
    """How fast these threads read memory, in 10**9 bytes a second."""


class Stream(Part):
    """What `--feed-back` ran."""

    steps: int
    checked_steps: int
    """Fewer, if after them the reference's own rounding has grown too far to judge by."""
    samples: int | None = None
    """In the folder of `--inputs`. Any beyond the steps were not fed."""


class LostChannels(Part):
    """Slices of an output of which a lossy row keeps little or nothing."""

    output: str
    axis: int
    channels: list[int]
    of: int
    """The length of the axis."""


class Quality(Part):
    """What a lossy row loses against the original model."""

    samples: int
    cosine: float | None
    """The mean over the samples, of the float output where it is lowest."""
    worst_cosine: float | None
    agreement: float | None
    """The share of decisions whose top class is the original's."""
    doubt: str | None = None
    """Why `agreement` is unverified, if it is."""
    check_passed: bool | None = None
    check_said: str | None = None
    lost_channels: list[LostChannels] = []
    """They fail `--min-cosine`, whatever `cosine` is."""
    cosine_margin: float | None = None
    """With `agreement_margin`, by how much the figure may be lower on all data of this kind."""
    agreement_margin: float | None = None


class LayerLoss(Part):
    name: str
    loss: float | None
    """One less the cosine when it alone is in int8, and 1 more if channels are then lost. None if
    there was no time to find it."""
    work: float
    """Its share of all layers' multiplications."""


class PrecisionMix(Part):
    fp32_layers: list[str]
    int8_work: float
    speeds: dict[str, float | None]
    """Over the baseline's in a short trial, by backend. None where it does not run, or is wrong."""
    backend: str | None
    """The fastest, on which `quality` was found."""
    quality: Quality | None
    holds: bool
    """It keeps the standard by its margins, as does each mix before it."""
    shortfalls: list[str]
    """How it misses, at the low end of its margins."""


class PrecisionSearch(Part):
    """What `--precision auto` tried."""

    baseline: str
    """The row that `speeds` are over."""
    search_samples: int
    judged_samples: int
    samples_needed: int | None
    """To judge on, if `judged_samples` are too few for any mix to show `--min-agreement`."""
    layers: list[LayerLoss]
    """Those that lose most for their work come first."""
    mixes: list[PrecisionMix]
    untried: int
    """The mixes that there was no time for."""
    fastest: int | None
    """The place of the fastest mix that holds."""
    chosen: str | None = None
    """The id of its row, if that was also the fastest when it was measured afresh."""


class Workload(Part):
    id: str
    model: str
    kind: Literal["shape", "samples", "range", "log"]
    shapes: dict[str, list[int]] | None = None
    """If every request has the same."""
    items: float = 1
    """The mean batch size of a request."""
    data: Literal["generated", "given", "golden"]
    checked_sets: int
    graphs: list[Graph] = []
    mix: Mix | None = None
    second_shape: str | None = None
    """Where dynamic builds were also timed and checked."""
    threads: int | None = None
    """With `concurrency`, what it has in place of the settings', if that is swept."""
    concurrency: int | None = None
    generation: Generated | None = None
    stream: Stream | None = None
    precision_search: PrecisionSearch | None = None
    capacity_within_ms: dict[str, float] | None = None
    """From `capacity`, its limits on latency. Its rows were each under a load of their own."""


class Latency(Part):
    median: float
    low: float | None
    """With `high`, a 95% interval for the median, from its spread between launches."""
    high: float | None
    mean: float
    p95: float
    p99: float


class Interval(Part):
    low: float
    high: float


class Queueing(Part):
    """A row under `--rate`. Its `latency_ms` counts from when each request was due."""

    rate: float
    """The requests a second that were offered."""
    max_batch: int
    batch_wait_ms: float
    padded: bool
    """Requests of different lengths were joined too."""
    requests: int
    wait_ms: float
    """With `service_ms`, the two parts of the mean latency."""
    service_ms: float
    lag_ms: float
    """The part of `wait_ms` by which the generator started calls too late."""
    mean_batch: float
    load: float
    """The work that arrived, over what the instances could do."""
    overloaded: bool
    """Its queue kept growing, so its latency only says how long that went on."""
    intervals_ms: dict[str, Interval]
    """At 95%, for each figure of `latency_ms` that has enough samples."""


class AtRate(Part):
    requests_per_s: float
    latency_ms: float


class Capacity(Part):
    """The highest rate that was seen to hold the limits. The row's figures are from that run."""

    requests_per_s: float
    instances: int
    threads: int
    """Of each instance."""
    batch: int
    batch_wait_ms: float
    command: str
    """The `shapebench run` that repeats it."""
    statistic: str
    """With `limit_ms`, the limit that leaves the least room. The curves are of it."""
    limit_ms: float
    simulated: list[AtRate]
    measured: list[AtRate]
    """Each rate that was tried, unless it was an overload."""


class Memory(Part):
    first: float
    """The peak up to the end of the first request."""
    peak: float
    mapped: float | None = None
    """The resident part of the artifact's mapped files."""
    device: float | None = None


class Block(Part):
    round: int
    count: int
    total_ns: int
    median_ns: float
    wall_ns: int
    cpu_ns: int
    peak_mb: float | None = None
    """The memory so far."""


class Launch(Part):
    number: int
    group: int = 0
    """Rows took turns with one another if they share a launch's number and group."""
    time_ms: float
    """The figure that is compared, which the row's `metric` names."""
    warm_up_calls: int
    blocks: list[Block]
    end_s: float | None = None
    """When it ended, counted from the start of the first launch."""


class Sights(Part):
    """In a mix, the mean time of a request whose shape is new, and of the others."""

    first_ms: float | None
    later_ms: float | None
    first_pass: list[Block] = []
    """Of the first launch: the calls that met each request before the replay. Empty in files from
    0.1.0, where the replay's times include first sights."""


class SecondShape(Part):
    """Never to be compared with a static row."""

    median_ms: float
    error: float | None
    suspect: bool
    """It took over twice as long as the timed shape would suggest."""


class AtDepth(Part):
    depth: int
    """The mean number of tokens that these steps attend to."""
    tokens_per_s: float


class Generation(Part):
    """A row of `generate`. Its `latency_ms` is that of a step."""

    first_token_ms: float
    """From the prompt's tokens, on a warm session. Any encoder is included."""
    tokens_per_s: float
    """After the first."""
    by_depth: list[AtDepth]
    agreement: float | None
    """The share of its top tokens that are the original model's, given the same tokens before."""
    kl: float | None
    """The mean Kullback-Leibler divergence from the original's distribution, in nats."""
    bandwidth_share: float | None = None
    """The weights and cache that a step reads, over what the memory can deliver in its time."""
    first_tokens_ms: list[float] = []
    """In each launch."""


class Offload(Part):
    """How a row's graph is shared between its provider and the CPU."""

    cpu_nodes: int
    partitions: int
    """The pieces that the provider runs."""
    cpu_operators: dict[str, int] = {}
    reasons: list[str] = []
    """Why the provider declined them, where it says."""
    allowed: bool = True
    """False with `cpu_fallback=false`."""


class Footprint(Part):
    """What a row takes on a device that has no operating system."""

    flash_bytes: int
    """Weights, and code as it was compiled for this machine."""
    ram_bytes: int
    """The arena, the inputs and outputs, and the stack."""


class Kernel(Part):
    name: str
    op: str
    """The runtime's name for this kind of work."""
    operator: str
    """The ONNX operator of its dearest node; or `op`, if its nodes are not known."""
    nodes: list[str]
    ms: float
    layout: bool
    flops: int | None = None


class Profile(Part):
    """One request under the runtime's profiler, which adds time of its own."""

    nodes: int
    """In the graph that the backend was given."""
    flops: int | None
    kernels: list[Kernel]


class Row(Part):
    id: str
    model: str
    host: str
    workload: str
    backend: str
    options: dict[str, str] = {}
    kernels_by: str | None = None
    """Who wrote its kernels, if not the runtime that `backend` is named for."""
    version: str = ""
    device: str = ""
    threads: int
    precision: str
    variant: str | None = None
    """The precision that the model was converted to, or the name given to `--variant`."""
    lossy: bool = False
    build: Build
    status: Status
    problem: str | None = None
    remedy: str | None = None
    stage: str | None = None
    log: str | None = None
    """The end of what the backend printed, if it failed."""
    error: float | None = None
    """By `rule`. None if unchecked, or if no tolerance would do."""
    rule: str | None = None
    tolerance: float | None = None
    quality: Quality | None = None
    generation: Generation | None = None
    offload: Offload | None = None
    footprint: Footprint | None = None
    metric: MetricName = "median"
    """What rows are compared by: the median of the calls; in a mix their mean; under concurrency,
    wall time for each request; under `--rate`, the mean with waiting."""
    latency_ms: Latency | None = None
    queue: Queueing | None = None
    capacity: Capacity | None = None
    memory_mb: Memory | None = None
    memory_grows: bool = False
    """With the number of shapes seen, and not with their size."""
    requests_per_s: float | None = None
    items_per_s: float | None = None
    sights: Sights | None = None
    second_shape: SecondShape | None = None
    build_s: float | None = None
    """Wall time while other builds may share the cores, so no figure to compare rows by."""
    cached: bool = False
    cache_key: str | None = None
    load_s: float | None = None
    first_call_ms: float | None = None
    cpu_ms: float | None = None
    device_ms: float | None = None
    """Computing on an accelerator, without the transfers that `latency_ms` includes."""
    artifact_mb: float | None = None
    facts: dict[str, str] = {}
    remarks: list[str] = []
    profile: Profile | None = None
    launches: list[Launch] = []
    stopped: Stopped | None = None
    """Why it had no more launches, unless their number was fixed: `early` if it had lost or its
    comparisons were settled, and `time` if the budget ended."""
    drift_factor: float = 1
    """If it left before other rows, what its times were multiplied by to allow for the machine's
    drift after that. Those in `launches` are as measured."""
    samples: list[int] = []
    """At most 100 evenly spaced calls, in nanoseconds."""

    @property
    def backend_text(self) -> str:
        """What to type after `-b`."""
        return format_spec(self.backend, self.options)

    @property
    def ran(self) -> bool:
        """Whether its outputs were checked. Unless its host is emulated, it was timed too."""
        return self.status in ("ok", "mismatch", "unverified")

    @property
    def overloaded(self) -> bool:
        return bool(self.queue and self.queue.overloaded)

    @property
    def time_ms(self) -> float | None:
        """The one figure that stands for its latency: the median, or in a mix the mean."""
        time: float | None = getattr(self.latency_ms, METRICS[self.metric].latency, None)
        return time

    @property
    def name(self) -> str:
        return " ".join(filter(None, [self.backend_text, self.build, self.variant]))


class Comparison(Part):
    row: str
    baseline: str
    purpose: Purpose
    ratio: float
    """The row's time over the baseline's."""
    low: float | None
    high: float | None
    verdict: Verdict
    confidence: float = 0.95
    """Of this interval. It is above 0.95 so that all of a run's verdicts together hold at 95%."""
    detectable: float | None = None
    """The least slowdown, as a share, that would be called `slower` nine times in ten. In a gate,
    the least that would fail it so."""
    launches_needed: int | None = None
    """How many would settle it about nine times in ten, if it is not settled. In a gate, that is
    against the threshold."""


class Recommendation(Part):
    model: str
    workload: str
    baseline: str | None
    use: list[str]
    """The best row, then those that cannot be told from it."""
    best_static: str | None = None
    best_dynamic: str | None = None
    text: str
    details: list[str] = []
    background: list[str] = []
    """Those of `details` that the table shows too, or that cannot change the choice."""
    command: str | None = None
    """The `shapebench build` that keeps the first of `use`. None if that needs no build."""


class Coverage(Part):
    """A shape. With the hotter ones before it, it covers these shares."""

    shape: str
    requests: float
    time: float


class Clone(Part):
    """A static build that `specialize` weighed."""

    shape: str
    padded_from: int | None = None
    """The shortest length that is padded up to it."""
    requests: float
    """Its share of them."""
    comparison: Comparison | None = None
    """With the dynamic build, on its own requests."""
    saves: float = 0
    """A share of the whole workload's time."""
    size_mb: float | None = None
    memory_mb: float | None = None
    """With `size_mb`, what it adds to the fallback's."""
    refusal: str | None = None
    """Why it is not in the bundle. None if it is."""


class Specialization(Part):
    path: str
    backend: str
    fallback: str
    coverage: list[Coverage]
    estimated_gain: float | None
    """From the first clones, before any more were built. Gains are shares of the time saved."""
    clones: list[Clone]
    predicted_gain: float
    measured_gain: float | None
    padding_drift: float | None = None


class Job(Part):
    """One model of a suite, with what is its own beside the lists that all share."""

    models: list[str]
    """Their ids, the subject's first."""
    digest: str
    """Of its settings and its files, so that `--resume` repeats what has changed."""
    host: str
    settings: Settings
    notes: list[str]
    warnings: list[str]
    failures: list[str]
    findings: list[FindingRecord] = []
    outcome: Outcome = "could_not_tell"


class Change(Part):
    """One aspect of a row or of a model, new against old."""

    subject: str
    aspect: Aspect
    old: float | str | None
    new: float | str | None
    text: str
    fails: bool
    """It makes the command exit with 1."""


def is_unsettled(change: Change) -> bool:
    return change.aspect == "inconclusive" or (change.aspect, change.new) == (
        "outputs",
        "unverified",
    )


def times_first_sights(row: Row) -> bool:
    """Whether they are among its compared calls, as the first release had them."""
    return bool(row.sights and row.sights.first_ms and not row.sights.first_pass)


class Saved(Part):
    schema_version: int = SCHEMA_VERSION

    def to_json(self) -> str:
        return self.model_dump_json(indent=1) + "\n"


class Document(Saved):
    outcome: Outcome = "could_not_tell"
    """Of its checks together. `could_not_tell` has `failures` only where evidence was required."""
    comparisons: list[Comparison] = []
    changes: list[Change] = []
    notes: list[str] = []
    warnings: list[str] = []
    failures: list[str] = []
    """Why the command exits with 1. Empty if no check failed, which is less than a pass."""
    findings: list[FindingRecord] = []
    """Each failure, warning and note again, as data."""


class Changes(Document):
    """What `compare` finds between two results."""

    old: str
    new: str
    drift: float

    @model_validator(mode="after")
    def _upgrade(self) -> Self:
        if "outcome" not in self.model_fields_set:
            self.outcome = _earlier_outcome(self.failures, self.changes, bool(self.comparisons))
        return self


class Result(Document):
    """What a command measured."""

    created: str
    complete: bool = True
    """False if the run was interrupted, and has fewer launches than its settings say."""
    settings: Settings
    hosts: list[Host]
    models: list[Model]
    workloads: list[Workload]
    rows: list[Row]
    recommendations: list[Recommendation] = []
    specialization: Specialization | None = None
    kept: str | None = None
    """The id of the row that `generate -o` wrote."""
    jobs: list[Job] = []
    """If this is a suite's, or has several hosts."""

    @model_validator(mode="after")
    def _upgrade(self) -> Self:
        """Fill in what the first release did not write."""
        concurrency = {m: job.settings.concurrency for job in self.jobs for m in job.models}
        for row in (row for row in self.rows if "metric" not in row.model_fields_set):
            at_once = concurrency.get(row.model, self.settings.concurrency)
            row.metric = closed_loop_metric(row.sights is not None, at_once)
        subjects = [
            *(row.id for row in self.rows),
            *(c.subject for c in self.changes),
            *concurrency,
        ]
        holders: list[Document | Job] = [self, *self.jobs]
        for holder in (each for each in holders if "findings" not in each.model_fields_set):
            holder.findings = list(_untyped_findings(holder, subjects))
        for job in (job for job in self.jobs if "outcome" not in job.model_fields_set):
            job.outcome = self._earlier_outcome(job.failures, job.models)
        if "outcome" not in self.model_fields_set:
            whole = self._earlier_outcome(self.failures, {row.model for row in self.rows})
            self.outcome = worst([whole, *(job.outcome for job in self.jobs)])
        return self

    def _earlier_outcome(self, failures: Sequence[str], models: Collection[str]) -> Outcome:
        rows = [row for row in self.rows if row.model in models]
        prefixes = tuple(f"{model}/" for model in models)
        changes = [each for each in self.changes if each.subject.startswith(prefixes)]
        if changes:
            evidence = any(each.aspect == "latency" for each in changes)
        else:
            evidence = any(row.status == "ok" for row in rows)
        return _earlier_outcome(failures, changes, evidence and self.complete)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        try:
            return cls.model_validate(read_json(path))
        except ValidationError as error:
            first = error.errors()[0]
            fault = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
            raise Error(f"{path} is not a valid result ({fault})", NAME_A_RESULT) from error


def finding_fields(found: Sequence[FindingRecord]) -> dict[str, Any]:
    """Of a document or a job."""
    told = {name: list(sentences(found, level)) for level, name in SENTENCES.items()}
    return {**told, "findings": list(found), "outcome": outcome_of(found)}


def _earlier_outcome(failures: Sequence[str], changes: Sequence[Change], evidence: bool) -> Outcome:
    """The first release wrote neither an outcome nor what was gated, so every aspect counts."""
    unsettled = list(filter(is_unsettled, changes))
    if len(failures) > sum(each.fails for each in unsettled):
        return "failed"
    return "passed" if evidence and not unsettled else "could_not_tell"


def _untyped_findings(holder: Document | Job, subjects: Collection[str]) -> Iterator[FindingRecord]:
    for level, name in SENTENCES.items():
        for text in getattr(holder, name):
            subject = next((each for each in subjects if text.startswith(f"{each}: ")), None)
            yield FindingRecord(level, "unknown", text, subject)


def read_json(path: str | os.PathLike[str]) -> dict[str, Any]:
    """What any command's `--json` wrote."""
    try:
        # From bytes, json also reads the UTF-16 that PowerShell's redirection writes.
        document: dict[str, Any] = json.loads(Path(path).read_bytes())
        if document["schema_version"] > SCHEMA_VERSION:
            raise Error(f"{path} was written by a newer shapebench", "Upgrade shapebench.")
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}", NAME_A_RESULT) from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise Error(f"{path} is not a result, or is cut off", NAME_A_RESULT) from error
    return document


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with what had been measured by then."""

    def __init__(self, result: Result) -> None:
        super().__init__()
        self.result = result
