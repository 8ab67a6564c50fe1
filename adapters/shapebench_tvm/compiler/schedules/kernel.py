"""Writing one TensorIR function, statement by statement.

A row that is not a whole number of vectors has no scalar tail: its last vector starts early and
overlaps the one before. Kernels never write to what they read, so the repeat is harmless.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import tvm
from tvm import tirx

from shapebench_tvm.compiler.cpu_target import CpuTarget
from shapebench_tvm.compiler.tensors import scalars, sizes
from shapebench_tvm.compiler.tensors.maps import Index, Indexed, Pointwise
from shapebench_tvm.compiler.tensors.scalars import Expr
from shapebench_tvm.compiler.tensors.sizes import Size, expression, is_one, is_zero
from shapebench_tvm.compiler.tensors.tensor import Constant, Node, Tensor

SCHEDULED = "shapebench.scheduled"
_WORTH_THREADS = 4096  # Vector operations. Waking the pool costs about as much as half of these.
_ENOUGH_TASKS = 64


@dataclass(eq=False, kw_only=True)
class CustomKernel(Node):
    """A node that brings its own loops."""

    write: Callable[[Kernel, Tensor], None]


Finish: TypeAlias = Callable[[Index, Expr], None]


@dataclass(eq=False, kw_only=True)
class Anchor(Node):
    """A node that brings its own loops, and hands each vector to what is fused after it."""

    write: Callable[[Kernel, Finish], None]


class Kernel:
    def __init__(self, cpu: CpuTarget, result: Node, fused: frozenset[Node]) -> None:
        self.cpu, self.result, self.fused = cpu, result, fused
        self._buffers = {result: _flat_buffer(result.dtype)}
        self._locals: dict[Node, Any] = {}
        self._statements: list[Any] = []

    def finish(self) -> tuple[Any, list[Node], list[Size]]:
        """The function, and what it takes before its result: nodes, then symbols."""
        body, (result, *buffers) = sequence(self._statements), self._buffers.values()
        symbols = list(tirx.analysis.undefined_vars(body, [result, *buffers]))
        attributes = tvm.ir.make_node("ir.DictAttrs", **{"tirx.noalias": True, SCHEDULED: True})
        function = tirx.PrimFunc([*buffers, *symbols, result], body, attrs=attributes)
        return function, list(self._buffers)[1:], symbols

    def bind(self, value: Expr, is_data: bool = False) -> Expr:
        if isinstance(value, int | tirx.Var | tirx.IntImm | tirx.FloatImm):
            return value
        dtype, width = scalars.dtype_of(value), scalars.lanes(value)
        is_data = is_data or width > 1 or scalars.is_float(dtype)
        if is_data and not isinstance(value, tvm.ir.TensorLoad):
            # TVM's analyzer studies what a name is bound to, slowly. It fails on vectors, and
            # knows nothing of overflow.
            slot, lanes = self.local(dtype, width), ramp(0, width)
            self.store(slot, [lanes], value)
            return self.load(slot, [lanes])
        name = tirx.Var("v", value.ty)
        self._statements.append(tirx.Bind(name, value))
        return name

    def check(self, condition: Expr, kind: str, problem: str) -> None:
        text = tvm.ir.StringImm
        # TVM's Python signature has the first two the wrong way round.
        self._statements.append(tirx.AssertStmt(condition, text(kind), [text(problem)]))

    def load(self, tensor: Tensor, index: Index) -> Expr:
        node = tensor.node
        if isinstance(node, Constant) and node.array.size == 1:
            value = node.array.item()
            if 0 < abs(value) < 2**62:  # TVM would fold NaN * 0 to 0, and refuse x / 0.
                return scalars.number(value, node.dtype)
        return self.bind(tirx.BufferLoad(self._buffer(node), [address(tensor, index)]))

    def store(self, tensor: Tensor, index: Index, value: Expr) -> None:
        at = address(tensor, index)
        value = scalars.spread(value, scalars.lanes(at))
        self._statements.append(tirx.BufferStore(self._buffer(tensor.node), value, [at]))

    def prefetch(self, tensor: Tensor, position: Expr) -> None:
        element = tirx.BufferLoad(self._buffer(tensor.node), [expression(position)])
        read, second_level, data = (tirx.const(flag, "int32") for flag in (0, 2, 1))
        arguments = tirx.address_of(element), read, second_level, data
        call = tirx.call_llvm_intrin("void", "llvm.prefetch", *arguments)
        self._statements.append(tirx.Evaluate(call))

    def value(self, tensor: Tensor, index: Index, computed: dict[Node, Expr]) -> Expr:
        """An operand's element: computed here if its node is fused, and otherwise loaded."""
        if tensor.node in self.fused:
            return self.element(tensor.node, index, computed)
        return self.load(tensor, index)

    def element(self, node: Node, index: Index, computed: dict[Node, Expr]) -> Expr:
        if node not in computed:
            if isinstance(node, Pointwise):
                values = [self.value(x, index, computed) for x in node.operands]
                width = max(map(scalars.lanes, values))
                result = node.function(*(scalars.spread(value, width) for value in values))
            else:
                assert isinstance(node, Indexed)
                result = node.element(self, index)
            computed[node] = self.bind(result, is_data=True)
        return computed[node]

    def local(self, dtype: str, *shape: int) -> Tensor:
        """Scratch space. Where every index into it is a constant, LLVM keeps it in registers."""
        node, size = Node(shape=shape, dtype=dtype), expression(math.prod(shape))
        self._locals[node] = tirx.decl_buffer([size], dtype, "local", layout=None)
        on_stack = {"disable_lower_builtin": tirx.const(1, "int32")}
        self._statements.append(tirx.AllocBuffer(self._locals[node], on_stack))
        return node.tensor

    @contextmanager
    def loop(self, extent: Size, kind: Any = tirx.ForKind.SERIAL) -> Iterator[Expr]:
        if is_one(extent):
            yield 0
            return
        i = tirx.Var("i", "int64")
        with self._block(lambda body: tirx.For(i, expression(0), expression(extent), kind, body)):
            yield i

    @contextmanager
    def loops(self, extents: Sequence[Size], work: float = 0) -> Iterator[list[Expr]]:
        """A nest, whose outer loops are shared among threads if there is enough `work` in all."""
        shared = 0
        if self.cpu.threads > 1 and work >= _WORTH_THREADS:
            # Stop early, so that the inner loops need no division. An open size may well be 1.
            while shared < len(extents) and _certain(extents[:shared]) < _ENOUGH_TASKS:
                shared += 1
        with ExitStack() as stack:
            task = stack.enter_context(
                self.loop(sizes.product(extents[:shared]), tirx.ForKind.PARALLEL)
            )
            index = self.unravel(task, extents[:shared])
            yield index + [stack.enter_context(self.loop(n)) for n in extents[shared:]]

    def widths(self, length: Size) -> Iterator[int]:
        """The vector width for a row. A row of open length may be short, and gets scalars too."""
        width = self.cpu.width(length)
        if sizes.is_fixed(length) or sizes.is_multiple(length, width):
            yield width
            return
        for is_long in self.either(length >= width):
            yield width if is_long else 1

    def either(self, condition: Expr) -> Iterator[bool]:
        """Write one version of some code for when the condition holds, and one for when not.

        The usual case must be that it holds: LLVM is told so, and takes less care over the other.
        """
        for holds, test in [(True, condition), (False, tirx.Not(condition))]:
            with self.when(test):
                yield holds

    def when(self, condition: Expr) -> AbstractContextManager[None]:
        return self._block(lambda body: tirx.IfThenElse(condition, body, None))

    def vector(self, number: Expr, length: Size, width: int, spare: bool = False) -> Expr:
        """The positions of a row's nth vector. `spare`: the row may have fewer than that."""
        start = number * width
        if spare or not sizes.is_multiple(length, width):
            start = self.bind(sizes.least(start, length - width))
        return ramp(start, width)

    def unravel(self, position: Expr, shape: Sequence[Size]) -> list[Expr]:
        index: list[Expr] = [0] * len(shape)
        moving = [axis for axis, size in enumerate(shape) if not is_one(size)]
        for axis in reversed(moving[1:]):
            rest = self.bind(tirx.truncdiv(expression(position), expression(shape[axis])))
            index[axis], position = self.bind(position - rest * shape[axis]), rest
        if moving:
            index[moving[0]] = position
        return index

    @contextmanager
    def _block(self, wrap: Callable[..., Any]) -> Iterator[None]:
        outer, self._statements = self._statements, []
        yield
        self._statements = [*outer, wrap(sequence(self._statements))]

    def _buffer(self, node: Node) -> Any:
        if node in self._locals:
            return self._locals[node]
        if node not in self._buffers:
            self._buffers[node] = _flat_buffer(node.dtype)
        return self._buffers[node]


