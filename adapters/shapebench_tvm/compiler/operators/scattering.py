"""Writing values by position, into a copy. One thread does it, as positions may repeat."""

from collections.abc import Callable

from shapebench_tvm.compiler.operators.indexing import element_indices, tuple_indices
from shapebench_tvm.compiler.operators.op import Op, Rules
from shapebench_tvm.compiler.schedules.kernel import CustomKernel, Kernel
from shapebench_tvm.compiler.schedules.loop_nests import copy_into
from shapebench_tvm.compiler.tensors import scalars, sizes
from shapebench_tvm.compiler.tensors.maps import Index
from shapebench_tvm.compiler.tensors.scalars import Expr
from shapebench_tvm.compiler.tensors.tensor import Tensor

_REDUCTIONS = {"add": scalars.SUM, "mul": scalars.PRODUCT, "max": scalars.MAX, "min": scalars.MIN}


def _scatter(op: Op, place: Callable[[Kernel, Index], Index], *indices: Tensor) -> Tensor:
    """`place` gives where an update goes."""
    x, updates, reduction = op[0], op[2], op.get("reduction", "none")
    if reduction != "none" and (reduction not in _REDUCTIONS or x.dtype == "bool"):
        raise op.refuse(f"the reduction {reduction} of {x.dtype}")

    def write(k: Kernel, out: Tensor) -> None:
        copy_into(k, out, x)
        with k.loops(updates.shape) as at:
            there, value = place(k, at), k.load(updates, at)
            if fold := _REDUCTIONS.get(reduction):
                value = fold.step(k.load(out, there), value)
            k.store(out, there, value)

    reads = (x, updates, *indices)
    return CustomKernel(
        shape=x.shape, dtype=x.dtype, name="scatter", reads=reads, write=write
    ).tensor


def _require_updates(op: Op, shape: list[Expr]) -> None:
    if len(shape) != op[2].rank:
        raise op.refuse("updates of another rank than its indices imply")
    for wanted, given in zip(shape, op[2].shape, strict=True):
        sizes.unify(wanted, given, f"the updates of {op.label} do not fit its indices")


def _elements(op: Op) -> Tensor:
    axis, indices = op.axis(0), element_indices(op)
    _require_updates(op, [*indices.shape])
    return _scatter(op, lambda k, at: [*at[:axis], k.load(indices, at), *at[axis + 1 :]], indices)


def _tuples(op: Op) -> Tensor:
    parts, outer = tuple_indices(op, 0), op[1].rank - 1
    _require_updates(op, [*op[1].shape[:outer], *op[0].shape[len(parts) :]])
    return _scatter(
        op, lambda k, at: [*(k.load(part, at[:outer]) for part in parts), *at[outer:]], *parts
    )


RULES: Rules = {"ScatterElements": _elements, "ScatterND": _tuples}
