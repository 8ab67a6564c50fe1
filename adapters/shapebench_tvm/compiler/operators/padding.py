"""Pad, in each of its modes."""

from tvm import tirx

from shapebench_tvm.compiler.operators.op import Op, Rules
from shapebench_tvm.compiler.tensors import sizes
from shapebench_tvm.compiler.tensors.concat import concatenate, pad
from shapebench_tvm.compiler.tensors.sizes import Size, expression, most
from shapebench_tvm.compiler.tensors.tensor import Tensor, constant


def _pad(op: Op) -> Tensor:
    x, amounts, mode = op[0], op.numbers(1), op.get("mode", "constant")
    margins: list[tuple[Size, Size]] = [(0, 0)] * x.rank
    for place, axis in enumerate(op.numbers(3) or range(x.rank)):
        pair = amounts[place], amounts[place + len(amounts) // 2]
        before, after = (sizes.simplify(most(0 - amount, 0)) for amount in pair)
        left = sizes.simplify(x.shape[axis] - before - after)
        sizes.require(expression(left) >= 0, f"{op.label} removes more than there is")
        x = x.slice(axis, before, left)
        margins[axis] = (sizes.simplify(pair[0] + before), sizes.simplify(pair[1] + after))
    if mode == "constant":
        fill = op.optional(2) or constant(0, x.dtype)
        return pad(x, margins, fill.permute([]))
    for axis, (before, after) in enumerate(margins):
        if not (sizes.is_zero(before) and sizes.is_zero(after)):
            x = _extend(op, x, axis, before, after, mode)
    return x


def _extend(op: Op, x: Tensor, axis: int, before: Size, after: Size, mode: str) -> Tensor:
    size, widest = x.shape[axis], most(before, after)
    # Where each margin starts to read, its direction, and the least size that allows it.
    head, tail, step, needed = {
        "edge": (0, size - 1, 0, 1),
        "reflect": (before, size - 2, -1, widest + 1),
        "wrap": (size - before, 0, 1, widest),
    }[mode]
    problem = f"the margins of {op.label} are wider than its input"
    if sizes.is_fixed(size, needed) and size < needed:
        raise op.refuse("margins that are wider than its input")
    sizes.require(tirx.GE(expression(size), expression(needed)), problem)
    parts = [x.slice(axis, head, before, step), x, x.slice(axis, tail, after, step)]
    return concatenate(parts, axis)


RULES: Rules = {"Pad": _pad}
