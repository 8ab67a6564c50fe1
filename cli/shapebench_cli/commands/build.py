"""`shapebench build`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from shapebench_cli import options


def build(
    context: Context,
    model: options.Model,
    backend: options.Backend,
    out: Annotated[Path, Option("--out", "-o", metavar="FOLDER", help="Where to write it.")],
    dim: options.Dim = None,
    shape: options.Shape = None,
    value: options.Value = None,
    freeze: options.Freeze = None,
    inputs: options.Inputs = None,
    keep: options.Keep = None,
    range: options.Range = None,
    precision: Annotated[
        str | None,
        Option(
            metavar="fp16|int8|int4|auto",
            help="Convert the model first. auto is the fastest mix that keeps your standard.",
        ),
    ] = None,
    min_cosine: options.MinCosine = None,
    min_agreement: options.MinAgreement = None,
    check: options.Check = None,
    time: Annotated[
        str | None, Option(metavar="5m", help="How long --precision auto may search. [default: 5m]")
    ] = None,
    on: options.On = None,
    threads: options.Threads = None,
    reference: options.Reference = None,
    tolerance: options.Tolerance = None,
    seed: options.Seed = 0,
    op_library: options.OpLibrary = None,
    limit: options.Limit = None,
    timeout: options.Timeout = 600,
) -> None:
    """Keep one checked artifact, which runs without shapebench."""
    import shapebench
    from shapebench.commands.build import EXAMPLE
    from shapebench.deploy.manifest import FILES
    from shapebench.files import MB, size_of
    from shapebench_cli.views import console
    from shapebench_cli.views.progress import steps

    try:
        with steps() as progress:
            built = shapebench.build(**options.keywords(context), progress=progress)
    except shapebench.Interrupted as interrupt:
        from shapebench_cli.views.result import show

        show(interrupt.result)
        raise
    error_text = "" if built.error is None else f", at an error of {built.error:.1g}"
    console.say(f"Wrote {out} ({size_of(out) / MB:.1f} MB): {built.status}{error_text}.", "bold")
    for note in built.notes:
        console.say(note)
    if built.status != "built":
        console.say(f"In Python: shapebench.load({str(out)!r}).run(feeds)")
    if (out / EXAMPLE).exists():
        console.say(f"Without shapebench: python {out / EXAMPLE}")
    if (example := out / FILES / "example.c").exists():
        console.say(f"In C, start from {example}")
