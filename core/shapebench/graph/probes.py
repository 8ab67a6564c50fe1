"""A copy of a saved model that reports the real shape of every tensor that it declares."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from shapebench.arithmetic import evaluate
from shapebench.backend import TensorSpec
from shapebench.graph import protos
from shapebench.graph.instrument import open_copy, write_copy
from shapebench.graph.nodes import Array
from shapebench.graph.shapes.sizes import show

SHAPES = TensorSpec("shapebench/real_shapes", "int64", (None,))
"""The extra output: each declared tensor's sizes, and then `_END`."""
_END = -1

Claim = tuple[str, tuple[int | str, ...]]


@dataclass(frozen=True)
class Probed:
    path: Path
    claims: Sequence[Claim]
    """The declared shapes of the main graph, those of its inputs first."""

    def false_claim(self, outputs: Mapping[str, Array]) -> str | None:
        """The first declaration that a run belies. A symbol must have one size throughout."""
        flat = iter(outputs[SHAPES.name].tolist())
        real = [tuple(itertools.takewhile(_END.__ne__, flat)) for _ in self.claims]
        sizes: dict[str, int] = {}
        for (_, declared), shape in zip(self.claims, real, strict=True):
            for term, size in zip(declared, shape, strict=False):
                if isinstance(term, str) and term.isidentifier():
                    sizes.setdefault(term, size)
        for (name, declared), shape in zip(self.claims, real, strict=True):
            if len(declared) != len(shape) or not all(
                _holds(term, size, sizes) for term, size in zip(declared, shape, strict=True)
            ):
                return f"'{name}' is declared {show(declared)}, but is {show(shape)}"
        return None


def write_probed(model: Path) -> Probed:
    """Write the copy beside the model, from whose file it takes its weights."""
    proto = open_copy(model)
    main, *nested = protos.graphs_in(proto)
    for number, graph in enumerate(nested):
        _assert_shapes(graph, f"shapebench/declared_shapes_{number}")
    claims = _claims(main)
    _measure(main, claims, SHAPES.name)
    main.output.append(helper.make_tensor_value_info(SHAPES.name, onnx.TensorProto.INT64, [None]))
    return Probed(write_copy(proto, model, "probed"), claims)


def _holds(term: int | str, size: int, sizes: Mapping[str, int]) -> bool:
    try:
        return size == (term if isinstance(term, int) else evaluate(term, sizes))
    except KeyError:  # Of a symbol that is no axis's size, a run says nothing.
        return True


def _claims(graph: onnx.GraphProto) -> list[Claim]:
    constants = {tensor.name for tensor in graph.initializer}
    claims = []
    for value in (*graph.input, *graph.value_info, *graph.output):
        kind = value.type.tensor_type
        if kind.HasField("shape") and value.name not in constants:
            claims.append((value.name, tuple(d.dim_param or d.dim_value for d in kind.shape.dim)))
    return claims


def _constant(graph: onnx.GraphProto, name: str, numbers: Sequence[int]) -> str:
    graph.initializer.append(numpy_helper.from_array(np.array(numbers, np.int64), name))
    return name


def _measure(graph: onnx.GraphProto, claims: Sequence[Claim], result: str) -> None:
    end, parts = _constant(graph, f"{result}/end", [_END]), []
    for number, (name, _) in enumerate(claims):
        graph.node.add(op_type="Shape", input=[name], output=[f"{result}/{number}"])
        parts += [f"{result}/{number}", end]
    graph.node.append(helper.make_node("Concat", [*parts, end], [result], axis=0))


def _assert_shapes(graph: onnx.GraphProto, name: str) -> None:
    """A subgraph can report nothing, so it fails instead: each error indexes a table of one."""
    claims = _claims(graph)
    terms = [term for _, declared in claims for term in (*declared, _END)] + [_END]
    numbers = [term if isinstance(term, int) else 0 for term in terms]
    counted = [isinstance(term, int) for term in terms]
    _measure(graph, claims, f"{name}/real")
    for op_type, *inputs in [
        ("Sub", f"{name}/real", _constant(graph, f"{name}/declared", numbers)),
        ("Mul", f"{name}/Sub", _constant(graph, f"{name}/counted", counted)),
        ("Abs", f"{name}/Mul"),
        ("Gather", _constant(graph, f"{name}/table", [0]), f"{name}/Abs"),
    ]:
        result = f"{name}/{op_type}"
        graph.node.add(op_type=op_type, name=result, input=inputs, output=[result])
