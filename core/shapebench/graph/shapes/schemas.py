"""Types and shapes from the rules that come with an operator."""

from collections.abc import Hashable
from functools import cache
from typing import Any, NamedTuple

import onnx
import onnx_ir as ir

from shapebench.graph.maps import hide_maps, restore_maps
from shapebench.graph.nodes import Array, operands
from shapebench.graph.shapes.sizes import CannotRun, Dims, Size, show
from shapebench.graph.shapes.state import InferenceState


class Typed(NamedTuple):
    type: ir.TypeProtocol | None = None
    dims: Dims | None = None


def infer(node: ir.Node, state: InferenceState) -> list[Typed]:
    """What the operator's own rule says of each output. That may be nothing, or wrong."""
    if any(value.type is None for value in operands(node)):
        return [Typed()] * len(node.outputs)
    key = question(node, state)
    if key not in state.memo:
        rule = _from_microsoft if node.domain == "com.microsoft" else _from_onnx
        data = [_data(value, state) for value in node.inputs]
        state.memo[key] = rule(node, state, data) or [Typed()] * len(node.outputs)
    found: list[Typed] = state.memo[key]
    return found


def question(node: ir.Node, state: InferenceState) -> Hashable:
    """All that the types and shapes of a node's outputs can follow from."""
    data = (_data(value, state) for value in node.inputs)
    return (
        state.signature(node),
        tuple(value and (_type_key(value), state.shape(value)) for value in node.inputs),
        tuple(None if array is None else array.tobytes() for array in data),
    )


@cache
def schema(op_type: str, opset: int, domain: str = "") -> onnx.defs.OpSchema | None:
    try:
        return onnx.defs.get_schema(op_type, opset, domain)
    except onnx.defs.SchemaError:
        return None


def _type_key(value: ir.Value) -> Hashable:
    return value.dtype if isinstance(value.type, ir.TensorType) else repr(value.type)


def _data(value: ir.Value | None, state: InferenceState) -> Array | None:
    """The contents of an operand that could be a list of sizes, axes or scales."""
    array = state.small(value)
    if array is None or array.ndim > 1 or (array.dtype.kind not in "iu" and array.size > 16):
        return None
    return array


def _from_onnx(
    node: ir.Node, state: InferenceState, data: list[Array | None]
) -> list[Typed] | None:
    rule = schema(node.op_type, state.opsets.get(node.domain, 1), node.domain)
    if rule is None:
        return None
    names = _Names()
    twin = _twin(node, state, data, names)
    types = {value.name or "": _type_proto(value) for value in operands(twin)}
    tensors = {
        value.name or "": ir.serde.serialize_tensor(value.const_value)
        for value in operands(twin)
        if value.const_value is not None
    }
    opsets = [onnx.helper.make_opsetid(*opset) for opset in state.opsets.items()]
    try:
        found = onnx.shape_inference.infer_node_outputs(
            rule, ir.serde.serialize_node(twin), types, tensors, opset_imports=opsets
        )
    except onnx.checker.ValidationError as error:
        if not rule.min_input <= len(node.inputs) <= rule.max_input:
            raise CannotRun(f"is not a valid node: {_reason(error)}") from None
        return None  # Runtimes take more types and attributes than the schemas do.
    except (onnx.shape_inference.InferenceError, ValueError, RuntimeError, IndexError) as error:
        shapes = " and ".join(show(state.shape(value)) for value in operands(node))
        raise CannotRun(f"cannot take {shapes}: {_reason(error)}") from None
    return [_typed(found.get(value.name or ""), names) for value in twin.outputs]


def _from_microsoft(
    node: ir.Node, state: InferenceState, data: list[Array | None]
) -> list[Typed] | None:
    """onnx-shape-inference guesses at times, so it is asked about no standard operator."""
    library = _microsoft_rules()
    rule = library.registry.get(node.domain, node.op_type, version=1)
    if rule is None:
        return None
    names = _Names()
    twin = _twin(node, state, data, names)
    try:
        rule(library.ShapeInferenceContext(dict(state.opsets)), twin)
    except Exception:  # Its rules raise all sorts; the real run tells if the node is at fault.
        return None
    return [Typed(value.type, names.dims(value.shape)) for value in twin.outputs]


@cache
def _microsoft_rules() -> Any:
    # Slow to import, and rarely needed.
    import onnx_shape_inference  # type: ignore[import-untyped]

    onnx_shape_inference.registry.collect()
    return onnx_shape_inference


class _Names:
    """Plain names for symbolic sizes, which the rules can pass from inputs to outputs."""

    def __init__(self) -> None:
        self._names: dict[Size, str] = {}

    def shape(self, dims: Dims | None) -> ir.Shape | None:
        return None if dims is None else ir.Shape([self._name(dim) for dim in dims])

    def dims(self, shape: ir.Shape | None) -> Dims | None:
        sizes: dict[str | None, Size] = {name: size for size, name in self._names.items()}
        if shape is None:
            return None
        return tuple(dim if isinstance(dim, int) else sizes.get(dim.value) for dim in shape)

    def _name(self, dim: Size) -> int | str | None:
        if dim is None or isinstance(dim, int):
            return dim
        return self._names.setdefault(dim, f"given{len(self._names)}")


def _twin(node: ir.Node, state: InferenceState, data: list[Array | None], names: _Names) -> ir.Node:
    """A copy that stands alone, with what is known of its inputs, which are named by position."""
    inputs = [
        value
        and ir.Value(
            name=f"input{index}",
            type=value.type,
            shape=names.shape(state.shape(value)),
            const_value=None if array is None else ir.Tensor(array),
        )
        for index, (value, array) in enumerate(zip(node.inputs, data, strict=True))
    ]
    outputs = [
        ir.Value(name="" if value.name == "" else f"output{index}")
        for index, value in enumerate(node.outputs)
    ]
    return ir.Node(node.domain, node.op_type, inputs, node.attributes.values(), outputs=outputs)


def _type_proto(value: ir.Value) -> onnx.TypeProto:
    restore_maps(proto := ir.serde.serialize_value(value).type)
    return proto


def _typed(proto: onnx.TypeProto | None, names: _Names) -> Typed:
    if proto is None:
        return Typed()
    hide_maps(proto)
    try:
        kind = ir.serde.deserialize_type_proto_for_type(proto)
    except ir.serde.SerdeError:
        return Typed()
    if kind is None or kind.dtype == ir.DataType.UNDEFINED:
        return Typed()
    return Typed(kind, names.dims(ir.serde.deserialize_type_proto_for_shape(proto)))


def _reason(error: Exception) -> str:
    text = str(error).strip().partition("\n")[0]
    return text.removeprefix("[ShapeInferenceError]").removeprefix("[TypeInferenceError]").strip()
