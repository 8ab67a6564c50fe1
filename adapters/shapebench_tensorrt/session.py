"""A runner, as the core expects it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import tensorrt as trt
from numpy.typing import NDArray

from shapebench.backend import Notes, Session
from shapebench_tensorrt.options import Options
from shapebench_tensorrt.record import Record
from shapebench_tensorrt.runner import Runner


class EngineSession(Session):
    def __init__(self, engine: Any, record: Record, options: Options) -> None:
        self._engine, self._record, self._options = engine, record, options
        self._runner = Runner(
            engine, record.inputs, record.outputs, options.gpu, options.cuda_graph
        )
        self._graphs, self._holds_weights = options.cuda_graph, True
        facts = {"gpu": record.gpu, "cuda_graph": "on" if self._graphs else "off"}
        self.notes = Notes(precision=record.precision, facts=facts)

    def run(self, feeds: Mapping[str, NDArray[Any]]) -> Sequence[NDArray[Any]]:
        outputs = self._runner.run(feeds)
        if self._graphs != self._runner.graphs:
            self._graphs = False
            remark = "A CUDA graph cannot hold this engine, so its kernels start one by one."
            facts = {**self.notes.facts, "cuda_graph": "off"}
            self.notes = replace(self.notes, facts=facts, remarks=(remark,))
        return outputs

    def close(self) -> None:
        try:
            self._runner.close()
        finally:
            self._engine = None

    def sibling(self) -> Session:
        other = EngineSession(self._engine, self._record, self._options)
        other._holds_weights = False  # Or a sum over sessions would count them twice.
        return other

    def device_ms(self) -> float | None:
        return self._runner.compute_ms()

    def device_mb(self) -> float:
        weights = self._record.plan_bytes  # Mostly weights, and all that early 10.x can tell.
        if hasattr(trt, "EngineStat"):
            weights = self._engine.get_engine_stat(trt.EngineStat.TOTAL_WEIGHTS_SIZE)
        return (weights * self._holds_weights + self._runner.device_bytes()) / 2**20
