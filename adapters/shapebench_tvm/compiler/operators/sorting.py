"""TopK, by a heap of indices whose root is the worst that is kept."""

from tvm import tirx

from shapebench_tvm.compiler.operators.op import Op, Rules
from shapebench_tvm.compiler.schedules.kernel import CustomKernel, Kernel
from shapebench_tvm.compiler.tensors import sizes
from shapebench_tvm.compiler.tensors.maps import indexed
from shapebench_tvm.compiler.tensors.scalars import Expr, is_nan, select
from shapebench_tvm.compiler.tensors.sizes import Size, expression
from shapebench_tvm.compiler.tensors.tensor import Tensor


class _Heap:
    def __init__(self, k: Kernel, values: Tensor, heap: Tensor, largest: bool) -> None:
        self._k, self._values, self._heap = k, values, heap
        self._behind = tirx.LT if largest else tirx.GT
        count = heap.shape[0]
        self._levels = (count if sizes.is_fixed(count) else sizes.LARGEST).bit_length()

    def is_worse(self, i: Expr, j: Expr) -> Expr:
        """A NaN is worse than any number. Of equals, the later is worse."""
        a, b = (self._k.load(self._values, [each]) for each in (i, j))
        is_later = tirx.And(tirx.Not(self._is_behind(b, a)), i > j)
        return tirx.Or(self._is_behind(a, b), is_later)

    def _is_behind(self, a: Expr, b: Expr) -> Expr:
        return tirx.Or(self._behind(a, b), tirx.And(is_nan(a), tirx.Not(is_nan(b))))

    def swap(self, a: Expr, b: Expr) -> None:
        first, second = (self._k.load(self._heap, [place]) for place in (a, b))
        self._k.store(self._heap, [a], second)
        self._k.store(self._heap, [b], first)

    def sift_down(self, start: Expr, length: Size) -> None:
        k, heap, length = self._k, self._heap, expression(length)
        at = k.local("int64", 1)
        k.store(at, [0], expression(start))
        with k.loop(self._levels):
            parent = k.load(at, [0])
            with k.when(parent * 2 + 1 < length):
                left, right = parent * 2 + 1, tirx.min(parent * 2 + 2, length - 1)
                right_is_worse = self.is_worse(k.load(heap, [right]), k.load(heap, [left]))
                child = k.bind(select(right_is_worse, right, left))
                k.store(at, [0], child)
                with k.when(self.is_worse(k.load(heap, [child]), k.load(heap, [parent]))):
                    self.swap(child, parent)


def _top(op: Op) -> list[Tensor]:
    axis, (count,), largest = op.axis(-1), op.numbers(1), bool(op.get("largest", 1))
    op.ignore("sorted")
    x = op[0].move(axis, -1)
    *rows, size = x.shape
    fits = tirx.And(expression(count) >= 0, expression(count) <= expression(size))
    sizes.require(fits, f"{op.label} asks for more values than there are")

    def write(k: Kernel, out: Tensor) -> None:
        with k.loops(rows, sizes.typical(x.size)) as row, k.when(expression(count) > 0):
            values, kept = x, out
            for place in row:
                values, kept = values.at(place), kept.at(place)
            heap = _Heap(k, values, kept, largest)
            with k.loop(count) as i:
                k.store(kept, [i], expression(i))
            with k.loop(count // 2) as i:
                heap.sift_down(count // 2 - 1 - i, count)
            with k.loop(size - count) as i:
                new = expression(count + i)
                with k.when(heap.is_worse(k.load(kept, [0]), new)):
                    k.store(kept, [0], new)
                    heap.sift_down(0, count)
            with k.loop(count) as i:
                heap.swap(0, count - 1 - i)
                heap.sift_down(0, count - 1 - i)

    shape = (*rows, count)
    top = CustomKernel(shape=shape, dtype="int64", name="topk", reads=(x,), write=write).tensor
    values = indexed(
        "gather", shape, x.dtype, lambda m, at: m.load(x, [*at[:-1], m.load(top, at)]), x, top
    )
    return [values.move(-1, axis), top.move(-1, axis)]


RULES: Rules = {"TopK": _top}
