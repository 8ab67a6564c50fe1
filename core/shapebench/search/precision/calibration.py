"""Quantizing every layer once, after which any mix of them is quick to write."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from shapebench.arrays import Arrays
from shapebench.check.runner import ModelRunner
from shapebench.check.tapped import saved
from shapebench.experiment.context import RunContext
from shapebench.experiment.precision import MOST_CALIBRATION, needs_seven_bits, run_tool
from shapebench.graph.int8.layers import InputStatistics, activation_of, layers_of, name_nodes
from shapebench.graph.int8.mixing import mix
from shapebench.graph.int8.parameters import Int8Layer, read_layers
from shapebench.graph.int8.smoothing import smooth
from shapebench.graph.load import load
from shapebench.graph.nodes import required
from shapebench.graph.passes.remove_dead_code import drop_unused_weights
from shapebench.graph.plain_products import write_products_plainly

STATISTICS_S, FEWEST_FOR_STATISTICS = 3.0, 4


@dataclass(frozen=True)
class Calibrated:
    graph: Path
    """In fp32, with the layers' names."""
    layers: Mapping[str, Int8Layer]
    work: Mapping[str, float]
    """Each layer's share of the multiplications of all."""

    def mixed(self, names: Collection[str]) -> ir.Model:
        mix(model := load(self.graph), {name: self.layers[name] for name in names})
        return model


def calibrate(
    source: Path, sets: Sequence[Arrays], runner: ModelRunner, context: RunContext
) -> Calibrated:
    """`source` is a canonical graph. Raises `WorkerError`."""
    write_products_plainly(model := load(source))
    name_nodes(model)
    graph, sets = saved(model, runner).path, sets[:MOST_CALIBRATION]
    if not (layers := layers_of(load(graph))):
        return Calibrated(graph, {}, {})
    statistics = _statistics(load(graph), sets, runner)
    factors = smooth(smoothed := load(graph), statistics, 64 if needs_seven_bits(context) else 127)
    drop_unused_weights(smoothed)
    activations = [each.name or "" for each in map(activation_of, layers.values()) if each]
    quantized = run_tool(
        context, saved(smoothed, runner).path, "int8", sets, [*layers, *activations]
    )
    forms = read_layers(layers, load(quantized), statistics, factors)
    total = sum(statistics[name].products for name in forms) or 1
    return Calibrated(graph, forms, {name: statistics[name].products / total for name in forms})


def _statistics(
    model: ir.Model, sets: Sequence[Arrays], runner: ModelRunner
) -> dict[str, InputStatistics]:
    layers, parts = layers_of(model), list[list[InputStatistics]]()
    taps = {value: ir.node("Identity", [value]) for value in map(required, layers.values())}
    model.graph.outputs.clear()
    for number, tap in enumerate(taps.values()):
        tap.outputs[0].name, tap.outputs[0].dtype = f"shapebench/{number}", ir.DataType.FLOAT
        model.graph.append(tap)
        model.graph.outputs.append(tap.outputs[0])
    names = [taps[required(layer)].outputs[0].name or "" for layer in layers.values()]
    file, deadline = saved(model, runner), time.monotonic() + STATISTICS_S
    for feeds in sets:  # One at a time, as all of a model's tensors are large together.
        (seen,) = runner.run(file, [feeds])
        parts.append([*map(InputStatistics.of, layers.values(), (seen[name] for name in names))])
        if len(parts) >= FEWEST_FOR_STATISTICS and time.monotonic() > deadline:
            break
    return dict(zip(layers, map(InputStatistics.together, zip(*parts, strict=True)), strict=True))
