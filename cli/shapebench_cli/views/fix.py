"""What `fix` did, and the parts of that which `inspect` shows too."""

import dataclasses
import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rich.table import Table

from shapebench.backend import TensorSpec
from shapebench.errors import listing
from shapebench_cli.views.console import console, say, text

if TYPE_CHECKING:
    from shapebench.tasks.fix import FixResult

MOST_TENSORS = 8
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
    show_tensors(result.inputs, result.outputs, MOST_TENSORS)
    show_table([(name.replace("_", " "), str(n)) for name, n in result.passes.items()], "<>")
    show_blockers(result.blockers)
    if check := result.verification:
        sets = f"{check.input_sets} input set{'s' * (check.input_sets > 1)}"
        agreement = f"are within {check.error:.1g}" if check.error else "are identical"
        if len(check.random_outputs) < len(result.outputs):
            say(f"Verified on {sets}: outputs {agreement}, and declared shapes are true.")
        else:
            say(f"Ran on {sets}: declared shapes are true.")
    else:
        say("Not verified: neither outputs nor shapes were checked by a real run.", "yellow")
    show_remarks(result.notices, result.warnings)


def show_tensors(
    inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], most: int | None = None
) -> None:
    rows = []
    for side, specs in (("input", inputs), ("output", outputs)):
        shown = specs if most is None or len(specs) <= most else specs[: most - 1]
        rows += [(side, spec.name, spec.dtype, _shape(spec)) for spec in shown]
        if len(shown) < len(specs):
            rows.append((side, f"and {len(specs) - len(shown)} more", "", ""))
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
        table.add_row(*map(text, row))
    console().print(table, "")


def show_blockers(blockers: Sequence[str]) -> None:
    if blockers:
        say(f"Partial: sizes depend on values at {listing(blockers, 6)}.", "yellow", "  ")


def show_remarks(notices: Iterable[str], warnings: Iterable[str]) -> None:
    for notice in notices:
        say(f"note: {notice}", indent="  ")
    for warning in warnings:
        say(f"warning: {warning}", "yellow", "  ", stderr=True)


def _shape(spec: TensorSpec) -> str:
    if spec.shape is None:
        return "unknown rank"
    return "[" + ", ".join("?" if size is None else str(size) for size in spec.shape) + "]"