def ramp(start: Expr, width: int, stride: Size = 1) -> Expr:
    return start if width == 1 else tirx.Ramp(expression(start), expression(stride), width)


def address(tensor: Tensor, index: Index) -> Expr:
    """A ramp where it can be, since only a ramp of stride 1 becomes a single vector load."""
    start, vectors = tensor.offset, []
    for i, size, stride in zip(index, tensor.shape, tensor.strides, strict=True):
        if is_zero(stride) or is_one(size):
            continue
        if scalars.lanes(i) == 1:
            start = start + i * stride
        else:
            vectors.append((i, expression(stride)))
    if len(vectors) == 1 and isinstance(vectors[0][0], tirx.Ramp):
        ((i, stride),) = vectors
        return ramp(start + i.base * stride, scalars.lanes(i), i.stride * stride)
    return sum((i * stride for i, stride in vectors), expression(start))


def _certain(extents: Sequence[Size]) -> int:
    return math.prod(size if sizes.is_fixed(size) else 8 for size in extents)


def _flat_buffer(dtype: str) -> Any:
    return tirx.decl_buffer([tirx.Var("length", "int64")], dtype, "data", layout=None)


def sequence(statements: Sequence[Any]) -> Any:
    if len(statements) > 1:
        return tirx.SeqStmt(statements)
    return statements[0] if statements else tirx.Evaluate(0)
