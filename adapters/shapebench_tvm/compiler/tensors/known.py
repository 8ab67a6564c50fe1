"""The values of small tensors that follow from shapes alone, such as the target of a Reshape."""

import functools
import itertools
import math

from tvm import tirx

from shapebench_tvm.compiler.tensors import scalars, sizes
from shapebench_tvm.compiler.tensors.concat import Concat
from shapebench_tvm.compiler.tensors.maps import Index, Indexed, Pointwise
from shapebench_tvm.compiler.tensors.scalars import Expr
from shapebench_tvm.compiler.tensors.sizes import Size
from shapebench_tvm.compiler.tensors.tensor import Constant, Node, Tensor, row_major

_MOST_VALUES = 64


class _DependsOnData(Exception):
    pass


def known(x: Tensor) -> list[Size] | None:
    """Its values in order, as numbers or expressions. None if only a run can tell."""
    if x.array is not None:
        return list(x.array.reshape(-1).tolist())
    if not sizes.is_fixed(*x.shape) or x.size > _MOST_VALUES:
        return None
    evaluator = _Evaluator()
    try:
        values = [evaluator.load(x, index) for index in itertools.product(*map(range, x.shape))]
    except _DependsOnData:
        return None
    if scalars.is_float(x.dtype):
        return [v.value if isinstance(v, tirx.FloatImm) else v for v in values]
    return [sizes.simplify(scalars.cast(v, "int64")) for v in values]


class _Evaluator:
    def __init__(self) -> None:
        self._element = functools.cache(self._evaluate)

    def load(self, tensor: Tensor, index: Index) -> Expr:
        steps = (i * stride for i, stride in zip(index, tensor.strides, strict=True))
        position = sizes.simplify(tensor.offset + sum(steps))
        if not sizes.is_fixed(position, *tensor.node.shape):
            raise _DependsOnData
        return self._element(tensor.node, position)

    def _evaluate(self, node: Node, position: int) -> Expr:
        index = _unravel(position, node.shape)
        if isinstance(node, Constant):
            return scalars.number(node.array.flat[position], node.dtype)
        if isinstance(node, Pointwise):
            return sizes.reduced(node.function(*(self.load(x, index) for x in node.operands)))
        if isinstance(node, Indexed):
            return sizes.reduced(node.element(self, index))
        if isinstance(node, Concat) and math.prod(node.shape) <= _MOST_VALUES:
            for place, source in zip(node.places, node.operands, strict=True):
                corner = _unravel(place.offset, node.shape)
                inside = [i - start for i, start in zip(index, corner, strict=True)]
                if all(0 <= i < size for i, size in zip(inside, place.shape, strict=True)):
                    return self.load(source.split_as(place.shape), inside)
        raise _DependsOnData


def _unravel(position: int, shape: sizes.Shape) -> list[int]:
    return [position // step % size for step, size in zip(row_major(shape), shape, strict=True)]
