"""Looking for inputs that take each branch of a graph, and that bring each output alive."""

import itertools
import time
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
import onnx_ir as ir

from shapebench.arrays import Arrays
from shapebench.check.equivalence import Tolerance, compare, is_float
from shapebench.check.liveness import is_alive
from shapebench.check.runner import ModelRunner
from shapebench.check.sensitivity import nudged
from shapebench.check.tapped import TappedGraph, Trace
from shapebench.graph.dataflow import Branch, Dataflow
from shapebench.graph.hazards import nan_sources
from shapebench.graph.nodes import operands, read, stored
from shapebench.inputs.variations import Variations

FEWEST_TRIES, MOST_TRIES, SECONDS = 24, 400, 6.0
"""Between those counts, a search gives up after that time."""
MOST_HINTS = 8
MOST_BORDERS, HALVINGS = 8, 10


def hints(flow: Dataflow, values: Collection[ir.Value]) -> list[float]:
    """The single numbers that go into these tensors, the nearest first."""
    return _numbers(flow.upstream(values))


def thresholds(comparisons: Iterable[ir.Node]) -> list[float]:
    """The single numbers that these nodes compare with."""
    return _numbers(value for node in comparisons for value in operands(node))


def _numbers(values: Iterable[ir.Value]) -> list[float]:
    tensors = (tensor for each in values if (tensor := stored(each)) is not None)
    arrays = (read(tensor) for tensor in tensors if tensor.size == 1)
    numbers = (float(array.item()) for array in arrays if array.dtype.kind in "iuf")
    return list(dict.fromkeys(number for number in numbers if abs(number) < 1e6))[:MOST_HINTS]


class Search:
    """Keeps each input set that reaches something new, and varies those in their turn."""

    def __init__(
        self, flow: Dataflow, rule: Tolerance, variations: Variations, runner: ModelRunner
    ) -> None:
        self._flow, self._rule, self._variations = flow, rule, variations
        self._run = TappedGraph(flow, [node.outputs[0] for node in nan_sources(flow.model)], runner)
        self._traces: dict[int, Trace | None] = {}

    def untaken(self, sets: Sequence[Arrays]) -> list[Branch]:
        traces = self._traced(sets) if self._flow.branches else ()
        return [each for each in self._flow.branches if not any(each in t.taken for t in traces)]

    def find(
        self, sets: Sequence[Arrays], dead: Collection[str], but: Collection[Branch] = ()
    ) -> list[Arrays]:
        """More sets, for the branches that these do not take and for the `dead` outputs."""
        found: list[Arrays] = []
        untaken, dead = set(self.untaken(sets)) - set(but), set(dead)
        kept = self._traced(sets) if untaken or dead else []
        streams = deque(self._varied(trace, untaken, dead) for trace in kept)
        tries, deadline = 0, time.monotonic() + SECONDS
        while streams and (untaken or dead) and tries < MOST_TRIES:
            if tries >= FEWEST_TRIES and time.monotonic() > deadline:
                break
            if (pair := next(streams[0], None)) is None:
                streams.popleft()
                continue
            streams.rotate(-1)
            tries, trace = tries + 1, self._run(pair[1])
            if trace is None or len(trace.not_finite) > len(pair[0].not_finite):
                continue
            results = [each.outputs for each in (*kept, trace)]
            revived = {n for n in dead if is_alive([each[n] for each in results], self._rule)}
            if (revived or untaken & trace.taken) and self._is_stable(trace):
                untaken, dead = untaken - trace.taken, dead - revived
                kept, self._traces[id(trace.feeds)] = [trace, *kept], trace
                streams = deque(self._varied(each, untaken, dead) for each in kept)
                found.append(trace.feeds)
        return found

    def borders(self, sets: Sequence[Arrays]) -> list[Arrays]:
        """Sets close to where each If changes sides, as a wrong threshold shows only there."""
        traces = self._traced(sets) if self._flow.branches else []
        thens = (branch for branch in self._flow.branches if branch.side == "then")
        found = (self._border(traces, then, Branch(then.node, "else")) for then in thens)
        return [
            feeds for pair in itertools.islice(filter(None, found), MOST_BORDERS) for feeds in pair
        ]

    def _traced(self, sets: Sequence[Arrays]) -> list[Trace]:
        for feeds in sets:  # A trace holds its feeds, so no other set can come to have their id.
            self._traces[id(feeds)] = self._traces.get(id(feeds)) or self._run(feeds)
        return [trace for feeds in sets if (trace := self._traces[id(feeds)])]

    def _varied(
        self, trace: Trace, untaken: Collection[Branch], dead: Collection[str]
    ) -> Iterator[tuple[Trace, Arrays]]:
        """Only the inputs that have a say in what is still missing."""
        flow, reached = self._flow, {branch.node for branch in trace.taken}
        at_hand = [b for b in flow.branches if b.node in reached or b.side == "body"]
        goals = [value for branch in at_hand if branch in untaken for value in branch.conditions]
        goals += [value for name, value in flow.outputs.items() if name in dead]
        varied = self._variations.of(trace.feeds, flow.inputs_behind(*goals), hints(flow, goals))
        yield from ((trace, feeds) for feeds in varied)

    def _is_stable(self, trace: Trace) -> bool:
        """Honest runtimes would disagree on inputs whose last bits matter."""
        floats = {name: array for name, array in trace.outputs.items() if is_float(array)}
        if any(np.isnan(array).any() for array in floats.values()):
            return False
        changes = nudged(trace.feeds, self._variations.free(trace.feeds, trace.feeds))
        again = self._run(trace.feeds | changes) if changes else trace
        if again is None or again.taken != trace.taken:
            return False
        return compare(again.outputs, floats, self._rule).error <= self._rule.limit / 3

    def _border(self, traces: Sequence[Trace], one: Branch, other: Branch) -> list[Arrays]:
        names = self._flow.inputs_behind(*one.conditions)
        for near, far in itertools.permutations(traces, 2):
            free = self._variations.free(near.feeds, names)
            floats = [name for name in free if near.feeds[name].dtype.kind == "f"]
            alike = all(near.feeds[name].shape == far.feeds[name].shape for name in floats)
            if floats and alike and other not in near.taken and {one, other} & far.taken == {other}:
                ends = {one: near.feeds, other: near.feeds | {n: far.feeds[n] for n in floats}}
                if one in near.taken:
                    return self._bisect(ends, floats)
        return []

    def _bisect(self, ends: dict[Branch, Arrays], floats: Sequence[str]) -> list[Arrays]:
        for _ in range(HALVINGS):
            first, second = ends.values()
            middle = first | {n: np.asarray(first[n] / 2 + second[n] / 2) for n in floats}
            if (trace := self._run(middle)) is None or trace.not_finite:
                return []
            ends |= {side: middle for side in ends if side in trace.taken}
        return list(ends.values())
