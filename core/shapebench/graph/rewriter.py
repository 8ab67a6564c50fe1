"""One walk through a graph: infer the shapes of each node, then apply the first rewrite to fit."""

from collections import ChainMap, Counter
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass

import onnx_ir as ir

from shapebench.graph.nodes import label, op
from shapebench.graph.passes.editor import Editor, Replacement, Rewrite, discard
from shapebench.graph.passes.merge_duplicates import merge_duplicates
from shapebench.graph.passes.pin_outputs import is_pin
from shapebench.graph.shapes.infer import NodeCannotRun, infer
from shapebench.graph.shapes.sizes import CannotRun


@dataclass(frozen=True)
class Pass:
    rewrite: Rewrite
    operators: Collection[str] | None = None
    """Those that it looks at. None: all."""
    early: bool = False
    """It acts before the node is learned about, so that subgraphs which never run are spared."""


class Rewriter:
    def __init__(self, passes: Iterable[Pass], editor: Editor, counts: Counter[str]) -> None:
        self._passes = list(passes)
        self._facts = editor.state
        self._counts = counts
        self._by_operator: dict[tuple[str, bool], list[Rewrite]] = {}
        self.editor = editor

    def sweep(self, graph: ir.Graph, outer: ChainMap[Hashable, ir.Node] | None = None) -> None:
        seen = ChainMap[Hashable, ir.Node]() if outer is None else outer.new_child()
        for node in graph:
            if is_pin(node):
                infer(node, self._facts)
            elif not self._rewrite(node, early=True):
                infer(node, self._facts, lambda body: self.sweep(body, seen))
                if not self._rewrite(node, early=False):
                    self._replace(node, merge_duplicates(node, self._facts, seen), merge_duplicates)

    def _rewrite(self, node: ir.Node, early: bool) -> bool:
        name = op(node)
        if (name, early) not in self._by_operator:
            self._by_operator[name, early] = [
                each.rewrite
                for each in self._passes
                if each.early == early and (each.operators is None or name in each.operators)
            ]
        try:
            rewrites = self._by_operator[name, early]
            return any(self._replace(node, each(node, self.editor), each) for each in rewrites)
        except NodeCannotRun:
            raise
        except CannotRun as error:
            raise NodeCannotRun(f"{label(node)} {error}.") from None

    def _replace(self, node: ir.Node, replacement: Replacement, by: object) -> bool:
        if replacement is None:
            return False
        added, self.editor.added = self.editor.added, []
        values = [replacement] if isinstance(replacement, ir.Value) else replacement
        for old, new in zip(node.outputs, values, strict=False):
            if new is not None:
                if new.name is None and old.name:
                    new.name = old.name
                old.replace_all_uses_with(new)
            self._facts.arrays.pop(old, None)
        for each in added:
            each.name = each.name or f"{node.name or node.outputs[0].name}/{each.op_type}"
            for place, value in enumerate(each.outputs):
                if value.name is None:
                    value.name = f"{each.name}_output_{place}"
        if added:
            node.append(added)
        discard(node)
        self._facts.blockers.pop(node, None)
        self._counts[getattr(by, "__name__", "")] += 1
        return True
