"""Arithmetic that wraps around on integers, as it does in ONNX Runtime and NumPy.

TVM tells LLVM that no integer of 32 bits or more overflows, signed or not. So none does here.
"""

import functools
import operator
from collections.abc import Callable

import numpy as np
from tvm import tirx

from shapebench_tvm.compiler.tensors import scalars
from shapebench_tvm.compiler.tensors.scalars import Expr, cast, dtype_of, is_in_kernel, let, like

Binary = Callable[[Expr, Expr], Expr]


def _bits(x: Expr) -> int:
    return 8 * np.dtype(dtype_of(x)).itemsize


def _add(a: Expr, b: Expr) -> Expr:
    """The top bit is added apart, without a carry."""
    top, rest = like(a, 1 << _bits(a) - 1), like(a, (1 << _bits(a) - 1) - 1)
    return let(a, lambda a: let(b, lambda b: ((a & rest) + (b & rest)) ^ ((a ^ b) & top)))


def _subtract(a: Expr, b: Expr) -> Expr:
    return ~_add(~a, b)


def _multiply(a: Expr, b: Expr) -> Expr:
    half, low = like(a, _bits(a) // 2), like(a, (1 << _bits(a) // 2) - 1)
    crossed = (((a >> half) * (b & low)) & low) + (((a & low) * (b >> half)) & low)
    return _add((a & low) * (b & low), crossed << half)


def _either(plain: Binary, unsigned: Binary, a: Expr, b: Expr) -> Expr:
    if "int" not in (dtype := dtype_of(a)) or not is_in_kernel():
        return plain(a, b)
    if _bits(a) < 32:
        return cast(plain(cast(a, "int64"), cast(b, "int64")), dtype)
    kind = f"uint{_bits(a)}"
    return cast(unsigned(cast(a, kind), cast(b, kind)), dtype)


add = functools.partial(_either, operator.add, _add)
subtract = functools.partial(_either, operator.sub, _subtract)
multiply = functools.partial(_either, operator.mul, _multiply)


def negative(x: Expr) -> Expr:
    return subtract(like(x, 0), x) if "int" in dtype_of(x) else x * like(x, -1)


def absolute(x: Expr) -> Expr:
    return tirx.max(x, negative(x)) if dtype_of(x).startswith("int") else scalars.absolute(x)
