"""`shapebench compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option

from shapebench_cli import options


def compare(
    context: Context,
    old: Annotated[Path, Argument(metavar="OLD.json", help="A result of `run --json`.")],
    new: Annotated[Path, Argument(metavar="NEW.json", help="A later one.")],
    drift: Annotated[
        str, Option(metavar="PERCENT", help="How far the machine's speed may move between runs.")
    ] = "25%",
    threshold: options.Threshold = "5%",
    fail_on: options.FailOn = None,
    max_latency: options.MaxLatency = None,
    max_memory: options.MaxMemory = None,
    json: options.Json = None,
    markdown: Annotated[
        str | None, Option(metavar="FILE", help="Write the changes as Markdown too.")
    ] = None,
) -> None:
    """Compare two saved results, and fail on a regression.

    Across runs only a large slowdown can be seen. `run --baseline` sees a small one.
    """
    import shapebench
    from shapebench.results.formats.markdown import changes_markdown
    from shapebench_cli.views import console
    from shapebench_cli.views.result import show_changes

    for destination in (json, markdown):
        console.check_destination(destination, old, new)
    changes = shapebench.compare(**options.keywords(context, "json", "markdown"))
    if "-" not in (json, markdown):
        show_changes(changes)
    if json:
        console.emit(json, changes.to_json())
    if markdown:
        console.emit(markdown, changes_markdown(changes))
    raise Exit(1 if changes.failures else 0)
