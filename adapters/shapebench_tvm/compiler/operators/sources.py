"""Operators that make a tensor from attributes and sizes alone."""

from tvm import tirx

from shapebench_tvm.compiler import dtypes
from shapebench_tvm.compiler.operators.op import Op, Rules
from shapebench_tvm.compiler.tensors import scalars, sizes
from shapebench_tvm.compiler.tensors.concat import concatenate
from shapebench_tvm.compiler.tensors.maps import astype, pointwise, positions, scalar
from shapebench_tvm.compiler.tensors.tensor import Tensor, constant


def _shape(op: Op) -> Tensor:
    shape = op[0].shape[op.get("start", 0) : op.get("end")]
    if sizes.is_fixed(*shape):
        return constant(shape, "int64")
    return concatenate([scalar(size).unsqueeze(0) for size in shape], 0)


def _constant(op: Op) -> Tensor:
    if (value := op.get("value")) is not None:
        return constant(value.numpy(), dtypes.computed(value.dtype))
    (name,) = op.node.attributes
    if not name.startswith(("value_int", "value_float")):
        raise op.refuse(f"a {name}")
    return constant(op.get(name), "int64" if "int" in name else "float32")


def _constant_of_shape(op: Op) -> Tensor:
    value = op.get("value")
    if value is None:
        return constant(0, "float32").broadcast(op.numbers(0))
    return constant(value.numpy().item(), dtypes.computed(value.dtype)).broadcast(op.numbers(0))


def _range(op: Op) -> Tensor:
    (start,), (limit,), (step,) = (op.numbers(position) for position in range(3))
    if scalars.is_float(op[0].dtype):
        count = scalars.cast(tirx.ceil(tirx.convert((limit - start) / step)), "int64")
    else:
        count = 0 - (start - limit) // step
    steps = astype(positions(sizes.simplify(sizes.most(count, 0))), op[0].dtype)
    return pointwise(lambda i, first, delta: i * delta + first, steps, op[0], op[2])


RULES: Rules = {
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Range": _range,
    "Shape": _shape,
    "Size": lambda op: scalar(op[0].size),
}
