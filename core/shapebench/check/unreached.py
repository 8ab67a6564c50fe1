"""Where no input reaches, two models agree only if their graphs do."""

from collections.abc import Sequence

import onnx_ir as ir

from shapebench.arrays import Array, Arrays
from shapebench.check.equivalence import Tolerance, difference
from shapebench.check.liveness import is_alive
from shapebench.check.runner import ModelRunner
from shapebench.check.tapped import saved
from shapebench.graph.dataflow import Branch, Dataflow
from shapebench.graph.sameness import Pair, same_up_to
from shapebench.workers.client import WorkerError


class Unreached:
    def __init__(
        self,
        new: Dataflow,
        old: Dataflow,
        sets: Sequence[Arrays],
        rule: Tolerance,
        runner: ModelRunner,
    ) -> None:
        self._new, self._old, self._sets, self._rule, self._runner = new, old, sets, rule, runner

    def differing_outputs(self, names: Sequence[str]) -> list[str]:
        return [n for n in names if not self._agree([(self._new.outputs[n], self._old.outputs[n])])]

    def differing_branches(self, new: Sequence[Branch], old: Sequence[Branch]) -> list[Branch]:
        """Of either model, those that have no equal among the other's."""

        def agree(ours: Branch, theirs: Branch) -> bool:
            ends = [[*each.conditions, *each.body.outputs] for each in (ours, theirs)]
            alike = ours.side == theirs.side and len(ends[0]) == len(ends[1])
            return alike and self._agree(list(zip(*ends, strict=True)))

        left, differing = list(old), []
        for ours in new:
            if theirs := next((each for each in left if agree(ours, each)), None):
                left.remove(theirs)
            else:
                differing.append(ours)
        return differing + left

    def _agree(self, pairs: Sequence[Pair]) -> bool:
        """The same nodes, on tensors that are made the same way or are seen to be equal."""
        flows = self._new, self._old
        if same_up_to(*flows, pairs) is not None:
            return True
        if (sources := same_up_to(*flows, pairs, self._can_be_seen)) is None:
            return False
        sources = [pair for pair in sources if same_up_to(*flows, [pair]) is None]
        try:
            got, want = (
                self._values(f, v) for f, v in zip(flows, zip(*sources, strict=True), strict=True)
            )
        except WorkerError:
            return False
        rule = self._rule
        return all(
            is_alive(theirs, rule)
            and all(
                difference("", *p, rule).error <= rule.limit for p in zip(ours, theirs, strict=True)
            )
            for ours, theirs in zip(got, want, strict=True)
        )

    def _can_be_seen(self, value: ir.Value) -> bool:
        is_float = isinstance(value.type, ir.TensorType) and value.type.dtype.is_floating_point()
        node, mains = value.producer(), (self._new.model.graph, self._old.model.graph)
        return is_float and node is not None and node.graph in mains

    def _values(self, flow: Dataflow, values: Sequence[ir.Value]) -> list[list[Array]]:
        """Each tensor on each set."""
        outputs = flow.model.graph.outputs
        added = [value for value in dict.fromkeys(values) if value not in outputs]
        outputs.extend(added)
        try:
            file = saved(flow.model, self._runner)
        finally:
            for value in added:
                outputs.remove(value)
        results = self._runner.run(file, self._sets)
        return [[each[value.name or ""] for each in results] for value in values]
