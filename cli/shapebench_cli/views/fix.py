"""What `fix` did, and the parts of that which `inspect` shows too."""

import dataclasses
import itertools
import json
import os
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rich.table import Table
from rich.text import Text

from shapebench.backend import TensorSpec
from shapebench.files import printable
from shapebench_cli.views.console import console, say, text

if TYPE_CHECKING:
    from shapebench.commands.fix import FixResult

MOST_TENSORS = MOST_BLOCKERS = 10
STATUSES = {
    "static": "fully static",
    "symbolic": "static but for the kept dimensions",
    "partial": "partial",
}


def as_json(result: Any) -> str:
    return json.dumps(dataclasses.asdict(result), default=str, indent=2) + "\n"


def show_fix(result: "FixResult") -> None:
    nodes = f"{result.nodes_before} → {result.nodes_after} nodes"
    say(f"Wrote {result.path}: {nodes}, {STATUSES[result.status]}.", "bold")
    show_tensors(result.inputs, result.outputs)
    show_table([(name.replace("_", " "), str(n)) for name, n in result.passes.items()], "<>")
    show_blockers(result.blockers)
    if check := result.verification:
        sets = f"{check.input_sets} input set{'s' * (check.input_sets > 1)}"
        agreement = f"are within {check.error:.1g}" if check.error else "are identical"
        if not check.shapes:
            say(f"Verified over {check.input_sets} steps of generation: logits {agreement}.")
        elif len(check.random_outputs) < len(result.outputs):
            say(f"Verified on {sets}: outputs {agreement}, and declared shapes are true.")
        else:
            say(f"Ran on {sets}: declared shapes are true.")
    else:
        say("Not verified: neither outputs nor shapes were checked by a real run.", "yellow")
    show_remarks(result.notices, result.warnings)


def show_tensors(
    inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], every: bool = False
) -> None:
    rows = []
    for side, specs in (("input", inputs), ("output", outputs)):
        groups = [[spec] for spec in specs] if every else _families(specs)
        shown = groups if every or len(groups) <= MOST_TENSORS else groups[: MOST_TENSORS - 1]
        rows += [(side, _name(group), group[0].dtype, _shape(group[0])) for group in shown]
        if hidden := sum(map(len, groups[len(shown) :])):
            rows.append((side, f"and {hidden} more", "", ""))
    console().print()
    show_table(rows, "<<<<")


def show_table(rows: Sequence[Sequence[str]], sides: str, header: Sequence[str] = ()) -> None:
    """`sides` has < or > for each column. A blank line follows."""
    if not rows:
        return
    table = Table(box=None, show_header=bool(header), pad_edge=False, header_style="bold")
    for place, side in enumerate(sides):
        title = header[place] if header else ""
        table.add_column(title, justify="left" if side == "<" else "right", overflow="fold")
    for row in rows:
        table.add_row(*(text(printable(cell)) for cell in row))
    for pieces in (out := console()).render_lines(table, pad=False):
        line = Text.assemble(*((piece.text, piece.style or "") for piece in pieces))
        line.rstrip()
        out.print(line, soft_wrap=True)
    out.print()


def show_blockers(blockers: Sequence[str]) -> None:
    if blockers:
        say("Partial: sizes depend on values at", "yellow")
        more = len(blockers) - MOST_BLOCKERS
        for line in (*blockers[:MOST_BLOCKERS], *[f"and {more} more (--json)"] * (more > 0)):
            say(f"  {line}", "yellow", "    ")


def show_remarks(notices: Iterable[str], warnings: Iterable[str]) -> None:
    for notice in notices:
        say(f"note: {notice}", indent="  ")
    for warning in warnings:
        say(f"warning: {warning}", "yellow", "  ", stderr=True)


def _families(specs: Sequence[TensorSpec]) -> list[list[TensorSpec]]:
    """Neighbours that are alike and numbered, such as the layers of a cache, share a row."""

    def likeness(spec: TensorSpec) -> object:
        stem = re.match(r"\D+(?=\d)", spec.name)
        return (stem[0], spec.dtype, spec.shape) if stem else spec.name

    runs = [list(run) for _, run in itertools.groupby(specs, likeness)]
    return [group for run in runs for group in ([run] if len(run) > 3 else [[s] for s in run])]


def _name(group: Sequence[TensorSpec]) -> str:
    if len(group) == 1:
        return group[0].name
    stem = os.path.commonprefix([spec.name for spec in group])  # noqa: RUF071 (these are no paths)
    return f"{stem}* ({len(group)})"


def _shape(spec: TensorSpec) -> str:
    if spec.shape is None:
        return "" if "(" in spec.dtype else "unknown rank"
    return "[" + ", ".join("?" if size is None else str(size) for size in spec.shape) + "]"
