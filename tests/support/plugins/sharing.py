"""The ONNX Runtime adapter, with sessions that are right one at a time and share a buffer."""

import numpy as np

from shapebench.backend import Session
from shapebench_onnxruntime import OnnxRuntime

SHARED = {}


class Buffered(Session):
    def __init__(self, session, shares):
        self.notes, self.session, self.shares, self.own = session.notes, session, shares, {}

    def run(self, feeds):
        feeds = {name: self.through("inputs", name, array) for name, array in feeds.items()}
        return [self.through("outputs", n, a) for n, a in enumerate(self.session.run(feeds))]

    def through(self, kind, name, array):
        buffers = SHARED if kind == self.shares else self.own
        buffer = buffers.setdefault((kind, name, array.shape), np.empty_like(array))
        buffer[...] = array
        return buffer


class OwnBuffers(OnnxRuntime):
    api_version = 1
    shares = None

    def load(self, artifact, resources):
        return Buffered(super().load(artifact, resources), self.shares)


class SharedInputs(OwnBuffers):
    api_version = 1
    shares = "inputs"


class SharedOutputs(OwnBuffers):
    api_version = 1
    shares = "outputs"
