"""The statements that call the kernels in order, and where each tensor lies."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from shapebench.helpers import Buffer, plan_arena
from shapebench_tvm.compiler.cpu_target import CpuTarget
from shapebench_tvm.compiler.schedules import fusion, loop_nests
from shapebench_tvm.compiler.schedules.checks import guard
from shapebench_tvm.compiler.schedules.kernel import Anchor
from shapebench_tvm.compiler.tensors import maps
from shapebench_tvm.compiler.tensors.sizes import Size
from shapebench_tvm.compiler.tensors.tensor import Constant, Node
from shapebench_tvm.compiler.tensors.tuples import Body, Branches, Item
from shapebench_tvm.static_c import syntax
from shapebench_tvm.static_c.kernels import Kernels
from shapebench_tvm.static_c.weights import Weight

ALIGNMENT = 16


@dataclass
class _Temporary:
    dtype: str
    size: int
    first: int
    last: int


class Calls:
    """A tensor is known by its name in C."""

    def __init__(
        self,
        cpu: CpuTarget,
        prefix: str,
        inputs: Mapping[Node, str],
        symbols: Mapping[Size, str],
        most: Callable[[Size], int],
    ) -> None:
        """`most` is the greatest value that a size can have."""
        self._cpu, self._prefix, self._symbols, self._most = cpu, prefix, symbols, most
        self.kernels = Kernels(prefix)
        self.weights: dict[str, Weight] = {}
        self._stored, self._constants = dict(inputs), dict[Node, str]()
        self._items: dict[Node, list[str]] = {}
        self._temporaries: dict[str, _Temporary] = {}
        self._step = 0

    def compute(self, body: Body, destinations: Sequence[str]) -> list[str]:
        """Statements that leave the results there."""
        outer, lines = dict(self._stored), []
        if body.checks:
            lines.append(self.launch(guard(body.checks), frozenset(), None))
        homes = {x.node: name for x, name in zip(body.results, destinations, strict=True)}
        for node, fused in fusion.plan([x.node for x in body.results], self._stored).items():
            if isinstance(node, Branches):
                lines.append(self._branch(node))
            elif isinstance(node, Item):
                self._stored[node] = self._items[node.reads[0].node][node.number]
            elif not isinstance(node, Constant):
                lines.append(self.launch(node, fused, homes.get(node)))
        for x, destination in zip(body.results, destinations, strict=True):
            if self._stored[x.node] != destination:
                lines.append(self.launch(maps.copy(x).node, frozenset(), destination))
        self._stored = outer
        return lines

    def launch(self, node: Node, fused: frozenset[Node], destination: str | None) -> str:
        self._step += 1
        function, reads, symbols = loop_nests.kernel_of(self._cpu, node, fused).finish()
        self._stored[node] = destination or self._temporary(node)
        names = [*map(self._use, reads)]
        weights = {n: self.weights[name] for n, name in enumerate(names) if name in self.weights}
        kind = next((each.name for each in fused if isinstance(each, Anchor)), node.name)
        name, can_fail = self.kernels.add(kind, function, weights)
        arguments = [*names, *(self._symbols[symbol] for symbol in symbols), self._use(node)]
        call = f"{name}({', '.join(arguments)})"
        return f"if ((status = {call})) return status;" if can_fail else f"{call};"

    def arena(self) -> tuple[int, list[str]]:
        """Its size, and a macro for each tensor in it. Variables could fill the stack."""
        every = self._temporaries
        plan = plan_arena([Buffer(t.size, t.first, t.last) for t in every.values()], ALIGNMENT)
        return plan.size, [
            f"#define {name} (({syntax.c_type(each.dtype)} *)(arena->bytes + {offset}))"
            for (name, each), offset in zip(every.items(), plan.offsets, strict=True)
        ]

    def _branch(self, node: Branches) -> str:
        self._step += 1
        condition = self._use(node.reads[0].node)
        results = self._items[node] = [self._temporary(x.node) for x in node.then.results]
        then, otherwise = (self.compute(body, results) for body in (node.then, node.otherwise))
        return f"{syntax.block(f'if ({condition}[0])', then)} {syntax.block('else', otherwise)}"

    def _temporary(self, node: Node) -> str:
        size = self._most(node.tensor.size) * np.dtype(node.dtype).itemsize
        name = f"T{len(self._temporaries)}"
        self._temporaries[name] = _Temporary(node.dtype, size, self._step, self._step)
        return name

    def _use(self, node: Node) -> str:
        if isinstance(node, Constant):
            if node not in self._constants:
                self._constants[node] = f"{self._prefix}_weights{len(self.weights)}"
                self.weights[self._constants[node]] = Weight.of(node.array)
            return self._constants[node]
        if temporary := self._temporaries.get(name := self._stored[node]):
            temporary.last = self._step
        return name
