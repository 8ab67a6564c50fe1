"""An fp32 graph with some layers in their int8 form.

The quantizer's own way to leave layers out rounds a tensor for all its readers. That puts a
transformer's residual stream in int8, which loses several times what the layers themselves do.
"""

import itertools
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import onnx_ir as ir

from shapebench.graph.int8.layers import activation_of, layers_of
from shapebench.graph.int8.parameters import Grid, Int8Layer
from shapebench.graph.int8.smoothing import initializer
from shapebench.graph.nodes import Array, op, required
from shapebench.graph.passes.remove_dead_code import drop_unused_weights

SWITCHES = "shapebench/int8"


def mix(model: ir.Model, chosen: Mapping[str, Int8Layer]) -> None:
    """The result is plain QDQ."""
    writer = _Writer(model)
    for name, layer in layers_of(model).items():
        if form := chosen.get(name):
            inputs = writer.operands(layer, form)
            layer.prepend(writer.written())
            layer.resize_inputs(len(inputs))
            for place, value in enumerate(inputs):
                layer.replace_input_with(place, value)
            if form.output:
                exact = (last := activation_of(layer) or layer).outputs[0]
                readers = exact.uses()
                _stand_in(writer.rounded(exact, form.output), exact, readers, model.graph)
                last.append(writer.written())
    drop_unused_weights(model)


def with_switches(model: ir.Model, forms: Mapping[str, Int8Layer]) -> None:
    """A new input has a truth value for each of `forms`, so that one session can be any mix."""
    kind, layers = ir.TensorType(ir.DataType.BOOL), layers_of(model)
    model.graph.inputs.append(
        switches := ir.Value(name=SWITCHES, type=kind, shape=ir.Shape([len(forms)]))
    )
    writer = _Writer(model)

    def branch(result: ir.Value) -> ir.Graph:
        result.dtype = ir.DataType.FLOAT
        return ir.Graph([], [result], nodes=writer.written(), name=result.name)

    for place, (name, form) in enumerate(forms.items()):
        layer = layers[name]
        writer.forget()  # A branch cannot read another's values.
        coarse = writer.add(layer.op_type, *writer.operands(layer, form), **layer.attributes)
        then = branch(writer.rounded(coarse, form.output) if form.output else coarse)
        otherwise = branch(writer.add(layer.op_type, *layer.inputs, **layer.attributes))
        is_on = writer.add("Gather", switches, writer.constant(np.array(place, np.int64)))
        either = writer.add("If", is_on, then_branch=then, else_branch=otherwise)
        layer.append(writer.written())
        _stand_in(either, layer.outputs[0], layer.outputs[0].uses(), model.graph)
        model.graph.remove(layer, safe=True)


def _stand_in(
    new: ir.Value, old: ir.Value, readers: Collection[tuple[ir.Node, int]], graph: ir.Graph
) -> None:
    new.type, new.shape, (new.name, old.name) = old.type, old.shape, (old.name, new.name)
    for node, place in readers:
        node.replace_input_with(place, new)
    for place in [place for place, value in enumerate(graph.outputs) if value is old]:
        graph.outputs[place] = new


class _Writer:
    def __init__(self, model: ir.Model) -> None:
        self._model, self._names = model, (f"int8/{number}" for number in itertools.count())
        self._nodes: list[ir.Node] = []
        self._known: dict[object, ir.Value] = {}

    def written(self) -> list[ir.Node]:
        nodes, self._nodes = self._nodes, []
        return nodes

    def forget(self) -> None:
        self._known.clear()

    def add(self, op_type: str, *inputs: ir.Value | None, **attributes: Any) -> ir.Value:
        self._nodes.append(node := ir.node(op_type, inputs, attributes, name=next(self._names)))
        node.outputs[0].name = next(self._names)
        return node.outputs[0]

    def constant(self, values: Array) -> ir.Value:
        return initializer(self._model, next(self._names), values)

    def rounded(self, value: ir.Value, grid: Grid) -> ir.Value:
        if (value, grid) not in self._known:
            steps = (
                self.constant(np.array(grid[0], np.float32)),
                self.constant(np.array(grid[1], np.uint8)),
            )
            made = self.add("DequantizeLinear", self.add("QuantizeLinear", value, *steps), *steps)
            self._known[value, grid] = self._known[made, grid] = made
        return self._known[value, grid]

    def operands(self, layer: ir.Node, form: Int8Layer) -> list[ir.Value]:
        data, scales = required(layer), form.weight_scales
        if form.factors is not None:
            if data not in self._known:
                self._known[data] = self.add("Mul", data, self.constant(form.factors))
            data = self._known[data]
        weights = self._per_channel(form.weights, scales, 0 if op(layer) == "Conv" else 1)
        inputs = [self.rounded(data, form.input), weights]
        if form.bias is not None:
            inputs.append(self._per_channel(form.bias, scales * np.float32(form.input[0]), 0))
        return inputs

    def _per_channel(self, whole: Array, scales: Array, axis: int) -> ir.Value:
        parts = whole, scales, np.zeros(len(scales), whole.dtype)
        return self.add("DequantizeLinear", *map(self.constant, parts), axis=axis)
