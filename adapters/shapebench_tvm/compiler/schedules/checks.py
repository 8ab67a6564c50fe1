"""Kernels that refuse what the others must not meet. They run on one thread."""

from collections.abc import Callable, Sequence

import tvm_ffi

from shapebench_tvm.compiler.schedules.kernel import CustomKernel, Kernel
from shapebench_tvm.compiler.tensors.scalars import Expr
from shapebench_tvm.compiler.tensors.sizes import Check
from shapebench_tvm.compiler.tensors.tensor import Node, Tensor


def checked(
    x: Tensor, test: Callable[[Expr], tuple[Expr, Expr]], error: str, problem: str, dtype: str = ""
) -> Tensor:
    """`test` gives what an element becomes, and what must hold of it."""

    def write(k: Kernel, out: Tensor) -> None:
        with k.loops(out.shape) as at:
            value, condition = test(k.load(x, at))
            k.check(condition, error, problem)
            k.store(out, at, value)

    dtype = dtype or x.dtype
    return CustomKernel(shape=x.shape, dtype=dtype, name="check", reads=(x,), write=write).tensor


def guard(checks: Sequence[Check]) -> Node:
    def write(k: Kernel, _: Tensor) -> None:
        distinct = {tvm_ffi.structural_hash(check[0]): check for check in reversed(checks)}
        for condition, problem in reversed(distinct.values()):
            k.check(condition, "ValueError", f"the model cannot run at these sizes: {problem}")

    return CustomKernel(shape=(), dtype="int32", name="guard", write=write)
