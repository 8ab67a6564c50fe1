"""ONNX's own node tests, as cases for a backend."""

import copy
import itertools
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from shapebench.arrays import Array
from shapebench.backend import Unsupported
from shapebench.errors import Error
from shapebench.graph.interface import output_specs
from shapebench.testing.graphs import floats
from shapebench.testing.harness import EXACT, LOSSY, assert_same, parse, suited

# From which operand on each operator takes sizes or axes. A fixed graph has those as constants.
_REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")
_FIRST_CONSTANT = {
    **dict.fromkeys(("AffineGrid", "CenterCropPad", "Col2Im", "CumProd", "CumSum", "Dropout"), 1),
    **dict.fromkeys(("Expand", "OneHot", "Pad", "Reshape", "Resize", "Slice", "Split"), 1),
    **dict.fromkeys(("Squeeze", "Tile", "TopK", "Unsqueeze", "Upsample"), 1),
    **{f"Reduce{kind}": 1 for kind in _REDUCTIONS},
    **dict.fromkeys(("ConstantOfShape", "Range"), 0),
}

# It counts what `ceil_mode` adds as padding, unlike ONNX's other cases and ONNX Runtime.
_DISPUTED = {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}


@dataclass(frozen=True)
class NodeCase:
    name: str
    model: onnx.ModelProto
    inputs: Mapping[str, Array]
    constants: Mapping[str, Array]
    outputs: Mapping[str, Array]

    def suited(self, opsets: range) -> ir.Model:
        """The model as a backend gets it. `Unsupported` if the core would not pass it on."""
        try:
            model = suited(self.model, self.constants, opsets)
        except Error as error:
            raise Unsupported(error.cause) from error
        # Where ONNX Runtime, the reference, departs from the specification, the core follows it.
        if any(port.shape != self.outputs[port.name].shape for port in output_specs(model)):
            raise Unsupported("the core gives an output another shape")
        return model

    def check(self, outputs: Mapping[str, Array]) -> None:
        halves = any("float16" in each.dtype.name for each in self.outputs.values())
        rule = replace(LOSSY, limit=0.02) if halves else replace(EXACT, limit=1e-3)
        assert_same(outputs, self.outputs, rule, f"in {self.name}")


def node_cases(operator: str) -> list[NodeCase]:
    """The cases that have only this operator, and only tensors."""
    return _all_cases()[operator]


@cache
def _all_cases() -> dict[str, list[NodeCase]]:
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):  # The cases overflow and divide by zero.
        collected = collect_testcases()
    cases = defaultdict(list)
    for case in collected:
        assert case.model and case.data_sets
        graph, (given, wanted) = case.model.graph, case.data_sets[0]
        plain = all(port.type.HasField("tensor_type") for port in (*graph.input, *graph.output))
        if not plain or len(graph.node) != 1 or "_expanded" in case.name or case.name in _DISPUTED:
            continue
        (node,), inputs = graph.node, _named(graph.input, given)
        fixed = node.input[_FIRST_CONSTANT.get(node.op_type, len(node.input)) :]
        constants = {name: inputs.pop(name) for name in fixed if name}
        outputs = _named(graph.output, wanted)
        cases[node.op_type].append(NodeCase(case.name, case.model, inputs, constants, outputs))
    cases["LayerNormalization"] += [*map(_first_output_only, cases["LayerNormalization"])]
    cases["Cast"] += _everyday_casts()
    cases["Conv"] += _everyday_convolutions()
    return cases


def _first_output_only(case: NodeCase) -> NodeCase:
    """ONNX's cases all ask for the outputs that serve only training."""
    model = copy.deepcopy(case.model)
    del model.graph.output[1:], model.graph.node[0].output[1:]
    name = model.graph.output[0].name
    return replace(case, name=f"{case.name}_y", model=model, outputs={name: case.outputs[name]})


def _everyday_casts() -> Iterator[NodeCase]:
    """ONNX's cases cover only floating-point and narrow types."""
    values = np.array([-2.75, 0, 0.5, 3])
    types = {"float": "float32", "int64": "int64", "bool": "bool"}
    for source, target in itertools.permutations(types, 2):
        to = onnx.TensorProto.DataType.Value(target.upper())
        model = parse(f"g ({source}[4] x) => ({target}[4] y) {{ y = Cast<to = {to}>(x) }}")
        x = values.astype(types[source])
        outputs = {"y": x.astype(types[target])}
        yield NodeCase(f"cast_{source}_to_{target}", model, {"x": x}, {}, outputs)


def _everyday_convolutions() -> Iterator[NodeCase]:
    """ONNX's cases have two spatial axes, one channel and no bias. Its evaluator answers these."""
    from onnx.reference import ReferenceEvaluator

    kinds = {
        "depthwise": ((4, 1, 3, 2), "group=4, strides=[2, 1], dilations=[1, 2], pads=[1, 0, 2, 1]"),
        "grouped": ((6, 2, 3, 3), "group=2, pads=[1, 1, 1, 1]"),
        "one_axis": ((2, 4, 3), "strides=[2], dilations=[2]"),
    }
    for name, (kernel, attributes) in kinds.items():
        x = floats(2, 4, *[7] * (len(kernel) - 2))
        ports = f"(float{list(x.shape)} x) => (float[{', '.join('?' * x.ndim)}] y)"
        model = parse(f"g {ports} {{ y = Conv<{attributes}>(x, w, b) }}")
        for weight, array in {"w": floats(*kernel), "b": floats(kernel[0])}.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, weight))
        outputs = _named(model.graph.output, ReferenceEvaluator(model).run(None, {"x": x}))
        yield NodeCase(f"conv_{name}", model, {"x": x}, {}, outputs)


def _named(ports: Any, values: Any) -> dict[str, Array]:
    return {
        port.name: onnx.numpy_helper.to_array(value)
        if isinstance(value, onnx.TensorProto)
        else np.asarray(value, order="C")
        for port, value in zip(ports, values, strict=True)
    }
