"""An operator without a rule goes to TVM's own importer, and runs as plain, unscheduled loops."""

from collections.abc import Callable
from typing import Any

import onnx_ir as ir
from tvm import relax
from tvm.relax.frontend.onnx import onnx_frontend

from shapebench.backend import Unsupported
from shapebench_tvm.compiler.assembler import tensor_type
from shapebench_tvm.compiler.operators.op import Op
from shapebench_tvm.compiler.tensors import maps, sizes
from shapebench_tvm.compiler.tensors.scalars import Expr
from shapebench_tvm.compiler.tensors.tensor import Node, Tensor
from shapebench_tvm.compiler.tensors.tuples import Imported, items
from shapebench_tvm.upstream.importer import importer_declines

# What TVM's importer takes, and gets wrong.
_WRONG: dict[str, tuple[str, Callable[[Op], object]]] = {
    "GridSample": (
        "nearest sampling with reflection",
        lambda op: op.get("mode") == "nearest" and op.get("padding_mode") == "reflection",
    ),
    "LpPool": ("ceil_mode", lambda op: op.get("ceil_mode")),
    "MaxUnpool": ("pads", lambda op: any(op.get("pads", ()))),
    "RoiAlign": (
        "the mode max, or half_pixel and a spatial_scale",
        lambda op: (
            op.get("mode") == "max" or (_is_half_pixel(op) and op.get("spatial_scale", 1) != 1)
        ),
    ),
}


def _is_half_pixel(op: Op) -> bool:
    return op.opset >= 16 and op.get("coordinate_transformation_mode") != "output_half_pixel"


def is_importable(operator: str) -> bool:
    return operator in onnx_frontend._get_convert_map()


def imported(op: Op) -> list[Tensor]:
    variant, is_wrong = _WRONG.get(op.node.op_type, ("", None))
    if is_wrong and is_wrong(op):
        raise op.refuse(f"{variant}, which TVM's importer gets wrong")
    reads = {n: maps.flat(x) for n, x in enumerate(op.inputs) if x and x.array is None}

    def convert(builder: Any, variables: list[Expr]) -> Expr:
        importer, given = onnx_frontend.ONNXGraphImporter({}, "float32"), iter(variables)
        importer.bb, inputs = builder, onnx_frontend.onnx_input()
        for x in op.inputs:
            inputs.append(x and (next(given) if x.array is None else relax.const(x.array, x.dtype)))
        attributes = importer._parse_attr(ir.to_proto(op.node).attribute)
        attributes["tvm_custom"] = {"name": op.node.name, "num_outputs": len(op.node.outputs)}
        result = importer._convert_operator(op.node.op_type, inputs, attributes, op.opset)
        return result if isinstance(result.ty, relax.TupleType) else relax.Tuple([result])

    # A trial in a function of its own gives the results' types, which later rules need now.
    trial, stand_ins = (
        relax.BlockBuilder(),
        [relax.Var("x", tensor_type(x)) for x in reads.values()],
    )
    is_open = not all(sizes.is_fixed(*x.shape) for x in reads.values())
    what = f"TVM cannot import {op.label}{' with open sizes' * is_open}"
    with importer_declines(what, however=is_open), trial.function("trial", stand_ins):
        result = trial.emit(convert(trial, stand_ins))
        trial.emit_func_output(result)
    results = [_described(op, field) for field in result.ty.fields]

    call = Imported(
        shape=(), dtype="", name=op.node.op_type, reads=(*reads.values(),), convert=convert
    )
    return items(call, results)


def _described(op: Op, kind: Any) -> Tensor:
    if isinstance(kind, relax.TensorType) and kind.shape is not None:
        shape = tuple(sizes.simplify(size) for size in kind.shape)
        if all(map(sizes.is_of_inputs, shape)):
            return Node(shape=shape, dtype=str(kind.dtype.dtype)).tensor
    raise Unsupported(f"TVM cannot import {op.label}: the size of its result depends on values")
