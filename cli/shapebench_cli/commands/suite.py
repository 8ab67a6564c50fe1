"""`shapebench suite`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from shapebench_cli import options


def suite(
    file: Annotated[Path, Argument(metavar="SUITE.toml", help="Models, with the flags of `run`.")],
    resume: Annotated[
        bool, Option("--resume", help="Keep what the result file has, and run the rest.")
    ] = False,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    each_host: Annotated[
        bool, Option("--each-host", help="Run everything on every host, to compare hardware.")
    ] = False,
    on: options.On = None,
    json: Annotated[
        str | None,
        Option(
            metavar="FILE", help="Where results go as they finish. [default: SUITE.result.json]"
        ),
    ] = None,
    html: options.Html = None,
    verbose: options.Verbose = False,
) -> None:
    """Run many models, and give one summary and one result."""
    import shapebench
    from shapebench_cli.views.result import measure_and_show

    out = Path(json) if json and json != "-" else file.with_suffix(".result.json")
    keywords = {"resume": resume, "scheduler": scheduler, "each_host": each_host, "on": on}
    views = {"json": json or str(out), "html": html, "verbose": verbose}
    measure_and_show(shapebench.suite, {"file": file, "out": out, **keywords, **views})
