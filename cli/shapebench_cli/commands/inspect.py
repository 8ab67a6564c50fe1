"""`shapebench inspect`."""

from typing import Annotated

import typer
from typer import Option

from shapebench_cli import options
from shapebench_cli.commands.fix import EXIT_CHECK_FAILED


def inspect(
    context: typer.Context,
    model: options.Model,
    dim: options.Dim = None,
    shape: options.Shape = None,
    freeze: options.Freeze = None,
    keep: options.Keep = None,
    max_arena: Annotated[
        str | None,
        Option("--max-arena", metavar="SIZE", help="Fail unless the arena fits in this: 256KB."),
    ] = None,
    op_library: options.OpLibrary = None,
    limit: options.Limit = None,
    timeout: options.Timeout = 600,
    json: options.Json = None,
    verbose: options.Verbose = False,
) -> None:
    """Show a model's inputs, outputs, costs and memory plan.

    Try: shapebench inspect sample:convnet
    """
    import shapebench
    from shapebench_cli.views import console
    from shapebench_cli.views.fix import as_json
    from shapebench_cli.views.inspect import show_inspection, show_misfit
    from shapebench_cli.views.progress import steps

    console.check_destination(json, model)
    with steps() as progress:
        keywords = options.keywords(context, "json", "verbose")
        result = shapebench.inspect(**keywords, progress=progress)
    if json != "-":
        show_inspection(result, verbose)
    if json:
        console.emit(json, as_json(result))
    if result.fits is False:
        show_misfit(result)
        raise typer.Exit(EXIT_CHECK_FAILED)
