"""`shapebench fix`."""

import gc
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from shapebench_cli import options
from shapebench_cli.head_start import head_start

EXIT_CHECK_FAILED = 1


def fix(
    context: typer.Context,
    model: options.Model,
    out: Annotated[Path, Option("--out", "-o", metavar="FILE", help="Where the result goes.")],
    dim: options.Dim = None,
    shape: options.Shape = None,
    freeze: options.Freeze = None,
    keep: options.Keep = None,
    value: options.Value = None,
    inputs: options.Inputs = None,
    seed: options.Seed = 0,
    unroll: Annotated[
        bool, Option("--unroll", help="Unroll each loop whose trip count is certain.")
    ] = False,
    portable: Annotated[
        bool, Option("--portable", help="Write ONNX Runtime's fused operators in standard ones.")
    ] = False,
    opset: Annotated[
        int | None, Option("--opset", metavar="N", help="Convert to this opset.")
    ] = None,
    fold_limit: Annotated[
        str,
        Option("--fold-limit", metavar="SIZE", help="Fold nothing that grows the file by more."),
    ] = "1MB",
    cache_size: Annotated[
        int | None,
        Option(metavar="N", help="Write a decoder's step for one token, on a static cache of N."),
    ] = None,
    strict: Annotated[bool, Option("--strict", help="Fail if any size depends on values.")] = False,
    verify: Annotated[
        bool, Option("--verify/--no-verify", help="Check outputs and shapes by a real run.")
    ] = True,
    op_library: options.OpLibrary = None,
    limit: options.Limit = None,
    timeout: options.Timeout = 600,
    json: options.Json = None,
) -> None:
    """Give a model fixed shapes, simplify it, and verify the result.

    Try: shapebench fix sample:encoder -o fixed.onnx --dim batch=1,seq=128
    """
    with head_start(workers=1 + verify):  # One folds constants, and one runs the reference.
        import shapebench
        from shapebench.check.verify import NotEquivalent
        from shapebench.graph.canonical import NotStatic
        from shapebench_cli.views import console
        from shapebench_cli.views.fix import as_json, show_fix
        from shapebench_cli.views.progress import steps
    # The process ends with this command, and collecting on the way would take a fifth of its time.
    gc.disable()

    console.check_destination(json, model, out)
    try:
        with steps() as progress:
            result = shapebench.fix(**options.keywords(context, "json"), progress=progress)
    except (NotEquivalent, NotStatic) as error:
        console.show_error(error)
        raise typer.Exit(EXIT_CHECK_FAILED) from error
    if json != "-":
        show_fix(result)
    if json:
        console.emit(json, as_json(result))
