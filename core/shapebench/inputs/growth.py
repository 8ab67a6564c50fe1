"""A quick look at how far constants and the values of inputs may enlarge a graph's tensors.

It spares ordinary models the shape inference that would tell exactly.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from shapebench.arrays import Array
from shapebench.graph.nodes import bodies, graphs_of, op, operand, operands, read, reads
from shapebench.graph.operators import BROADCASTING, RESHAPING, SIZED_BY
from shapebench.graph.shapes.state import SMALL

_MULTIPLYING = {"Tile", "Resize", "Upsample", "OneHot", "ConvTranspose"}
"""Several of these in a row compound. Others set a size."""
_SETTING = "Expand ConstantOfShape Range Pad AffineGrid CenterCropPad Col2Im DFT MaxUnpool"
_SIGNALS = "HannWindow HammingWindow BlackmanWindow MelWeightMatrix"
_CONTRIBUTED = "com.microsoft.Range com.microsoft.Pad com.microsoft.CropAndResize"
_SIZE_OPERANDS = {
    name: SIZED_BY.get(name, ())
    for name in (*_MULTIPLYING, *f"{_SETTING} {_SIGNALS} {_CONTRIBUTED}".split())
}
_SIZE_ATTRIBUTES = {"shape", "scales", "output_shape", "output_height", "output_width", "pads"}
_SELECTING = RESHAPING | {"Gather", "Slice", "Split", "Cast", "CastLike", "Identity", "Transpose"}
"""Their results are values of their first operand."""
_LINEAR = {"Concat", "Add", "Sub", "Mul", "Div", "Mod", "Neg", "Floor", "Ceil", "Min", "Max"}
_LINEAR |= {"Where", "Equal", "Not", "ConstantOfShape", "Expand"}


@dataclass(frozen=True)
class Growth:
    factor: float
    """A generous guess at what they multiply a tensor's size by. Infinite if there is none."""
    outer: float
    """The elements of the largest outer product with a constant, or of a range."""


def growth_of(model: ir.Model, elements: Mapping[str, int]) -> Growth:
    """`elements` has the size of each input that is fed."""
    fed, compounded, largest, outer = _fed(model, elements), 1.0, 1.0, 0.0
    for node in _all_nodes(model):
        name = op(node)
        factor, _ = _trace(_size_operands(node, _SIZE_OPERANDS), fed)
        factor *= math.prod(_attribute_factors(node, name))
        if name in _MULTIPLYING:
            compounded *= factor
        else:
            largest = max(largest, factor)
        if name == "Range":  # The axes of a grid.
            outer = max(outer, factor * factor * factor)
        if name in BROADCASTING or name == "MatMul":
            outer = max(outer, _outer_product(node, max(fed.values(), default=1)))
    return Growth(compounded * largest, outer)


def deciding_inputs(model: ir.Model, elements: Mapping[str, int]) -> set[str]:
    """The small inputs whose values have a say in a size, or in which branch runs."""
    fed, names = _fed(model, elements), set[str]()
    for node in model.graph.all_nodes():
        is_call = node.op_identifier() in model.functions
        for value in operands(node) if is_call else _size_operands(node, SIZED_BY):
            names |= _trace([value], fed)[1]
    return names


def enlarging_operands(model: ir.Model) -> list[ir.Value]:
    """The tensors whose values can make a result of any size."""
    return [v for node in model.graph.all_nodes() for v in _size_operands(node, _SIZE_OPERANDS)]


def magnitude(array: Array) -> float:
    """As sizes, what its values multiply to. A small step or divisor makes many, too."""
    if array.dtype.kind not in "iuf":
        return 1.0
    values = abs(array[(array != 0) & np.isfinite(array)].astype(float)).tolist()
    return math.prod((max(value, 1 / value) for value in values), start=1.0)


def _fed(model: ir.Model, elements: Mapping[str, int]) -> dict[ir.Value, int]:
    return {v: elements[v.name] for v in model.graph.inputs if v.name and v.name in elements}


def _all_nodes(model: ir.Model) -> Iterator[ir.Node]:
    for main in (model.graph, *(function.graph for function in model.functions.values())):
        yield from (node for graph in graphs_of(main) for node in graph)


def _size_operands(node: ir.Node, places: Mapping[str, tuple[int, ...]]) -> list[ir.Value]:
    stacks = op(node) == "Loop" and len(node.outputs) > len(node.inputs) - 2
    found = (operand(node, place) for place in ((0,) if stacks else places.get(op(node), ())))
    return [value for value in found if value is not None]


def _attribute_factors(node: ir.Node, name: str) -> Iterator[float]:
    for key, each in node.attributes.data.items():
        if key in _SIZE_ATTRIBUTES or (name, key) == ("ConvTranspose", "strides"):
            if each.is_ref():
                yield math.inf
            elif (values := np.atleast_1d(each.value)).size:
                yield magnitude(values.max(keepdims=True) if key == "pads" else values)


def _trace(starts: Sequence[ir.Value], fed: Mapping[ir.Value, int]) -> tuple[float, set[str]]:
    """The product of the constants that these values come from, and the inputs that they do."""
    factor, inputs, pending, seen = 1.0, set[str](), list(starts), set[ir.Value]()
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        node, tensor = value.producer(), None if value in fed else _constant(value)
        if (tensor.size if tensor is not None else fed.get(value, 0)) > SMALL:
            return 1.0, set()  # The model works this size out from data: only a run can tell.
        if tensor is not None:
            factor *= 1 if tensor.dtype == ir.DataType.STRING else magnitude(read(tensor))
        elif node is None:
            factor = math.inf
            inputs |= {value.name or ""} if value in fed else set()
        elif op(node) in _SELECTING:
            pending += operands(node)[:1]
        elif op(node) not in ("Shape", "Size"):
            factor *= 1 if op(node) in _LINEAR else math.inf
            pending += [*reads(node), *(end for body in bodies(node) for end in body.outputs)]
    return factor, inputs


def _outer_product(node: ir.Node, fed: int) -> int:
    """A constant column spreads over all of the other operand."""
    column = 0
    for value in operands(node):
        source = value.producer()
        turned = source is not None and op(source) in ("Unsqueeze", "Reshape", "Transpose")
        tensor = _constant(operands(source)[0] if source is not None and turned else value)
        if tensor is not None and tensor.size > 1:
            is_column = tensor.shape[-1] == 1 or (
                turned and max(tensor.shape.numpy()) == tensor.size
            )
            column = max(column, tensor.size * is_column)
    return column * max(column, fed)


def _constant(value: ir.Value) -> ir.TensorProtocol | None:
    if op(node := value.producer()) != "Constant":
        return value.const_value
    assert node is not None
    for each in node.attributes.values():
        if each.type == ir.AttributeType.TENSOR and not each.is_ref():
            tensor: ir.TensorProtocol = each.value
            return tensor
        if each.name.startswith(("value_int", "value_float")) and not each.is_ref():
            return ir.Tensor(np.array(each.value))
    return None
