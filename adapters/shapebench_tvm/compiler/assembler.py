"""The Relax function that calls the kernels in order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvm import relax, tirx

from shapebench_tvm.artifact import Step
from shapebench_tvm.compiler.cpu_target import CpuTarget
from shapebench_tvm.compiler.schedules import fusion, loop_nests
from shapebench_tvm.compiler.schedules.checks import guard
from shapebench_tvm.compiler.schedules.kernel import Anchor
from shapebench_tvm.compiler.tensors import sizes
from shapebench_tvm.compiler.tensors.scalars import Expr
from shapebench_tvm.compiler.tensors.sizes import Size
from shapebench_tvm.compiler.tensors.tensor import Array, Bits, Constant, Node, Tensor
from shapebench_tvm.compiler.tensors.tuples import Body, Branches, Imported, Item

_LAYOUT = ("copy", "pack")
_MAPPED_BYTES = 16384  # Smaller constants stay in the library, since each argument costs time.


def tensor_type(x: Tensor) -> Any:
    return relax.TensorType([sizes.expression(size) for size in x.shape], x.dtype)


def assemble(
    cpu: CpuTarget, inputs: Sequence[Tensor], body: Body
) -> tuple[Any, list[Array], list[Step]]:
    """The module, the weights that its `main` takes after the inputs, and the calls it makes."""
    assembler = Assembler(cpu)
    builder = assembler.builder
    parameters = [relax.Var(f"input{i}", tensor_type(x)) for i, x in enumerate(inputs)]
    with builder.function("main", parameters):
        for x, parameter in zip(inputs, parameters, strict=True):
            assembler.stored[x.node] = builder.emit(assembler.flattened(parameter, x))
        builder.emit_func_output(assembler.run(body))
    module = builder.get()
    main, weights = module["main"], assembler.weights
    parameters += [variable for variable, _ in weights]
    module["main"] = relax.Function(parameters, main.body, main.ret_ty, main.is_pure, main.attrs)
    return module, [array for _, array in weights], assembler.steps


class Assembler:
    """Every stored node is a flat Relax tensor: kernels carry their own strides."""

    def __init__(self, cpu: CpuTarget) -> None:
        self.cpu, self.builder = cpu, relax.BlockBuilder()
        self.stored: dict[Node, Expr] = {}
        self.weights: list[tuple[Expr, Array]] = []
        self.steps: list[Step] = []
        self._constants: dict[Node, Expr] = {}
        self._branch = 0

    def run(self, body: Body) -> Expr:
        """Emit all that the results need, and return them as a tuple."""
        if body.checks:
            self._launch(guard(body.checks), frozenset())
        for node, fused in fusion.plan([x.node for x in body.results], self.stored).items():
            if isinstance(node, Branches):
                test = self.shaped(node.reads[0].permute([]))
                both = self._branch_of(node.then), self._branch_of(node.otherwise)
                self.stored[node] = self.builder.emit(relax.If(test, *both))
            elif isinstance(node, Imported):
                self.steps.append(Step(None, node.name, [node.origin or ""], layout=False))
                results = node.convert(self.builder, [*map(self.shaped, node.reads)])
                self.stored[node] = self.builder.emit(results)
            elif isinstance(node, Item):
                item = relax.TupleGetItem(self.stored[node.reads[0].node], node.number)
                self.stored[node] = self.builder.emit(self.flattened(item, node.tensor))
            elif isinstance(node, Bits):
                source = self._argument(node.reads[0].node)
                self.stored[node] = self.builder.emit(self.flattened(source, node.tensor))
            elif not isinstance(node, Constant):
                self.stored[node] = self._launch(node, fused)
        return relax.Tuple([self.shaped(x) for x in body.results])

    def _branch_of(self, body: Body) -> Expr:
        outer = dict(self.stored), self._branch
        self._branch = len(self.steps) + 1
        self.builder._begin_binding_block()
        result = self.builder.emit(self.run(body))
        self.stored, self._branch = outer
        return relax.SeqExpr([self.builder._end_block()], result)

    def shaped(self, x: Tensor) -> Expr:
        """A flat tensor, in its own shape."""
        return self.builder.emit(_view(self._argument(x.node), x.shape, x.dtype))

    def flattened(self, value: Expr, x: Tensor) -> Expr:
        return _view(value, [x.size], x.dtype)

    def _launch(self, node: Node, fused: frozenset[Node]) -> Expr:
        function, reads, symbols = loop_nests.kernel_of(self.cpu, node, fused).finish()
        members = sorted([node, *fused], key=lambda member: member.distance)
        op = next((m.name for m in members if isinstance(m, Anchor)), node.name)
        # Equal kernels share one function, but a profile must tell which branch called it.
        name = self.builder.add_func(function.with_attr("branch", self._branch), f"{op}_kernel")
        origins = list(dict.fromkeys(member.origin for member in members if member.origin))
        is_layout = all(member.name in _LAYOUT for member in members)
        self.steps.append(Step(name.name_hint, op, origins, is_layout))
        result = relax.TensorType([self._capacity(node.tensor.size)], node.dtype)
        arguments = [*map(self._argument, reads), *symbols]
        return self.builder.emit(relax.call_tir(name, relax.Tuple(arguments), result))

    def _capacity(self, size: Size) -> Expr:
        """TVM's pool keeps a buffer of every size it has seen, so open sizes go up in octaves."""
        if sizes.is_fixed(size) or not self.cpu.is_llvm:
            return sizes.expression(size)
        zeros = tirx.clz(tirx.max(size, 1024) - 1).astype("int64")
        return sizes.expression(1) << (64 - zeros)

    def _argument(self, node: Node) -> Expr:
        if not isinstance(node, Constant):
            return self.stored[node]
        if node not in self._constants:
            array = node.array.reshape(-1)
            if array.nbytes < _MAPPED_BYTES:
                self._constants[node] = relax.const(array, node.dtype)
            else:
                kind = relax.TensorType([array.size], node.dtype)
                self._constants[node] = relax.Var(f"weight{len(self.weights)}", kind)
                self.weights.append((self._constants[node], array))
        return self._constants[node]


def _view(value: Expr, shape: Sequence[Size], dtype: str) -> Expr:
    return relax.op.memory.view(value, [sizes.expression(size) for size in shape], dtype)
