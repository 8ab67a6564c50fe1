"""Printing. Names from a model are only ever text: never markup, never a control code."""

import re
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.text import Text

from shapebench.errors import Error
from shapebench.files import check_writable, write_text
from shapebench.progress import Progress

CONTROL_CODES = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def text(content: str, style: str = "") -> Text:
    return Text(CONTROL_CODES.sub("?", content), style)


def say(content: str, style: str = "", indent: str = "", stderr: bool = False) -> None:
    """Print a paragraph, wrapped between words. `indent` goes before all lines but the first."""
    out = console(stderr)
    lines = textwrap.wrap(
        content, out.width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
    out.print(text("\n".join(lines), style), soft_wrap=True)


def show_error(error: Error) -> None:
    # Not wrapped: a command to paste must stay on one line.
    console(stderr=True).print(text("error: ", "bold red") + text(str(error)), soft_wrap=True)


@contextmanager
def steps() -> Iterator[Progress]:
    """Show the current step on stderr: as a spinner on a terminal, else as a line each."""
    errors = console(stderr=True)
    if not errors.is_terminal:
        yield lambda step: errors.print(text(f"{step} ..."), soft_wrap=True)
        return
    with errors.status("") as status:
        yield lambda step: status.update(text(step))


def check_destination(destination: str | None) -> None:
    if destination not in (None, "-"):
        check_writable(Path(str(destination)))


def emit(destination: str, content: str) -> None:
    """Write to a file, or to stdout for `-`."""
    if destination == "-":
        sys.stdout.write(content)
    else:
        write_text(Path(destination), content)
