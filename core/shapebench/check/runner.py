"""Running ONNX files as they are, and single nodes, in workers that serve many in turn."""

import contextlib
import functools
import shutil
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from shapebench.arrays import Array, Arrays, Packed
from shapebench.backend import BuildJob, Resources
from shapebench.backends import reference
from shapebench.backends.registry import BackendSpec
from shapebench.deploy.generation.layout import Layout
from shapebench.errors import Error
from shapebench.findings.graph import NodeCrashed
from shapebench.inputs.model import ModelFile
from shapebench.workers.client import Worker, WorkerError
from shapebench.workers.messages import Build, ImportRuntime, Load, Unload
from shapebench.workers.pool import WorkerPool
from shapebench.workers.reference_tools import RunNode


@dataclass(frozen=True, eq=False)
class GeneratorFiles:
    """A file for each part of the layout."""

    layout: Layout
    files: Sequence[ModelFile]


Runnable = ModelFile | GeneratorFiles


class ModelRunner:
    """The last file stays loaded, so that running it again goes on in the same session."""

    def __init__(
        self, pool: WorkerPool, backend: BackendSpec | None = None, threads: int = 1
    ) -> None:
        """The backend is by default ONNX Runtime, unoptimized."""
        self.pool, self._backend, self._threads = pool, backend, threads
        self._worker: Worker | None = None
        self._loaded: tuple[Runnable, Path] | None = None

    @functools.cached_property
    def backend(self) -> BackendSpec:
        return self._backend or reference.unoptimized()

    def start(self) -> Worker:
        """Call it early: the worker imports its runtime while the caller goes on."""
        if self._worker is None or self._worker.ended:
            self._worker, self._loaded = self.pool.start(self.backend, self._threads), None
            self._worker.send(ImportRuntime())
        return self._worker

    def run(self, model: Runnable, sets: Sequence[Arrays]) -> list[Arrays]:
        """The outputs for each input set. Raises `WorkerError`."""
        worker = self.start()
        if self._loaded is None or self._loaded[0] is not model:
            self._load(worker, model)
        return self.pool.compute(worker, sets)

    def unload(self) -> None:
        earlier, self._loaded = self._loaded, None
        if earlier and self._worker and not self._worker.ended:
            with contextlib.suppress(WorkerError):  # Its death has freed the files too.
                self._worker.call(Unload())
        if earlier:
            shutil.rmtree(earlier[1], ignore_errors=True)

    def close(self) -> None:
        """Free its memory. It starts again if it is needed after all."""
        if self._worker:
            self.pool.stop(self._worker)

    def _load(self, worker: Worker, model: Runnable) -> None:
        self.unload()
        host, folder = self.pool.host, self.pool.folder("reference")
        if isinstance(model, GeneratorFiles):
            parts = dict(
                zip((part.folder for part in model.layout.parts), model.files, strict=True)
            )
            model.layout.write(folder)
        else:
            parts = {"": model}
        for name, file in parts.items():
            resources = Resources(self._threads)
            job = BuildJob(file.path, file.inputs, file.outputs, resources, file.ranges)
            with host.receive(folder / name) as there:
                worker.call(Build(self.pool.put_job(job), there))
        worker.call(Load(host.put(folder)))
        self._loaded = model, folder


class NodeRunner:
    """For folding and inference. `onnx.reference` is wrong too often to stand in."""

    def __init__(self, pool: WorkerPool) -> None:
        self._runner, self._lock = ModelRunner(pool), threading.Lock()
        self.crashes: list[NodeCrashed] = []

    def __call__(self, model: bytes, feeds: Arrays) -> list[Array] | None:
        """A node that crashes the runtime stays in the graph, like one that it refuses."""
        packed = {name: Packed.of(array) for name, array in feeds.items()}
        libraries = self._runner.pool.put_libraries()
        request = RunNode(Packed.of(np.frombuffer(model, np.uint8)), packed, libraries)
        with self._lock:
            worker = self._runner.start()
            try:
                found = worker.call(request)
            except WorkerError as error:
                crashed = worker.ended and error.request is request and error.kind == "failed"
                if not crashed or self._runner.pool.closed:
                    raise Error(f"ONNX Runtime could not compute a node: {error}") from error
                (node,) = onnx.load_model_from_string(model).graph.node
                self.crashes.append(NodeCrashed(node.op_type, str(error)))
                return None
        return None if found is None else [each.array() for each in found]

    def close(self) -> None:
        self._runner.close()
