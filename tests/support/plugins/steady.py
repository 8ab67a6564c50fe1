"""ONNX Runtime, with calls that take a known time."""

import random
import time
from dataclasses import dataclass

from shapebench.backend import Backend, Feature, Notes, Probe, Session


@dataclass(frozen=True)
class Options:
    call_ms: float = 5.0
    item_ms: float = 0.0
    """For each item of the first input's leading axis."""
    int8_share: float = 1.0
    """What is left of the time of a product whose weights are quantized."""
    exponential: bool = False
    stall_s: float = 0.0
    """Once, in its 150th call."""
    takes_batches: bool = True
    mixes_up: bool = False
    """It answers a batch in reverse."""


class Steadied(Session):
    def __init__(self, model, options, share):
        import onnxruntime

        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(model, settings)
        self.options, self.share, self.calls = options, share, 0

    def run(self, feeds):
        start, options, items = time.perf_counter(), self.options, len(next(iter(feeds.values())))
        if items > 1 and not options.takes_batches:
            raise RuntimeError("one at a time")
        outputs = self.session.run(None, dict(feeds))
        seconds = (options.call_ms + options.item_ms * items) * self.share / 1e3
        self.calls += 1
        seconds *= random.expovariate(1) if options.exponential else 1
        end = start + seconds + options.stall_s * (self.calls == 150)
        # A sleep ends late, so the last of it is a spin.
        time.sleep(max(0, end - time.perf_counter() - 2e-4))
        while time.perf_counter() < end:
            pass
        return [each[::-1] for each in outputs] if options.mixes_up else outputs


class Steady(Backend[Options]):
    api_version = 1
    features = frozenset(Feature)

    def probe(self):
        return Probe("1.0")

    def build(self, job, out):
        import onnx

        onnx.save(model := onnx.load(job.model), out / "model.onnx")
        rounded = {n.output[0] for n in model.graph.node if n.op_type == "DequantizeLinear"}
        layers = [
            n.input[1] in rounded for n in model.graph.node if n.op_type in ("MatMul", "Conv")
        ]
        saved = (1 - self.options.int8_share) * sum(layers) / max(1, len(layers))
        (out / "share").write_text(str(1 - saved))
        return Notes()

    def load(self, artifact, resources):
        share = float((artifact / "share").read_text())
        return Steadied(artifact / "model.onnx", self.options, share)
