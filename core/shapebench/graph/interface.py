"""A graph's inputs and outputs, as backends see them."""

from typing import Any

import onnx_ir as ir

from shapebench.backend import TensorSpec
from shapebench.containers import plain_inputs
from shapebench.errors import Error
from shapebench.graph.maps import key_type
from shapebench.graph.nodes import CONTAINERS


def input_specs(model: ir.Model) -> tuple[TensorSpec, ...]:
    """Every input that can be fed, those with a default included."""
    specs = tuple(map(_spec, model.graph.inputs))
    for spec in specs:
        if plain_inputs([spec])[0].dtype not in _ELEMENTS:
            raise Error(
                f"the input '{spec.name}' is a {spec.dtype}, which cannot be fed",
                "Export the model with a tensor in its place, or a sequence or a map of them.",
            )
    return specs


def output_specs(model: ir.Model) -> tuple[TensorSpec, ...]:
    return tuple(map(_spec, model.graph.outputs))


def defaults(model: ir.Model) -> dict[str, ir.TensorProtocol]:
    """The inputs that need not be fed, with what they then hold."""
    return {
        value.name or "": value.const_value
        for value in model.graph.inputs
        if value.const_value is not None
    }


def dtype_name(dtype: ir.DataType) -> str:
    return "str" if dtype == ir.DataType.STRING else dtype.numpy().name


_ELEMENTS = {dtype_name(each) for each in ir.DataType if each != ir.DataType.UNDEFINED}


def _spec(value: ir.Value) -> TensorSpec:
    shape = None
    if value.shape is not None:
        shape = tuple(dim if isinstance(dim, int) else dim.value for dim in value.shape)
    return TensorSpec(value.name or "", _type_name(value.type), shape)


def _type_name(kind: Any) -> str:
    if kind is None:
        return "value of unknown type"
    if isinstance(kind, ir.TensorType):
        return dtype_name(kind.dtype)
    if (key := key_type(kind)) is not None:
        return f"map({dtype_name(key)}, {_type_name(kind.elem_type)})"
    name = type(kind).__name__.removesuffix("Type").lower()
    return f"{name}({_type_name(kind.elem_type)})" if isinstance(kind, CONTAINERS) else name
