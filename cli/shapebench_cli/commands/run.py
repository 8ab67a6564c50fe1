"""`shapebench run`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Context, Exit, Option

from shapebench_cli import options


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
    keep: options.Keep = None,
    range: options.Range = None,
    original: Annotated[
        bool, Option("--original/--no-original", help="Time the untouched model too.")
    ] = True,
    dynamic: Annotated[
        bool, Option("--dynamic/--no-dynamic", help="Put a dynamic build beside each static one.")
    ] = True,
    quick: Annotated[
        bool, Option("--quick", help="A first look: 3 short launches, static builds only.")
    ] = False,
    launches: options.Launches = None,
    warm_up: Annotated[
        float, Option(metavar="SECONDS", help="The most to spend waiting for steady times.")
    ] = 2,
    threads: options.Threads = None,
    concurrency: Annotated[int, Option(metavar="N", help="Requests to run at once.")] = 1,
    tune: Annotated[
        str | None,
        Option(metavar="[latency|memory]", help="Try each backend's settings, and add the best."),
    ] = None,
    tune_time: Annotated[
        float, Option(metavar="SECONDS", help="How long to go on tuning each backend.")
    ] = 60,
    baseline: Annotated[
        str | None,
        Option(metavar="MODEL", help="The old model: fail if the new one is worse or differs."),
    ] = None,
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
    label: Annotated[
        str | None, Option(metavar="NAME", help="The model's name in the table and in row ids.")
    ] = None,
    seed: options.Seed = 0,
    timeout: options.Timeout = 600,
    json: options.Json = None,
    verbose: options.Verbose = False,
) -> None:
    """Build a model on each backend, check it, time it, and say which to use.

    Several sizes make a sweep (--dim batch=1,8). A range (--dim seq=8..128), a folder of --inputs
    or a --workload makes a mix of shapes.
    """
    import shapebench
    from shapebench.results.document import Interrupted
    from shapebench_cli.views import console
    from shapebench_cli.views.result import deliver

    console.check_destination(json, model, baseline)
    keywords: dict[str, Any] = options.keywords(context, "json", "verbose")
    try:
        with console.steps() as progress:
            result = shapebench.run(**keywords, progress=progress)
    except Interrupted as interrupt:
        deliver(interrupt.result, json, verbose)
        raise
    deliver(result, json, verbose)
    raise Exit(1 if result.failures else 0)
