"""Computing, ahead of time, the outputs of a node whose inputs are all known."""

import math
import os
from collections.abc import Sequence

import numpy as np
import onnx
import onnx_ir as ir

from shapebench.graph.nodes import Array, bodies, is_random, op, operands, results, stored
from shapebench.graph.shapes.facts import SMALL, Facts
from shapebench.graph.shapes.kernels import COMPUTING, MOVING
from shapebench.graph.shapes.sizes import is_static

_NEWEST_IR_VERSION = 10  # Enough for every type that a session can return to NumPy.
_ORDERING = ("ReduceMax", "ReduceMin", "ArgMax", "ArgMin", "TopK", "Hardmax", "MaxPool")


def evaluate(node: ir.Node, facts: Facts) -> list[Array] | None:
    """The arrays of the node's results, unless it must stay in the graph."""
    if not all(map(facts.is_known, operands(node))) or not _may_fold(node, facts):
        return None
    shapes = [facts.shape(value) for value in results(node)]
    allowance = facts.fold_limit + _bytes_freed(node)
    if all(map(is_static, shapes)):
        if sum(_bytes(value, facts) for value in results(node)) > allowance:
            return None
    elif sum(_bytes(value, facts) for value in operands(node)) > facts.fold_limit:
        return None
    with np.errstate(all="ignore"):
        arrays = _compute(node, [facts.array(value) for value in operands(node)], facts)
    if arrays is None or sum(array.nbytes for array in arrays) > allowance:
        return None
    for value, dims, array in zip(results(node), shapes, arrays, strict=True):
        if value.dtype is None or array.dtype != value.dtype.numpy():
            return None
        if is_static(dims) and dims != array.shape:
            return None
    return arrays


def _may_fold(node: ir.Node, facts: Facts) -> bool:
    if node.domain or bodies(node) or is_random(node) or op(node) == "DequantizeLinear":
        return False
    if node.outputs[0].is_graph_output():
        return False
    for value in (*operands(node), *results(node)):
        if not isinstance(value.type, ir.TensorType) or value.dtype == ir.DataType.STRING:
            return False
    if op(node) == "Cast":
        # Weights are also dequantized by hand, with a Cast and a Mul.
        source, target = operands(node)[0], node.outputs[0].dtype
        assert source.dtype is not None and target is not None
        narrow = source.dtype.bitwidth <= 8 and source.dtype != ir.DataType.BOOL
        widened = target.bitwidth > 8 and target != ir.DataType.BOOL
        return not (narrow and widened and _bytes(source, facts) > SMALL // 4)
    return True


def _bytes(value: ir.Value, facts: Facts) -> int:
    assert value.dtype is not None
    return math.ceil(math.prod(facts.shape(value) or ()) * value.dtype.itemsize)


def _bytes_freed(node: ir.Node) -> int:
    """The weights that leave the file with the node."""
    return sum(
        tensor.nbytes
        for value in set(operands(node))
        if (tensor := stored(value)) is not None
        and tensor.size > SMALL
        and value.consumers() == (node,)
    )


def _compute(node: ir.Node, arrays: list[Array], facts: Facts) -> list[Array] | None:
    name, dims = op(node), facts.shape(node.outputs[0])
    native = all(array.dtype.isbuiltin == 1 for array in arrays)
    kernel = MOVING.get(name) or (COMPUTING.get(name) if native else None)
    if name == "Cast" and native and (result := _cast(arrays[0], node)) is not None:
        return [result]
    if kernel is None or dims is None or not is_static(dims) or "broadcast" in node.attributes:
        if ("declined", node) in facts.memo:
            return None
        if (found := _on_runtime(node, arrays, facts)) is None or _is_disputed(name, arrays, found):
            facts.memo["declined", node] = True
            return None
        return found
    try:
        result = kernel(node, arrays, dims, facts)
    except (IndexError, ValueError, TypeError):
        return None  # The node is at fault, which the real run will report.
    return None if result is None else [np.asarray(result, order="C")]


def _cast(array: Array, node: ir.Node) -> Array | None:
    assert node.outputs[0].dtype is not None
    target = node.outputs[0].dtype.numpy()
    if target.isbuiltin != 1 or (target == np.float16 and array.dtype != np.float32):
        return None
    if array.dtype.kind == "f" and target.kind in "iu":
        limits = np.iinfo(target)
        if not np.all((array > limits.min - 1) & (array < limits.max)):
            return None  # Undefined, so it is whatever the runtime makes of it.
    return array.astype(target)


def _is_disputed(name: str, inputs: Sequence[Array], outputs: Sequence[Array]) -> bool:
    """Whether ONNX Runtime is known to stray from the specification here."""
    if name in _ORDERING and inputs[0].dtype.kind == "f":
        return bool(np.isnan(inputs[0]).any())
    if name == "Pow" or name.startswith("Reduce"):  # It computes these in double precision.
        whole = [array for array in (inputs[0], *outputs) if array.dtype.kind in "iu"]
        return any(np.any(np.abs(array.astype(np.float64)) >= 2**53) for array in whole)
    return name == "CumSum" and inputs[0].dtype == np.float16


def _on_runtime(node: ir.Node, arrays: Sequence[Array], facts: Facts) -> list[Array] | None:
    """Run the node alone on ONNX Runtime. `onnx.reference` is wrong too often."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    proto = ir.serde.serialize_node(node)
    proto.input[:] = [f"in{place}" if value else "" for place, value in enumerate(node.inputs)]
    proto.output[:] = [name and f"out{place}" for place, name in enumerate(proto.output)]
    graph = onnx.GraphProto(name="fold", node=[proto])
    for name, array in zip(filter(None, proto.input), arrays, strict=True):
        graph.initializer.append(ir.serde.serialize_tensor(ir.Tensor(array, name=name)))
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in proto.output if name)
    opset = onnx.helper.make_opsetid("", facts.opset)
    model = onnx.ModelProto(ir_version=_NEWEST_IR_VERSION, graph=graph, opset_import=[opset])
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=0
        )
        return [np.array(array) for array in session.run(None, {})]
    except Exception:  # It has no such kernel, or the node is at fault. Its errors share no base.
        return None
