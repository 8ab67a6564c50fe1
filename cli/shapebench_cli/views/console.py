"""Printing. Names from a model are only ever text: never markup, never a control code."""

import io
import itertools
import os
import re
import sys
import textwrap
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path

from rich.cells import cell_len
from rich.console import Console
from rich.measure import Measurement
from rich.table import Table
from rich.text import Text

from shapebench.errors import Error
from shapebench.files import check_unread, check_writable, printable, write_text

TO_PASTE = re.compile(
    r"-b \S+|--(launches|time) \d\w*|pip install .*|\d (ms|MB|s)\b|(?<=: )shapebench .*"
)
SHELL_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|[^\s'"])+""")
GLUE = "\ue000"
"""Stands for a space at which no line may break."""
WIDEST = 10_000


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def text(content: str, style: str = "") -> Text:
    return Text(printable(content, keep="\t\n"), style)


def say(content: str, style: str = "", indent: str = "", stderr: bool = False) -> None:
    """Print a paragraph, wrapped between words. `indent` goes before all lines but the first."""
    out = console(stderr)
    glued = TO_PASTE.sub(lambda found: found[0].replace(" ", GLUE), content)
    lines = textwrap.wrap(
        glued, out.width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
    out.print(text("\n".join(lines).replace(GLUE, " "), style), soft_wrap=True)


def show_error(error: Error) -> None:
    # Not wrapped: a command to paste must stay on one line.
    console(stderr=True).print(text("error: ", "bold red") + text(str(error)), soft_wrap=True)


def show_command(command: str) -> None:
    """Broken before a flag, where a shell can join it again. Never cut inside a word."""
    out = console()
    name, *rest = SHELL_WORD.findall(command)
    pieces = [f"  {name}"]
    for word in rest:
        if word.startswith("-") and os.name == "posix":
            pieces.append(word)
        else:
            pieces[-1] += f" {word}"
    lines = pieces[:1]
    for piece in pieces[1:]:
        if cell_len(f"{lines[-1]} {piece} \\") <= out.width:
            lines[-1] += f" {piece}"
        else:
            lines.append(f"    {piece}")
    out.print(text(" \\\n".join(lines), "cyan"), soft_wrap=True)


def grid(
    titles: Sequence[str], lines: Sequence[Sequence[str]], numeric: Collection[int] = ()
) -> None:
    show_lines(grid_lines(titles, lines, numeric))


def show_lines(lines: Sequence[Text]) -> None:
    out = console()
    for line in lines:
        out.print(line, soft_wrap=True)


def grid_lines(
    titles: Sequence[str],
    lines: Sequence[Sequence[str]],
    numeric: Collection[int] = (),
    styles: Sequence[str] = (),
    stderr: bool = False,
) -> list[Text]:
    """A table without rules. Short of room it narrows its gaps, and never cuts a cell."""
    out = console(stderr)
    for gap in (2, 1):
        table = Table(box=None, padding=(0, gap, 0, 0), pad_edge=False, header_style="dim")
        for place, title in enumerate(titles):
            table.add_column(text(title), justify="right" if place in numeric else "left")
        for line, style in itertools.zip_longest(lines, styles):
            table.add_row(*(text(printable(cell)) for cell in line), style=style)
        width = Measurement.get(out, out.options.update_width(WIDEST), table).maximum
        if width <= out.width:
            break
    made = []
    for segments in out.render_lines(table, out.options.update_width(width), pad=False):
        made.append(Text.assemble(*((piece.text, piece.style or "") for piece in segments)))
        made[-1].rstrip()
    return made


def check_destination(destination: str | None, *sources: str | Path | None) -> None:
    """`sources` are the files that the command reads, and must not overwrite."""
    if destination is None or destination == "-":
        return
    check_writable(path := Path(destination))
    files = [Path(source).expanduser() for source in sources if source]
    for model in [file for file in files if path.is_file() and file.suffix.lower() == ".onnx"]:
        from shapebench.graph.load import weight_locations

        with suppress(Error):  # The command will say what is wrong with it.
            files += [model.parent / location for location in weight_locations(model)]
    check_unread(path, files)


@contextmanager
def redirected(destination: str) -> Iterator[None]:
    """Send what is printed to a file, unless that is `-`."""
    if destination == "-":
        yield
        return
    with redirect_stdout(io.StringIO()) as printed:
        yield
    emit(destination, printed.getvalue())


def emit(destination: str, content: str) -> None:
    """Write to a file, or to stdout for `-`."""
    if destination == "-":
        sys.stdout.write(content)
    else:
        write_text(Path(destination), content)
