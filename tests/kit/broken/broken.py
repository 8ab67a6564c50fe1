"""ONNX Runtime's adapter, which passes the kit, with one promise broken."""

import dataclasses
import hashlib
import threading

import numpy as np
import onnx

from shapebench.backend import Backend, Session, Unsupported
from shapebench_onnxruntime import OnnxRuntime, Options


@dataclasses.dataclass(frozen=True)
class Fault(Options):
    fault: str = ""


class Broken(OnnxRuntime, Backend[Fault]):
    api_version = 1

    def probe(self):
        probe = super().probe()
        return dataclasses.replace(probe, version="") if self.options.fault == "version" else probe

    def build(self, job, out):
        fault = self.options.fault
        operators = {node.op_type for node in onnx.load(job.model).graph.node}
        if fault == "boast" and "Loop" in operators:
            raise Unsupported("no loops after all")
        if fault == "vague" and "Frobnicate" in operators:
            raise Unsupported("no")
        if fault == "picky" and any(x.dtype == "int8" or x.shape == (2,) for x in job.inputs):
            raise Unsupported("picky")
        if fault == "source":
            return OnnxRuntime(Options(aot=False)).build(job, out)
        return super().build(job, out)

    def load(self, artifact, resources):
        if self.options.fault == "scribble":
            (artifact / "log.txt").write_text("loaded")
        return BrokenSession(super().load(artifact, resources), self.options.fault)

    def candidates(self):
        lossy = [{"provider_options": ("use_tf32:1",)}]
        return lossy if self.options.fault == "lossy" else super().candidates()

    def profile(self, artifact, resources, feeds, calls):
        kernels = super().profile(artifact, resources, feeds, calls)
        if self.options.fault != "names":
            return kernels
        return [dataclasses.replace(kernel, nodes=("its own name",)) for kernel in kernels]

    def example(self, artifact, resources):
        extra = "import shapebench\n" if self.options.fault == "example" else ""
        return extra + super().example(artifact, resources)


class BrokenSession(Session):
    def __init__(self, inner, fault):
        self.inner, self.fault, self.notes, self.first = inner, fault, inner.notes, None
        for _ in range(2 * (fault == "threads")):
            threading.Thread(target=_keep_busy, daemon=True).start()

    def run(self, feeds):
        self.first = self.first or dict(feeds)
        outputs = self.inner.run({name: self.fed(name, array) for name, array in feeds.items()})
        match self.fault:
            case "overwrite":
                for array in feeds.values():
                    array.flags.writeable = True
                    array[...] = 0
            case "order":
                return outputs[::-1]
            case "rank":
                return [np.atleast_1d(array) for array in outputs]
        return outputs

    def fed(self, name, array):
        match self.fault, array.dtype.name:
            case ("stale", _) | ("branch", "bool"):
                return self.first[name]
            case "batch", _:
                return np.resize(array, self.first[name].shape)
            case ("narrow", "int64"):
                return array.astype(np.int32).astype(np.int64)
            case ("half", "float32"):
                return array.astype(np.float16).astype(np.float32)
            case ("clamp", "int64"):
                return np.maximum(array, 0)
            case "pointer", _:  # It takes an array that it has seen for one that has not changed.
                return self.__dict__.setdefault("seen", {}).setdefault(id(array), array.copy())
        return array


def _keep_busy():
    data = bytes(2**24)
    while True:
        hashlib.sha256(data)  # It lets go of the interpreter's lock.
