"""What `inspect` found."""

from collections.abc import Mapping

from shapebench.commands.inspect import AtShapes, Inspection
from shapebench.errors import Error, listing
from shapebench.graph.memory import MemoryPlan
from shapebench_cli.views.console import say, show_error
from shapebench_cli.views.fix import (
    STATUSES,
    show_blockers,
    show_remarks,
    show_table,
    show_tensors,
)

MOST_OPERATORS = 12


def show_inspection(result: Inspection, verbose: bool) -> None:
    nodes, weights = sum(result.operators.values()), _bytes(result.weight_bytes)
    say(f"{result.model}: opset {result.opset}, {nodes} nodes, {weights} of weights", "bold")
    show_tensors(result.inputs, result.outputs, verbose)
    rows = [(symbol, listing(names, 2)) for symbol, names in result.symbols.items()]
    show_table(rows, "<<", ("open dimension", "in"))
    if result.fixed is None:
        say("Give sizes with --dim or --shape to see operators, FLOPs and a memory plan.")
        return
    _show_fixed(result.operators, result.fixed, verbose)
    if result.fits and result.max_arena_bytes is not None:
        say(f"The arena fits in {_bytes(result.max_arena_bytes)}.", "green")


def show_misfit(result: Inspection) -> None:
    limit = f"--max-arena {_bytes(result.max_arena_bytes or 0)}"
    if result.fixed and (plan := result.fixed.memory):
        over = _bytes(plan.arena_bytes - (result.max_arena_bytes or 0))
        cause = f"the arena needs {_bytes(plan.arena_bytes)}, which is {over} over {limit}"
        show_error(Error(cause, f"The peak is at {plan.peak_node}. Try smaller shapes."))
    else:
        remedy = "Give every dimension a size, and --freeze the inputs that decide others."
        show_error(Error(f"some sizes are open, so nothing shows that {limit} will do", remedy))


def _show_fixed(before: Mapping[str, int], fixed: AtShapes, verbose: bool) -> None:
    say(f"At these shapes: {STATUSES[fixed.status]}", "bold")
    show_tensors(fixed.inputs, fixed.outputs, verbose)
    _show_operators(before, fixed.operators, verbose)
    apart = f", without {listing(fixed.flops.uncounted, 4)}" if fixed.flops.uncounted else ""
    rows = [("FLOPs", _count(fixed.flops.total) + apart), ("weights", _bytes(fixed.weight_bytes))]
    if plan := fixed.memory:
        rows += [
            ("arena", _bytes(plan.arena_bytes)),
            ("lower bound", _bytes(plan.lower_bound_bytes)),
            ("without reuse", _bytes(plan.no_reuse_bytes)),
            ("peak at", plan.peak_node),
        ]
    else:
        rows.append(("arena", "no plan, as not every tensor has a fixed size"))
    show_table(rows, "<<")
    if plan and verbose:
        _show_plan(plan)
    show_blockers(fixed.blockers)
    show_remarks(fixed.notices, fixed.warnings)


def _show_operators(before: Mapping[str, int], after: Mapping[str, int], verbose: bool) -> None:
    names = sorted({*before, *after}, key=lambda n: (-max(before.get(n, 0), after.get(n, 0)), n))
    shown = names if verbose or len(names) <= MOST_OPERATORS + 1 else names[:MOST_OPERATORS]
    groups = [(name, [name]) for name in shown]
    if rest := names[len(shown) :]:
        groups.append((f"{len(rest)} others (-v)", rest))
    rows = [
        (title, *(str(sum(counts.get(name, 0) for name in group)) for counts in (before, after)))
        for title, group in [*groups, ("all", names)]
    ]
    show_table(rows, "<>>", ("operator", "before", "after"))


def _show_plan(plan: MemoryPlan) -> None:
    rows = [
        (t.name, f"{t.first}-{t.last}", str(t.offset), str(t.size), "yes" if t.reuses else "")
        for t in plan.tensors
    ]
    show_table(rows, "<>>><", ("tensor", "steps", "offset", "bytes", "in place"))


def _bytes(size: int) -> str:
    units = ((2**30, "GB"), (2**20, "MB"), (2**10, "KB"))
    return next((f"{size / n:.1f} {unit}" for n, unit in units if size >= n), f"{size} B")


def _count(number: int) -> str:
    units = ((10**12, "T"), (10**9, "G"), (10**6, "M"), (10**3, "k"))
    return next((f"{number / n:.2f} {unit}" for n, unit in units if number >= n), str(number))
