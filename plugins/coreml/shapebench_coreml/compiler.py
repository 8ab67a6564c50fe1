"""From an ONNX file, straight to MIL, to an `.mlpackage`."""

from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np
import onnx_ir as ir
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import Function, Program, types

from shapebench.backend import Unsupported
from shapebench.lowering import Node, Rule, lower, require_types
from shapebench_coreml.rules import MIL_TYPES, RULES

TARGET = ct.target.macOS14
_CAN_OVERFLOW = {"Add", "Sub", "Mul", "Sum", "MatMul", "ReduceSum"}


def compile_model(source: Path, package: Path) -> tuple[str, ...]:
    """Return remarks on what may differ from ONNX's meaning."""
    graph = ir.load(source).graph
    require_types(graph, MIL_TYPES)
    if not graph.inputs:
        raise Unsupported("the model has no inputs")
    ports = {f"input{number}": _placeholder(value) for number, value in enumerate(graph.inputs)}
    with Function(ports, opset_version=TARGET) as function:
        inputs = [*map(_from_port, function.inputs.values(), graph.inputs)]
        outputs = to_mil(graph, inputs)
        function.set_outputs([_to_port(y, f"output{n}") for n, y in enumerate(outputs)])
    program = Program()
    program.add_function("main", function)
    ct.convert(
        program,
        convert_to="mlprogram",
        compute_precision=ct.precision.FLOAT32,  # The default is float16.
        minimum_deployment_target=TARGET,
        skip_model_load=True,
        package_dir=str(package),  # A temporary one would outlive a worker that is killed.
    )
    results = (node.outputs[0] for node in graph.all_nodes() if node.op_type in _CAN_OVERFLOW)
    wide = any(value.dtype == ir.DataType.INT64 for value in results)
    return ("Core ML does this model's 64-bit integer arithmetic in 32 bits.",) if wide else ()


def to_mil(graph: ir.Graph, inputs: list[Any]) -> list[Any]:
    return lower(graph, inputs, {name: _checked(rule) for name, rule in RULES.items()}, constant)


def constant(array: Any) -> Any:
    if array.dtype == np.int64:
        if (array.astype(np.int32) != array).any():
            raise Unsupported("a constant holds values beyond 32 bits")
        array = array.astype(np.int32)
    return mb.const(val=np.array(array)[()])


def _checked(rule: Rule) -> Rule:
    """Most builds cannot be run where they are made, so MIL's shapes are checked against ONNX's."""

    def checked(node: Node) -> Any:
        if any(len(shape) > 5 or 0 in shape for shape in node.shapes):
            raise node.refuse("an empty result, or one with more than 5 dimensions")
        try:
            result = rule(node)
        except ValueError as error:  # MIL's way to refuse a type or an argument.
            raise node.refuse(f"operands that MIL refuses: {error}") from error
        results = result if isinstance(result, list | tuple) else [result]
        if any(each.shape != shape for each, shape in zip(results, node.shapes, strict=False)):
            raise node.refuse("another shape in MIL")
        return result

    return checked


def _placeholder(value: ir.Value) -> Any:
    assert value.shape is not None
    shape = value.shape.numpy()
    if len(shape) > 5 or 0 in shape:
        raise Unsupported(f"'{value.name}' is empty, or has more than 5 dimensions")
    return mb.placeholder(
        shape or (1,), types.fp32 if value.dtype == ir.DataType.FLOAT else types.int32
    )


def _from_port(port: Any, value: ir.Value) -> Any:
    x = port if value.shape else mb.squeeze(x=port)
    return mb.cast(x=x, dtype="bool") if value.dtype == ir.DataType.BOOL else x


def _to_port(y: Any, name: str) -> Any:
    y = mb.cast(x=y, dtype="int32") if y.dtype == types.bool else y
    return mb.identity(x=y if y.shape else mb.expand_dims(x=y, axes=[0]), name=name)
