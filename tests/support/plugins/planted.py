"""ONNX Runtime with a fault at one node of whatever graph it is given."""

import os
import signal
from dataclasses import dataclass

import numpy as np

from shapebench.backend import Backend, Feature, Notes, Probe, Session


@dataclass(frozen=True)
class Options:
    at: str = ""
    """The name of the tensor that comes out wrong."""
    by: float = 1.05
    fused_with: str = ""
    """The fault needs this tensor to be computed too, and to be no output."""
    fault: str = "scale"


class Plain(Session):
    def __init__(self, model):
        import onnxruntime

        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self.session = onnxruntime.InferenceSession(model, settings)

    def run(self, feeds):
        return self.session.run(None, dict(feeds))


class Planted(Backend[Options]):
    api_version = 1
    features = frozenset(Feature)

    def probe(self):
        return Probe("1.0")

    def build(self, job, out):
        import onnx

        model, options = onnx.load(job.model), self.options
        makers = {name: place for place, n in enumerate(model.graph.node) for name in n.output}
        hidden = set(makers) - {output.name for output in model.graph.output}
        if options.at in makers and options.fused_with in {"", *hidden}:
            if options.fault == "crash":
                os.kill(os.getpid(), signal.SIGSEGV)
            node = model.graph.node[place := makers[options.at]]
            node.output[list(node.output).index(options.at)] = "unspoiled"
            model.graph.initializer.append(
                onnx.numpy_helper.from_array(np.float32(options.by), "by")
            )
            spoil = onnx.helper.make_node("Mul", ["unspoiled", "by"], [options.at])
            model.graph.node.insert(place + 1, spoil)
        onnx.save(model, out / "model.onnx")
        return Notes()

    def load(self, artifact, resources):
        return Plain(artifact / "model.onnx")
