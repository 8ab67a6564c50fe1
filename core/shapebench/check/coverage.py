"""What a check's input sets reach of a model, after a search for those that it lacked."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from shapebench.arrays import Arrays
from shapebench.backend import Feature
from shapebench.check.equivalence import Tolerance
from shapebench.check.liveness import is_alive
from shapebench.check.reference import Reference, ReferenceRun, extended
from shapebench.check.runner import ModelRunner
from shapebench.check.search import Search
from shapebench.containers import is_layout
from shapebench.graph.dataflow import Dataflow
from shapebench.inputs.variations import Variations


@dataclass(frozen=True)
class Coverage:
    constant: frozenset[str] = frozenset()
    """The outputs that no input's values go into. One run covers them."""
    pinned: frozenset[str] = frozenset()
    """Those whose inputs could not be varied, and so need not move."""
    untaken: tuple[str, ...] = ()
    """The branches that values decide, and that no set takes."""
    nan_source: str = ""
    """A node that makes NaN of all the inputs that could be made up."""
    behind_nan: frozenset[str] = frozenset()
    """The outputs that it can reach."""
    tracked: frozenset[str] = frozenset()
    """Outputs that one row was seen to follow far more closely than its rule asks."""

    def dead(self, reference: Reference, rule: Tolerance) -> list[str]:
        """The outputs on which agreeing with the reference proves nothing."""
        return [
            name
            for name in reference.outputs[0]
            if name not in self.constant | self.tracked | reference.random
            and not is_layout(name)
            and not is_alive([s[name] for s in reference.outputs], rule, name not in self.pinned)
        ]


def cover(
    reference: ReferenceRun,
    graph: Callable[[], ir.Model],
    features: frozenset[Feature],
    rule: Tolerance,
    variations: Callable[[], Variations],
    runner: ModelRunner,
) -> tuple[ReferenceRun, Coverage]:
    """The reference on more sets, if it needs them. For most models it runs nothing."""
    forks = features & {Feature.BRANCHES, Feature.LOOPS}
    if not (still := Coverage().dead(reference, rule)) and not forks:
        return reference, Coverage()
    flow, vary = Dataflow(graph()), variations()
    free = functools.partial(vary.free, reference.inputs[0])
    behind = {name: flow.inputs_behind(flow.outputs[name]) for name in still}
    constant = frozenset(name for name in still if not behind[name] or _is_empty(flow, name))
    search = Search(flow, rule, vary, runner)
    wanted = [name for name in still if name not in constant and free(behind[name])]
    reference = extended(reference, search.find(reference.inputs, wanted), runner)
    pinned = (n for n in still if n not in wanted and not _vary(reference.inputs, behind[n]))
    untaken = flow.outermost(search.untaken(reference.inputs))
    told = tuple(str(each) for each in untaken if flow.inputs_behind(*each.conditions))
    return reference, Coverage(constant, frozenset(pinned), told)


def _is_empty(flow: Dataflow, output: str) -> bool:
    return 0 in (flow.outputs[output].shape or ())


def _vary(sets: Sequence[Arrays], names: Sequence[str]) -> bool:
    fed = [name for name in names if name in sets[0]]
    return any(not np.array_equal(sets[0][name], feeds[name]) for feeds in sets for name in fed)
