"""`shapebench run`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from shapebench_cli import options
from shapebench_cli.head_start import head_start

BUILT_IN_BACKENDS = 4


def run(
    context: Context,
    model: options.Model,
    backend: options.Backends = None,
    dim: options.Dim = None,
    shape: options.Shape = None,
    value: options.Value = None,
    freeze: options.Freeze = None,
    inputs: options.Inputs = None,
    workload: options.Workload = None,
    requests: options.Requests = None,
    feed_back: options.FeedBack = None,
    keep: options.Keep = None,
    range: options.Range = None,
    original: options.Original = True,
    dynamic: options.Dynamic = True,
    quick: options.Quick = False,
    launches: options.Launches = None,
    time: options.Time = None,
    warm_up: Annotated[
        float, Option(metavar="SECONDS", help="The most to spend waiting for steady times.")
    ] = 2,
    on: options.On = None,
    threads: options.Threads = None,
    concurrency: Annotated[
        str, Option(metavar="N", help="Requests to run at once, or a list to sweep.")
    ] = 1,  # type: ignore[assignment]
    rate: Annotated[
        str | None,
        Option(metavar="N", help="Send this many requests a second, at random, through a queue."),
    ] = None,
    max_batch: Annotated[
        int, Option(metavar="N", help="With --rate, join up to this many waiting requests.")
    ] = 1,
    batch_wait: Annotated[
        str, Option(metavar="MS", help="How long a request may wait for its batch to fill.")
    ] = 0,  # type: ignore[assignment]
    tune: Annotated[
        str | None,
        Option(metavar="[latency|memory]", help="Try each backend's settings, and add the best."),
    ] = None,
    tune_time: Annotated[
        float, Option(metavar="SECONDS", help="How long to go on tuning each backend.")
    ] = 60,
    precision: options.Precision = None,
    variant: options.Variant = None,
    min_cosine: options.MinCosine = None,
    min_agreement: options.MinAgreement = None,
    check: options.Check = None,
    save_model: Annotated[
        Path | None, Option(metavar="FILE", help="Write what --precision auto chooses, as ONNX.")
    ] = None,
    baseline: options.Baseline = None,
    threshold: options.Threshold = "5%",
    fail_on: options.FailOn = None,
    max_latency: options.MaxLatency = None,
    max_memory: options.MaxMemory = None,
    reference: options.Reference = None,
    tolerance: options.Tolerance = None,
    save_inputs: Annotated[
        Path | None, Option(metavar="FILE", help="Save the checked inputs as .npz.")
    ] = None,
    save_outputs: Annotated[
        Path | None, Option(metavar="FILE", help="Save the reference's outputs, for --inputs.")
    ] = None,
    label: options.Label = None,
    seed: options.Seed = 0,
    op_library: options.OpLibrary = None,
    limit: options.Limit = None,
    timeout: options.Timeout = 600,
    json: options.Json = None,
    html: options.Html = None,
    verbose: options.Verbose = False,
) -> None:
    """Build, check and time a model on each backend. Start here.

    Several sizes make a sweep (--dim batch=1,8). A range (--dim seq=8..128), a folder of --inputs
    or a --workload makes a mix of shapes.
    """
    with head_start(workers=len(backend or ()) or BUILT_IN_BACKENDS):  # Each is probed in one.
        from shapebench import run as task
        from shapebench_cli.views.result import measure_and_show

    measure_and_show(task, options.keywords(context))
