"""Judging fixed graphs from outside: whether one is right, and which of two is faster."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnxruntime
import openvino

from shapebench.backend import TensorSpec
from shapebench.check.equivalence import compare, rule_for
from shapebench.graph import properties
from shapebench.graph.load import load
from shapebench.graph.nodes import is_random

Feeds = dict[str, np.ndarray]
Call = Callable[[Feeds], object]
LOADS, SECONDS_A_LOAD, FEWEST_PAIRS = 2, 1.0, 8


def session(path: Path, optimize: bool = True) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.disable_prepacking", "1")
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def on_onnxruntime(path: Path) -> Call:
    opened = session(path)
    return lambda feeds: opened.run(None, feeds)


def on_openvino(path: Path) -> Call:
    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    return openvino.Core().compile_model(path, "CPU", settings).create_infer_request().infer


RUNTIMES = {"ONNX Runtime": on_onnxruntime, "OpenVINO": on_openvino}


class OutputChecker:
    def __init__(
        self, original: Path, inputs: Sequence[TensorSpec], values: Mapping[str, Sequence[float]]
    ) -> None:
        self._feeds = {spec.name: _made_up(spec, values) for spec in inputs}
        self._rule = rule_for(properties.precision(load(original)))
        self._draws, self._wanted = _draws(original), self._outputs(original)

    def is_right(self, path: Path) -> bool:
        """The inputs silence all noise, so a draw that was folded away shows only in the graph."""
        try:
            error = compare(self._outputs(path), self._wanted, self._rule).error
        except Exception:  # ONNX Runtime's errors share no base class.
            return False
        return error <= self._rule.limit and _draws(path) == self._draws

    def race(self, runtime: Callable[[Path], Call], ours: Path, theirs: Path) -> float:
        """Our time over theirs: the median of pairs of calls, with either going first."""
        medians = []
        for turn in range(LOADS):
            calls = {path: runtime(path) for path in (ours, theirs)[:: (-1) ** turn]}
            ratios, end = [], time.perf_counter() + SECONDS_A_LOAD
            while len(ratios) <= FEWEST_PAIRS or time.perf_counter() < end:
                order = (ours, theirs)[:: (-1) ** len(ratios)]
                seconds = {path: self._time(calls[path]) for path in order}
                ratios.append(seconds[ours] / seconds[theirs])
            # The first pair warms up, and a graph that ran last finds its weights in the cache.
            medians += [statistics.median(ratios[first::2]) for first in (1, 2)]
            calls.clear()
        return statistics.geometric_mean(medians)

    def _time(self, call: Call) -> float:
        start = time.process_time()
        call(self._feeds)
        return time.process_time() - start

    def _outputs(self, path: Path) -> Feeds:
        opened = session(path, optimize=False)
        names = [output.name for output in opened.get_outputs()]
        return dict(zip(names, opened.run(names, self._feeds), strict=True))


def _made_up(spec: TensorSpec, values: Mapping[str, Sequence[float]]) -> np.ndarray:
    random = np.random.default_rng(0)
    if spec.name in values:
        array = np.reshape(values[spec.name], spec.shape)
    elif "mask" in spec.name or "type" in spec.name:
        array = np.ones(spec.shape)
    elif "int" in spec.dtype:
        array = random.integers(0, 100, spec.shape)
    else:
        array = random.standard_normal(spec.shape)
    return array.astype(spec.dtype)


def _draws(path: Path) -> int:
    return sum(map(is_random, load(path).graph.all_nodes()))
