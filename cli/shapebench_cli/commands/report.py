"""`shapebench report`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from shapebench_cli import options

Format = Literal["table", "markdown", "html", "csv", "junit", "github-benchmark"]
BY_SUFFIX: dict[str, Format] = {".md": "markdown", ".html": "html", ".csv": "csv", ".xml": "junit"}


def report(
    results: Annotated[
        list[Path],
        Argument(metavar="RESULT.json...", help="What --json wrote. For html, `inspect`'s too."),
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
    from shapebench.results.formats.html.page import html_of_files
    from shapebench_cli.views import console
    from shapebench_cli.views.result import show

    writers = {
        "markdown": markdown.markdown,
        "csv": csv.comma_separated,
        "junit": junit.junit,
        "github-benchmark": github_benchmark.github_benchmark,
    }
    console.check_destination(out, *results)
    format = format or BY_SUFFIX.get(Path(out).suffix.lower(), "table")
    if format == "html":
        console.emit(out, html_of_files(results))
    elif format in writers:
        console.emit(out, writers[format]([Result.read(path) for path in results]))
    else:
        documents = [Result.read(path) for path in results]
        with console.redirected(out):
            for number, document in enumerate(documents):
                if number:
                    print()
                show(document, verbose)
