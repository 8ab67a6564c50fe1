"""Times by layer, from TensorRT's profiler. They are the device's times, without transfers."""

import json
import re
import statistics
from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing
from typing import Any

import tensorrt as trt
from numpy.typing import NDArray

from shapebench.backend import Kernel
from shapebench_tensorrt.engine import LOG
from shapebench_tensorrt.record import Record
from shapebench_tensorrt.runner import Runner

_WARM_UP_CALLS = 3
_ONNX_NODE = re.compile(r"\[ONNX Layer: (.*?)\](?=[\x1e\x1f\[]|$)")


class Stopwatch(trt.IProfiler):  # type: ignore[misc]
    def __init__(self) -> None:
        trt.IProfiler.__init__(self)
        self.times: dict[str, float] = defaultdict(float)

    def report_layer_time(self, layer_name: str, ms: float) -> None:
        self.times[layer_name] += ms


def kernels(
    engine: Any, record: Record, gpu: int, feeds: Mapping[str, NDArray[Any]], calls: int
) -> list[Kernel]:
    stopwatch, readings = Stopwatch(), []
    # A profiler makes each call wait for the device, which no CUDA graph can hold.
    with closing(Runner(engine, record.inputs, record.outputs, gpu, graphs=False)) as runner:
        runner.report_to(stopwatch)
        for _ in range(_WARM_UP_CALLS + calls):
            stopwatch.times = defaultdict(float)
            runner.run(feeds)
            readings.append(stopwatch.times)
    layers, found = _layers(engine), []
    for name in stopwatch.times:
        layer = layers.get(name, {})
        ms = statistics.median(times[name] for times in readings[_WARM_UP_CALLS:])
        nodes = tuple(dict.fromkeys(_ONNX_NODE.findall(layer.get("Metadata", ""))))
        op = layer.get("LayerType", "unknown")
        found.append(Kernel(name, op, ms, nodes, op in ("Reformat", "Shuffle")))
    return found


def _layers(engine: Any) -> dict[str, dict[str, Any]]:
    inspector = LOG.require(engine.create_engine_inspector(), "inspect the engine")
    text = inspector.get_engine_information(trt.LayerInformationFormat.JSON)
    layers = json.loads(LOG.require(text, "describe the engine"), strict=False)["Layers"]
    # An engine built without details lists only names.
    return {layer["Name"]: layer for layer in layers if isinstance(layer, dict)}
