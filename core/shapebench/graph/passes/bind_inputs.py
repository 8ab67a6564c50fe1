"""Give the inputs their shapes, and turn the frozen ones into constants."""

import numpy as np
import onnx_ir as ir

from shapebench.errors import Error
from shapebench.graph.binding import Binding
from shapebench.graph.maps import key_type
from shapebench.graph.nodes import CONTAINERS
from shapebench.graph.shapes.declared import meanings
from shapebench.graph.shapes.sizes import Dims, is_static, show
from shapebench.graph.shapes.state import InferenceState


def bind_inputs(graph: ir.Graph, binding: Binding, state: InferenceState) -> int:
    """Return how many inputs became constants. The outputs must be pinned."""
    frozen = 0
    for value in list(graph.inputs):
        name, default = value.name or "", value.const_value
        becomes = None
        if name in binding.frozen:
            becomes = state.constant(_tensor(binding.frozen[name], value), name)
        elif default is not None and not binding.keep_defaults and name not in binding.shapes:
            becomes = state.constant(default, name)
        if default is not None and (becomes is not None or not binding.keep_defaults):
            del graph.initializers[name]
            value.const_value = None
        if becomes is not None:
            value.replace_all_uses_with(becomes)
            graph.inputs.remove(value)
            frozen += 1
        elif isinstance(value.type, CONTAINERS):
            _bind_container(value, binding, state)
        else:
            state.shapes[value] = _dims(value, binding, state)
    state.declared_names = meanings(graph.inputs, state)
    return frozen


def _bind_container(value: ir.Value, binding: Binding, state: InferenceState) -> None:
    """It declares the shape of the tensors inside, whose open sizes need not be equal."""
    if value.type is None or key_type(value.type) or (dims := _dims(value, binding, state)) is None:
        return
    state.shapes[value] = tuple(size if isinstance(size, int) else None for size in dims)
    value.shape = ir.Shape([size if isinstance(size, int) else str(size) for size in dims])


def _tensor(contents: object, value: ir.Value) -> ir.TensorProtocol:
    assert value.dtype is not None
    if value.dtype != ir.DataType.STRING:
        return ir.Tensor(np.array(contents, value.dtype.numpy()))
    texts = np.asarray(contents, str)
    return ir.StringTensor([text.encode() for text in texts.flat], shape=ir.Shape(texts.shape))


def _dims(value: ir.Value, binding: Binding, state: InferenceState) -> Dims | None:
    default = None if value.const_value is None else value.const_value.shape.numpy()
    given = binding.shapes.get(value.name or "", default)
    if given is None:  # An input that the binding leaves out stays as it is declared.
        if value.shape is None:
            return None
        given = tuple(
            dim if isinstance(dim, int) else dim.value or f"{value.name}_{axis}"
            for axis, dim in enumerate(value.shape)
        )
    dims = tuple(state.symbols.parse(dim) if isinstance(dim, str) else int(dim) for dim in given)
    if default is not None and dims != default and (is_static(dims) or len(dims) != len(default)):
        raise Error(
            f"the input '{value.name}' has a default of {show(default)}, not {show(dims)}",
            "Give it the shape of its default, or freeze it at another value.",
        )
    return dims
