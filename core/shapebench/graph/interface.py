"""A graph's inputs and outputs, as backends see them."""

import onnx_ir as ir

from shapebench.backend import TensorSpec
from shapebench.errors import Error


def input_specs(model: ir.Model) -> tuple[TensorSpec, ...]:
    """Every input that can be fed, those with a default included."""
    for value in model.graph.inputs:
        if not isinstance(value.type, ir.TensorType):
            raise Error(
                f"the input '{value.name}' is a {_kind(value)}, not a tensor",
                "Export the model with one tensor for each input.",
            )
    return tuple(map(_spec, model.graph.inputs))


def output_specs(model: ir.Model) -> tuple[TensorSpec, ...]:
    """Every output. One that is no tensor has its kind, such as "sequence", for a dtype."""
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


def _spec(value: ir.Value) -> TensorSpec:
    if not isinstance(value.type, ir.TensorType):
        return TensorSpec(value.name or "", _kind(value), None)
    shape = None
    if value.shape is not None:
        shape = tuple(dim if isinstance(dim, int) else dim.value for dim in value.shape)
    return TensorSpec(value.name or "", dtype_name(value.type.dtype), shape)


def _kind(value: ir.Value) -> str:
    if value.type is None:
        return "value of unknown type"
    return type(value.type).__name__.removesuffix("Type").lower()
