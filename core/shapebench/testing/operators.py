"""ONNX's own node tests, for a backend that lowers operators itself."""

import copy
import fnmatch
import itertools
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from shapebench.arrays import Array
from shapebench.backend import Unsupported
from shapebench.errors import Error
from shapebench.graph.interface import output_specs
from shapebench.testing.graphs import floats
from shapebench.testing.harness import EXACT, LOSSY, Harness, Suite, assert_same, parse, suited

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


def _opened(graph: ir.Model, case: NodeCase) -> dict[str, Any] | None:
    """Open the sizes of the first input, and of those that have its shape. Returns their ranges."""
    first = next((case.inputs[value.name or ""].shape for value in graph.graph.inputs), ())
    if max(first, default=0) < 2:
        return None
    for node in graph.graph.all_nodes():
        for value in node.outputs:
            value.shape = value.shape and ir.Shape([None] * len(value.shape))
    alike = [value for value in graph.graph.inputs if case.inputs[value.name or ""].shape == first]
    for value in alike:
        value.shape = ir.Shape([f"n{axis}" if n > 1 else n for axis, n in enumerate(first)])
    return {value.name or "": (first, tuple(n + (n > 1) for n in first)) for value in alike}


class Operators(Suite):
    """Each case of each operator is right or declined, and not all of them are declined."""

    operators: ClassVar[Collection[str]]
    declined_cases: ClassVar[Collection[str] | Mapping[str, Collection[str]] | None] = None
    """Exactly the cases that it declines, by names in which `*` is any text. None: any may be.

    As a mapping, the names are under their reasons, which must be part of the refusal. An
    operator's own name stands for all of its cases."""
    dynamic: ClassVar[bool] = False
    """Try each case that is taken with open sizes too, under its name after `dynamic_`."""

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "operator" in metafunc.fixturenames:
            metafunc.parametrize("operator", sorted(self.operators))

    def test_onnx_node_cases(self, harness: Harness, operator: str) -> None:
        cases = node_cases(operator)
        refusals = dict(each for case in cases for each in self._try(harness, case))
        print(*(f"{name}: {said or 'right'}" for name, said in refusals.items()), sep="\n")
        is_whole = all(refusals[case.name] for case in cases)
        assert not is_whole or operator in self._reasons(), f"no case of {operator} was taken"
        if self.declined_cases is None:
            return
        unlisted, taken = [], []
        for name, said in refusals.items():
            reasons = [
                reason
                for pattern, own in self._reasons().items()
                if pattern == operator or fnmatch.fnmatchcase(name, pattern)
                for reason in own
            ]
            if said and not any(reason in said for reason in reasons):
                unlisted.append(f"{name}: {said}")
            elif reasons and not said:
                taken.append(name)
        assert not unlisted, f"declined, but not listed: {'; '.join(unlisted)}"
        assert not taken, f"listed as declined, but taken: {', '.join(sorted(taken))}"

    def test_each_listed_decline_names_a_case(self) -> None:
        if self.declined_cases is None:
            pytest.skip("it lists no declines")
        names = [case.name for operator in self.operators for case in node_cases(operator)]
        names += [*(f"dynamic_{name}" for name in names if self.dynamic), *self.operators]
        unknown = [each for each in self._reasons() if not fnmatch.filter(names, each)]
        assert not unknown, f"its operators have no such cases: {', '.join(unknown)}"

    def _reasons(self) -> dict[str, list[str]]:
        """By pattern."""
        listed, found = self.declined_cases or (), defaultdict(list)
        for reason, patterns in (listed if isinstance(listed, Mapping) else {"": listed}).items():
            for pattern in patterns:
                found[pattern].append(reason)
        return found

    def _try(self, harness: Harness, case: NodeCase) -> Iterator[tuple[str, str | None]]:
        """The name of each form of the case, and why it was declined."""

        def check(graph: ir.Model, **job: Any) -> None:
            artifact = harness.build_suited(graph, **job)
            if self.runs:
                case.check(*harness.run(artifact, [case.inputs]))

        name = case.name
        try:
            check(graph := case.suited(harness.runtime.opsets))
            yield name, None
            if self.dynamic and (ranges := _opened(graph, case)):
                name = f"dynamic_{name}"
                check(graph, ranges=ranges)
                yield name, None
        except Unsupported as reason:
            yield name, str(reason) or "declined"
        except Exception as error:
            error.add_note(f"The case is {name}.")
            raise
