"""`shapebench specialize`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from shapebench_cli import options


def specialize(
    context: Context,
    model: options.Model,
    out: Annotated[Path, Option("--out", "-o", metavar="FOLDER", help="Where to write it.")],
    workload: options.Workload = None,
    inputs: options.Inputs = None,
    dim: options.Dim = None,
    shape: options.Shape = None,
    value: options.Value = None,
    freeze: options.Freeze = None,
    keep: options.Keep = None,
    range: options.Range = None,
    backend: Annotated[
        str | None,
        Option(
            "--backend",
            "-b",
            metavar="NAME[:KEY=VALUE,...]",
            help="The clones' backend. [default: the fastest on this traffic]",
            autocompletion=options.backend_names,
        ),
    ] = None,
    fallback: Annotated[
        str | None,
        Option(
            metavar="NAME[:KEY=VALUE,...]",
            help="Another backend for all other shapes.",
            autocompletion=options.backend_names,
        ),
    ] = None,
    max_clones: Annotated[int, Option(metavar="N", help="The most static builds to take.")] = 4,
    max_size: Annotated[
        str | None, Option(metavar="SIZE", help="The most that the bundle may hold: 300MB.")
    ] = None,
    pad: Annotated[
        str | None,
        Option(metavar="NAME[=EDGES]", help="Allow padding up to a clone: seq, or seq=32,64,128."),
    ] = None,
    pad_value: Annotated[
        list[str] | None, Option(metavar="INPUT=VALUE", help="What to pad with. [default: 0]")
    ] = None,
    pad_side: Annotated[str, Option(metavar="right|left", help="Where padding goes.")] = "right",
    accept_drift: Annotated[
        bool, Option("--accept-drift", help="Pad even if that changes the outputs.")
    ] = False,
    requests: options.Requests = None,
    launches: Annotated[
        int | None, Option(metavar="N", help="More give narrower intervals. [default: 6]")
    ] = None,
    on: options.On = None,
    threads: options.Threads = None,
    reference: options.Reference = None,
    tolerance: options.Tolerance = None,
    seed: options.Seed = 0,
    op_library: options.OpLibrary = None,
    limit: options.Limit = None,
    timeout: options.Timeout = 600,
    json: options.Json = None,
    html: options.Html = None,
    verbose: options.Verbose = False,
) -> None:
    """Bundle static builds for the hot shapes of your traffic.

    The traffic is a --workload, a folder of --inputs, or a range (--dim seq=8..128).
    """
    import shapebench
    from shapebench_cli.views.result import measure_and_show

    measure_and_show(shapebench.specialize, options.keywords(context))
