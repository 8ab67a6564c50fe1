"""`shapebench diagnose`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Exit, Option

from shapebench_cli import options


def diagnose(
    context: Context,
    model: options.Model,
    backend: options.Backend,
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="FOLDER", help="Write the piece, for a bug report."),
    ] = None,
    dim: options.Dim = None,
    shape: options.Shape = None,
    value: options.Value = None,
    freeze: options.Freeze = None,
    inputs: options.Inputs = None,
    workload: options.Workload = None,
    keep: options.Keep = None,
    range: options.Range = None,
    dynamic: Annotated[bool, Option("--dynamic", help="Examine the dynamic build.")] = False,
    precision: options.OnePrecision = None,
    on: options.On = None,
    threads: options.Threads = None,
    reference: options.Reference = None,
    tolerance: options.Tolerance = None,
    seed: options.Seed = 0,
    op_library: options.OpLibrary = None,
    limit: options.Limit = None,
    timeout: options.Timeout = 600,
    json: options.Json = None,
) -> None:
    """Find the piece of a model where a backend is wrong or fails."""
    import shapebench
    from shapebench_cli.views import console
    from shapebench_cli.views.diagnosis import show_diagnosis
    from shapebench_cli.views.progress import steps

    console.check_destination(json, model, *inputs or (), workload)
    with steps() as progress:
        found = shapebench.diagnose(**options.keywords(context, "json"), progress=progress)
    if json != "-":
        show_diagnosis(found)
    if json:
        console.emit(json, found.to_json())
    raise Exit(1 if found.kind else 0)
