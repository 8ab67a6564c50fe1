"""The input sets on which a gate sets a new model against the old one."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from shapebench.arrays import Arrays
from shapebench.check.equivalence import is_float
from shapebench.check.reference import ReferenceRun, extended, first_that_runs
from shapebench.check.search import Search, hints, thresholds
from shapebench.config.syntax import Span
from shapebench.experiment.context import RunContext
from shapebench.graph.dataflow import Dataflow
from shapebench.graph.nodes import op
from shapebench.graph.operators import ORDERING
from shapebench.inputs import roles
from shapebench.inputs.dynamic_dims import SIZE_RANGE, DynamicDims
from shapebench.inputs.signature import InputShapes
from shapebench.inputs.variations import near

MOST_TRIED_SHAPES, MOST_WIDE = 32, 7


@dataclass(frozen=True)
class GateInputs:
    context: RunContext
    point: InputShapes
    open: DynamicDims | None
    flows: Sequence[Dataflow]
    searches: Sequence[Search]

    def answers(self, given: ReferenceRun) -> ReferenceRun:
        """The old model's, on every set that could tell the two apart and that it takes."""
        plan, runner = self.context.plan, self.context.reference
        wide = plan.widened(self.point)
        want = extended(given, self._combinations(given.inputs[0]), runner)
        louder = extended(want, [wide, *self._combinations(wide)[:MOST_WIDE]], runner)
        want = _without_overflows(louder, want)
        count = len(want.inputs)
        for symbol in self._symbols:
            size = self.point.sizes[symbol]
            # Far enough that a baked divisor shows. Models with strides run only at some sizes.
            larger = [min(2 * size, size + 32) or 1, size + 32, size + 8, 2 * size, size + 1]
            smaller = [size // 2, size - 32, size - 8, size - 1]
            for sizes in ([*larger, 2 * size - 1], smaller):
                want = self._at_one_of(symbol, sizes, want)
        resized = want.inputs[count:]
        want = extended(want, filter(None, map(self._padded, resized)), runner)
        for symbol, size in itertools.product(self._symbols, near(self._size_thresholds())):
            want = self._at_one_of(symbol, [size], want)
        for flow, search in zip(self.flows, self.searches, strict=True):
            want = self._at_sizes_that_take_more(flow, search, want)
            want = extended(want, search.find(want.inputs, ()), runner)
            for feeds in resized:  # A size may be baked into any branch.
                want = extended(want, search.find([feeds], (), search.untaken(want.inputs)), runner)
        borders = [feeds for search in self.searches for feeds in search.borders(want.inputs)]
        return extended(want, borders, runner)

    def unmoved(self, sets: Sequence[Arrays]) -> list[str]:
        """The open dimensions that have one size in all the sets, though they could have more."""
        spans, points = self._spans(), [self._point_of(feeds) for feeds in sets]
        free = (symbol for symbol in self._symbols if spans[symbol].low < spans[symbol].high)
        return [symbol for symbol in free if len({p.sizes.get(symbol) for p in points}) == 1]

    def describe(self, feeds: Arrays, first: Arrays) -> str:
        """How a set differs from the first, in sizes or single settings, to begin a sentence."""
        point = self._point_of(feeds)
        if point.key != self._point_of(first).key:
            return f"at {self.context.plan.signature.label(point)}, "
        single = (n for n, array in feeds.items() if array.size == 1 and array.dtype.kind in "biu")
        changed = [f"{n}={int(feeds[n].item())}" for n in single if feeds[n] != first[n]]
        return f"with {' '.join(changed)}, " if changed else ""

    def _point_of(self, feeds: Arrays) -> InputShapes:
        shapes = {name: array.shape for name, array in feeds.items()}
        return self.context.plan.signature.settle({}, shapes)

    @property
    def _symbols(self) -> Sequence[str]:
        return self.open.symbols if self.open else ()

    def _padded(self, feeds: Arrays) -> Arrays | None:
        """With masks that hide the last half of each row, but the first of several."""
        masks = [name for name in filter(roles.is_mask, feeds) if feeds[name].ndim > 1]
        halved = self.context.plan.sets_at(self._point_of(feeds))[1] if masks else None
        for name in masks:
            if halved and len(feeds[name]) > 1:
                halved[name] = np.concatenate([feeds[name][:1], halved[name][1:]])
        return halved

    def _combinations(self, feeds: Arrays) -> list[Arrays]:
        compared: dict[str, list[ir.Node]] = {}
        for flow in self.flows:
            for node in filter(_compares, flow.nodes):
                for name in flow.inputs_behind(*node.outputs):
                    compared.setdefault(name, []).append(node)
        constants = {name: thresholds(nodes) for name, nodes in compared.items()}
        return self.context.plan.variations(self.point).combinations(feeds, constants)

    def _size_thresholds(self) -> list[float]:
        """What sizes are compared with in one model only, on the way to an If."""

        def of(flow: Dataflow) -> set[tuple[str, float]]:
            conditions = (value for branch in flow.branches for value in branch.conditions)
            values = flow.upstream(each for each in conditions if not flow.inputs_behind(each))
            nodes = filter(_compares, filter(None, (value.producer() for value in values)))
            return {(op(node), number) for node in nodes for number in thresholds([node])}

        new, old = map(of, self.flows)
        return sorted({number for _, number in new ^ old})

    def _at_sizes_that_take_more(
        self, flow: Dataflow, search: Search, want: ReferenceRun
    ) -> ReferenceRun:
        conditions = [value for each in search.untaken(want.inputs) for value in each.conditions]
        sizes = dict.fromkeys([*near(hints(flow, conditions)), 1, 0]) if conditions else ()
        for symbol, size in itertools.product(self._symbols, sizes):
            more = self._at_one_of(symbol, [size], want)
            want = more if search.untaken(more.inputs) != search.untaken(want.inputs) else want
        return want

    def _at_one_of(self, symbol: str, sizes: Sequence[int], want: ReferenceRun) -> ReferenceRun:
        """With the first of these sizes at which the old model runs, if there is one."""
        requests = itertools.islice(self._requests(symbol, sizes), MOST_TRIED_SHAPES)
        if not (found := first_that_runs(self.context.reference, requests, want)):
            return want
        _, run = found
        inputs, outputs = [*want.inputs, *run.inputs], [*want.outputs, *run.outputs]
        return replace(want, inputs=inputs, outputs=outputs)

    def _requests(self, symbol: str, sizes: Sequence[int]) -> Iterator[tuple[InputShapes, Arrays]]:
        assert self.open is not None
        plan = self.context.plan
        points = self.open.moved(self.point, symbol, [*dict.fromkeys(sizes)], self._spans())
        return plan.requests_at(p for p in points if not roles.mask_warning(plan.signature, p))

    def _spans(self) -> dict[str, Span]:
        """The default ranges are for builds. Only one that was typed holds a gate back."""
        spans = self.context.plan.spans(self.open) if self.open else {}
        return {
            symbol: self.context.plan.typed_ranges.get(symbol)
            or Span(span.low, max(span.high, SIZE_RANGE.high, 2 * self.point.sizes[symbol]))
            for symbol, span in spans.items()
        }


def _compares(node: ir.Node) -> bool:
    return op(node) in (*ORDERING, "Equal")


def _without_overflows(run: ReferenceRun, given: ReferenceRun) -> ReferenceRun:
    """Where large noise breaks the old model, a steadier rewrite is right to differ from it."""

    def broken(outputs: Arrays) -> set[str]:
        return {
            n for n, array in outputs.items() if is_float(array) and not np.isfinite(array).all()
        }

    usual = set[str]().union(*map(broken, given.outputs))
    kept = [pair for pair in zip(run.inputs, run.outputs, strict=True) if broken(pair[1]) <= usual]
    return replace(run, inputs=[feeds for feeds, _ in kept], outputs=[each for _, each in kept])
