"""Matrix products."""

import re

from shapebench_tvm.compiler.cpu_target import CpuTarget
from shapebench_tvm.compiler.operators.op import Op, Rules
from shapebench_tvm.compiler.schedules.contraction import contract
from shapebench_tvm.compiler.tensors import sizes
from shapebench_tvm.compiler.tensors.maps import broadcast_shape, pointwise
from shapebench_tvm.compiler.tensors.scalars import DOT, Fold, like
from shapebench_tvm.compiler.tensors.tensor import Tensor


def matmul(
    cpu: CpuTarget, a: Tensor, b: Tensor, fold: Fold = DOT, row_axis: int | None = None
) -> Tensor:
    """As in NumPy. `row_axis` is how many axes of the batch lie outside the rows in memory."""
    if b.rank == 1:
        return matmul(cpu, a, b.unsqueeze(1), fold).pick(-1, 0)
    if a.rank == 1:
        return matmul(cpu, a.unsqueeze(0), b, fold).pick(-2, 0)
    depth = sizes.unify(a.shape[-1], b.shape[-2], "the operands of a MatMul do not fit")
    a, b = a.slice(-1, 0, depth), b.slice(-2, 0, depth).move(-1, -2)
    if b.rank == 2:  # One matrix serves the whole batch, which is then just more rows.
        return contract(cpu, "matmul", a.unsqueeze(-2, b.shape[0]), b, (0, a.rank - 1), fold)
    batch = broadcast_shape(a.shape[:-2], b.shape[:-2])
    a, b = (x.broadcast([*batch, *x.shape[-2:]]) for x in (a, b))
    left = a.unsqueeze(-2, b.shape[-2])
    return contract(cpu, "matmul", left, b, (len(batch), 1), fold, row_axis)


def _matmul(op: Op) -> Tensor:
    # Attention transposes its heads back at once. Stored in that order, they need no copy.
    readers = op.node.outputs[0].consumers()
    order = readers[0].attributes.get_ints("perm", ()) if len(readers) == 1 else ()
    row_axis = list(order).index(len(order) - 2) if len(order) > 2 else None
    return matmul(op.cpu, op[0], op[1], row_axis=row_axis)


def _gemm(op: Op) -> Tensor:
    a, b = (op[n].move(0, 1) if op.get(f"trans{name}") else op[n] for n, name in enumerate("AB"))
    y, alpha, beta = matmul(op.cpu, a, b), op.get("alpha", 1.0), op.get("beta", 1.0)
    if (c := op.optional(2)) is None:
        return y if alpha == 1 else pointwise(lambda y: y * like(y, alpha), y)
    if alpha == beta == 1:
        return pointwise(lambda y, c: y + c, y, c)
    return pointwise(lambda y, c: y * like(y, alpha) + c * like(c, beta), y, c)


def _einsum(op: Op) -> Tensor | None:
    """Products of two operands, with a letter for each axis and no diagonals."""
    match = re.fullmatch(r"(\w*),(\w*)->(\w*)", op.get("equation").replace(" ", ""))
    if not match or any(len(set(term)) < len(term) for term in match.groups()):
        return None
    first, second, result = match.groups()
    extents = dict[str, sizes.Size]()
    for letter, size in zip(first + second, op[0].shape + op[1].shape, strict=True):
        (extents[letter],) = broadcast_shape([extents.get(letter, 1)], [size])

    def arranged(x: Tensor, term: str, letters: list[str]) -> Tensor:
        own = zip(term, x.broadcast([extents[letter] for letter in term]).strides, strict=True)
        strides = dict(own)
        return x.strided((extents.get(letter, 1), strides.get(letter, 0)) for letter in letters)

    column = [letter for letter in result if letter not in first][-1:] or ["-"]
    batch = [letter for letter in result if letter in second and letter not in column]
    rows = [letter for letter in result if letter not in second]
    depth = [letter for letter in extents if letter not in result]
    left = arranged(op[0], first, batch + rows + column + depth)
    right = arranged(op[1], second, batch + column + depth)
    y = contract(op.cpu, "matmul", left, right, (len(batch), len(rows)))
    return y.permute((batch + rows + column).index(letter) for letter in result)


RULES: Rules = {"Einsum": _einsum, "Gemm": _gemm, "MatMul": _matmul}
