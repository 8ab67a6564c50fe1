"""The ONNX Runtime adapter, slowed by the share that a model's metadata names. For benchmarks."""

import re
import time

from shapebench.backend import Session
from shapebench_onnxruntime import OnnxRuntime

KEY = "planted_slowdown"


class Waiting(Session):
    def __init__(self, session, share):
        self.notes, self.session, self.share = session.notes, session, share

    def run(self, feeds):
        start = time.perf_counter()
        outputs = self.session.run(feeds)
        end = start + (time.perf_counter() - start) * (1 + self.share)
        while time.perf_counter() < end:
            pass
        return outputs


class Slowed(OnnxRuntime):
    api_version = 1

    def load(self, artifact, resources):
        found = re.search(rf"{KEY}=([\d.]+);".encode(), (artifact / "model.onnx").read_bytes())
        return Waiting(super().load(artifact, resources), float(found[1]) if found else 0)
