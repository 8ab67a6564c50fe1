"""`shapebench capacity`."""

from typing import Annotated

from typer import Context, Option

from shapebench_cli import options


def capacity(
    context: Context,
    model: options.Model,
    max_latency: Annotated[
        list[str] | None, Option(metavar="p99=50ms", help="The limit to hold. It is required.")
    ] = None,
    max_memory: Annotated[
        str | None, Option(metavar="SIZE", help="For all instances together: 500MB.")
    ] = None,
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
    original: options.Original = True,
    on: options.On = None,
    threads: Annotated[
        str | None,
        Option(metavar="N", help="For all instances together. [default: the fast cores]"),
    ] = None,
    concurrency: Annotated[
        str | None,
        Option(metavar="LIST", help="The instances to try. [default: what divides --threads]"),
    ] = None,
    max_batch: Annotated[int, Option(metavar="N", help="The largest batch to try.")] = 16,
    time: Annotated[
        str | None, Option(metavar="5m", help="About how long to search. [default: 150s]")
    ] = None,
    reference: options.Reference = None,
    tolerance: options.Tolerance = None,
    label: options.Label = None,
    seed: options.Seed = 0,
    op_library: options.OpLibrary = None,
    limit: options.Limit = None,
    timeout: options.Timeout = 600,
    json: options.Json = None,
    html: options.Html = None,
    verbose: options.Verbose = False,
) -> None:
    """Find the requests a second that fit within a limit on latency.

    It searches backends, instances, threads and batches, and confirms each backend's best under
    real arrivals.
    """
    from shapebench import capacity as task
    from shapebench_cli.views.result import measure_and_show

    measure_and_show(task, options.keywords(context))
