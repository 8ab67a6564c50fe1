"""`shapebench report`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from shapebench_cli import options

Format = Literal["table", "markdown", "csv", "junit", "github-benchmark"]
BY_SUFFIX: dict[str, Format] = {".md": "markdown", ".csv": "csv", ".xml": "junit"}


def report(
    results: Annotated[
        list[Path], Argument(metavar="RESULT.json...", help="Results of `run --json`.")
    ],
    format: Annotated[
        Format | None, Option("--format", "-f", help="[default: by the suffix of --out, or table]")
    ] = None,
    out: Annotated[str, Option("--out", "-o", metavar="FILE", help="Where to write it.")] = "-",
    verbose: options.Verbose = False,
) -> None:
    """Show saved results again, or write them in another format."""
    from shapebench.results.document import Result
    from shapebench.results.formats import csv, github_benchmark, junit, markdown
    from shapebench_cli.views import console
    from shapebench_cli.views.result import show

    writers = {
        "markdown": markdown.markdown,
        "csv": csv.comma_separated,
        "junit": junit.junit,
        "github-benchmark": github_benchmark.github_benchmark,
    }
    console.check_destination(out, *results)
    documents = [Result.read(path) for path in results]
    if writer := writers.get(format or BY_SUFFIX.get(Path(out).suffix.lower(), "table")):
        console.emit(out, writer(documents))
        return
    with console.redirected(out):
        for number, document in enumerate(documents):
            if number:
                print()
            show(document, verbose)
