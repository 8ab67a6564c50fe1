"""Computing, ahead of time, the outputs of a node whose inputs are all known."""

import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from shapebench.files import MB
from shapebench.graph.nodes import (
    Array,
    bodies,
    is_native,
    is_random,
    op,
    operands,
    results,
    stored,
)
from shapebench.graph.shapes.kernels import COMPUTING, MOVING
from shapebench.graph.shapes.runtime import run_alone
from shapebench.graph.shapes.sizes import is_static
from shapebench.graph.shapes.state import SMALL, InferenceState

_MOST_WORK = 128 * MB
"""The most bytes that are computed only to be thrown away."""
_ORDERING = ("ReduceMax", "ReduceMin", "ArgMax", "ArgMin", "TopK", "Hardmax", "MaxPool")


def evaluate(node: ir.Node, state: InferenceState) -> list[Array] | None:
    """The arrays of the node's results, unless it must stay in the graph.

    A result that would grow the file too much is deferred: it is computed only if something small
    enough follows from it, such as a corner of a large mask.
    """
    inputs, outputs = operands(node), results(node)
    if not all(state.is_known(value) or value in state.deferred for value in inputs):
        return None
    if not _may_fold(node, state):
        return None
    allowance = state.fold_limit + _bytes_freed(node, state)
    work = sum(state.deferred.get(value, 0) for value in inputs)
    if not all(is_static(state.shape(value)) for value in outputs):
        work += sum(_bytes(value, state) for value in inputs)
    elif (size := sum(_bytes(value, state) for value in outputs)) > allowance:
        state.deferred.update(dict.fromkeys(outputs, work + size))
        return None
    if work > _MOST_WORK or (arrays := _checked(node, state)) is None:
        return None
    if (size := sum(array.nbytes for array in arrays)) > allowance:
        state.shapes.update(zip(outputs, (array.shape for array in arrays), strict=True))
        state.deferred.update(dict.fromkeys(outputs, work + size))
        return None
    for value, array in zip(outputs, arrays, strict=True):
        state.credit[value] = min(array.nbytes, allowance - state.fold_limit)
    return arrays


def _checked(node: ir.Node, state: InferenceState) -> list[Array] | None:
    """The results, if they are what inference expects."""
    inputs = []
    for value in operands(node):
        if value not in state.deferred:
            inputs.append(state.array(value))
        elif (source := value.producer()) and (made := _checked(source, state)):
            inputs.append(made[results(source).index(value)])
        else:
            return None
    with np.errstate(all="ignore"):
        if (arrays := _compute(node, inputs, state)) is None:
            return None
    for value, array in zip(results(node), arrays, strict=True):
        if value.dtype is None or array.dtype != value.dtype.numpy():
            return None
        if is_static(dims := state.shape(value)) and dims != array.shape:
            return None
    return arrays


def _may_fold(node: ir.Node, state: InferenceState) -> bool:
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
        return not (narrow and widened and _bytes(source, state) > SMALL // 4)
    return True


def _bytes(value: ir.Value, state: InferenceState) -> int:
    assert value.dtype is not None
    return math.ceil(math.prod(state.shape(value) or ()) * value.dtype.itemsize)


def _bytes_freed(node: ir.Node, state: InferenceState) -> int:
    """The original file's bytes that leave it with the node."""
    return sum(
        state.credit.get(value, tensor.nbytes)
        for value in set(operands(node))
        if (tensor := stored(value)) is not None
        and tensor.size > SMALL
        and value.consumers() == (node,)
    )


def _compute(node: ir.Node, arrays: list[Array], state: InferenceState) -> list[Array] | None:
    name, dims = op(node), state.shape(node.outputs[0])
    native = all(is_native(array.dtype) for array in arrays)
    kernel = MOVING.get(name) or (COMPUTING.get(name) if native else None)
    if name == "Cast" and native and (result := _cast(arrays[0], node)) is not None:
        return [result]
    if name == "Pow" and native and (result := _whole_power(*arrays)) is not None:
        return [result]
    if kernel is None or dims is None or not is_static(dims) or "broadcast" in node.attributes:
        if ("declined", node) in state.memo:
            return None
        if (found := run_alone(node, arrays, state)) is None or _is_disputed(name, arrays, found):
            state.memo["declined", node] = True
            return None
        return found
    try:
        result = kernel(node, arrays, dims, state)
    except (IndexError, ValueError, TypeError):
        return None  # The node is at fault, which the real run will report.
    return None if result is None else [np.asarray(result, order="C")]


def _cast(array: Array, node: ir.Node) -> Array | None:
    assert node.outputs[0].dtype is not None
    target = node.outputs[0].dtype.numpy()
    if not is_native(target) or (target == np.float16 and array.dtype != np.float32):
        return None
    if array.dtype.kind == "f" and target.kind in "iu":
        limits = np.iinfo(target)
        if not np.all((array > limits.min - 1) & (array < limits.max)):
            return None  # Undefined, so it is whatever the runtime makes of it.
    return array.astype(target)


def _whole_power(base: Array, exponent: Array) -> Array | None:
    """Attention takes the root of a head's size. Any library finds a small whole power exactly."""
    power = np.power(base.astype(np.float64), exponent.astype(np.float64))
    exact = base.dtype == np.float32 and np.all((power % 1 == 0) & (power > 0) & (power < 2**16))
    return np.asarray(power, np.float32) if exact else None


def _is_disputed(name: str, inputs: Sequence[Array], outputs: Sequence[Array]) -> bool:
    """Whether ONNX Runtime is known to stray from the specification here."""
    if name in _ORDERING and inputs[0].dtype.kind == "f":
        return bool(np.isnan(inputs[0]).any())
    if name == "Pow" or name.startswith("Reduce"):  # It computes these in double precision.
        whole = [array for array in (inputs[0], *outputs) if array.dtype.kind in "iu"]
        return any(np.any(np.abs(array.astype(np.float64)) >= 2**53) for array in whole)
    return name == "CumSum" and inputs[0].dtype == np.float16
