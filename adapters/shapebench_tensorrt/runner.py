"""Running an engine: copy in, compute and copy out, all on one stream."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import tensorrt as trt
from cuda.bindings import runtime as cudart
from numpy.typing import NDArray

from shapebench_tensorrt.engine import LOG, dtype_of
from shapebench_tensorrt.memory import Buffer, check

# A CUDA graph is dear to capture and serves one shape, so a dynamic engine waits for a streak.
STREAK_BEFORE_CAPTURE = 8


class Allocator(trt.IOutputAllocator):  # type: ignore[misc]
    """Room for an output whose size TensorRT learns only as it computes."""

    def __init__(self, buffer: Buffer) -> None:
        trt.IOutputAllocator.__init__(self)
        self.buffer = buffer
        self.shape: tuple[int, ...] | None = None
        self.error: Exception | None = None

    def reallocate_output_async(
        self, tensor_name: str, memory: int, size: int, alignment: int, stream: int
    ) -> int:
        try:
            return self.buffer.resize_device(size, max(alignment, 256))
        except RuntimeError as error:
            self.error = error  # The bindings would swallow it.
            return 0

    def notify_shape(self, tensor_name: str, shape: Any) -> None:
        self.shape = tuple(shape)


class Runner:
    """An execution context, for one thread at a time. `inputs` maps feeds to tensors' names."""

    def __init__(
        self, engine: Any, inputs: Mapping[str, str], outputs: Sequence[str], gpu: int, graphs: bool
    ) -> None:
        self.graphs = graphs
        """Turns false if a CUDA graph cannot hold this engine."""
        self._engine, self._gpu, self._outputs = engine, gpu, outputs
        self._allocators: dict[str, Allocator] = {}
        self._graph: Any = None
        self._bound_to: object = None
        self._streak = 0
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        self._buffers = {
            name: Buffer(
                dtype_of(engine, name),
                on_device=engine.get_tensor_location(name) == trt.TensorLocation.DEVICE,
            )
            for name in names
        }
        self._inputs = [
            (key, name, self._buffers[name]) for key, name in inputs.items() if name in names
        ]
        self._results = {name: self._buffers[name] for name in outputs}
        self._open = {
            name for _, name, _ in self._inputs if -1 in tuple(engine.get_tensor_shape(name))
        }
        varies = self._open or not all(buffer.on_device for _, _, buffer in self._inputs)
        self._capture_after = STREAK_BEFORE_CAPTURE if varies else 1
        self._cleanup = self._acquire()

    def _acquire(self) -> ExitStack:
        """Take what a call needs. The stack gives it back in reverse, whatever else fails."""
        with ExitStack() as stack:
            check(cudart.cudaSetDevice(self._gpu))
            self._stream = check(cudart.cudaStreamCreateWithFlags(cudart.cudaStreamNonBlocking))
            stack.callback(lambda: check(cudart.cudaStreamDestroy(self._stream)))
            self._started = check(cudart.cudaEventCreate())
            stack.callback(lambda: check(cudart.cudaEventDestroy(self._started)))
            self._finished = check(cudart.cudaEventCreate())
            stack.callback(lambda: check(cudart.cudaEventDestroy(self._finished)))
            for buffer in self._buffers.values():
                stack.callback(buffer.free)
            self._context = LOG.require(self._engine.create_execution_context(), "make a context")
            stack.callback(self._drop_context)
            # By default an engine's details go into NVTX markers, which slows every call.
            self._context.nvtx_verbosity = trt.ProfilingVerbosity.NONE
            stack.callback(self._drop_graph)
            stack.callback(lambda: check(cudart.cudaStreamSynchronize(self._stream)))
            return stack.pop_all()

    def run(self, feeds: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
        """The next call overwrites the outputs."""
        stream = self._stream
        check(cudart.cudaSetDevice(self._gpu))  # Each thread has a current device of its own.
        # Inputs that stay on the host are shape tensors: their values decide sizes.
        layout = [
            feeds[key].shape if buffer.on_device else feeds[key].tolist()
            for key, _, buffer in self._inputs
        ]
        if layout != self._bound_to:
            self._bind(feeds)
            self._bound_to = layout
        elif self.graphs and self._streak == self._capture_after:
            self._capture()
        for key, _, buffer in self._inputs:
            np.copyto(buffer.array, feeds[key], casting="no")
            buffer.upload(stream)
        check(cudart.cudaEventRecord(self._started, stream))
        if self._graph is None:
            self._execute()
        else:
            check(cudart.cudaGraphLaunch(self._graph, stream))
        check(cudart.cudaEventRecord(self._finished, stream))
        for buffer in self._results.values():
            buffer.download(stream)
        check(cudart.cudaStreamSynchronize(stream))
        self._streak += 1
        return [self._results[name].array for name in self._outputs]

    def report_to(self, profiler: Any) -> None:
        self._context.profiler = profiler

    def compute_ms(self) -> float | None:
        """The last call's time between its transfers, which is trtexec's GPU Compute Time."""
        if not self._streak:
            return None
        return float(check(cudart.cudaEventElapsedTime(self._started, self._finished)))

    def device_bytes(self) -> int:
        """The context's scratch memory and our buffers, without the engine's weights."""
        buffers = sum(buffer.device_size for buffer in self._buffers.values())
        return int(self._engine.device_memory_size_v2) + buffers

    def close(self) -> None:
        self._cleanup.close()

    def _bind(self, feeds: Mapping[str, NDArray[Any]]) -> None:
        context, self._bound_to, self._streak = self._context, None, 0
        self._drop_graph()  # It holds the old shapes and addresses.
        for key, name, buffer in self._inputs:
            shape = feeds[key].shape
            if name in self._open:
                LOG.require(context.set_input_shape(name, shape), f"take '{key}' at {list(shape)}")
            LOG.require(context.set_tensor_address(name, buffer.resize(shape)), f"bind '{key}'")
            if not buffer.on_device:
                np.copyto(buffer.array, feeds[key], casting="no")
        try:
            unknown = context.infer_shapes()
        except RuntimeError:
            unknown = LOG.require(None, "run at these shapes")
        LOG.require(not unknown, f"run without {unknown}")
        for name, buffer in self._results.items():
            if name in self._allocators:
                continue
            shape = tuple(context.get_tensor_shape(name))
            if -1 in shape:
                self.graphs = False
                self._allocators[name] = Allocator(buffer)
                bound = context.set_output_allocator(name, self._allocators[name])
            else:
                bound = context.set_tensor_address(name, buffer.resize(shape))
            LOG.require(bound, f"bind '{name}'")

    def _execute(self) -> None:
        enqueued = self._context.execute_async_v3(int(self._stream))
        for allocator in self._allocators.values():
            error, allocator.error = allocator.error, None
            if error:
                raise error
        LOG.require(enqueued, "run the engine")
        for name, allocator in self._allocators.items():
            allocator.buffer.resize_host(LOG.require(allocator.shape, f"size '{name}'"))

    def _capture(self) -> None:
        """Record the kernels. An engine that waits for the host, as in a loop, refuses."""
        self._drop_graph()
        mode = cudart.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        check(cudart.cudaStreamBeginCapture(self._stream, mode))
        try:
            enqueued = self._context.execute_async_v3(int(self._stream))
        finally:
            status, graph = cudart.cudaStreamEndCapture(self._stream)
        if status == cudart.cudaError_t.cudaSuccess:
            if enqueued:
                status, executable = cudart.cudaGraphInstantiate(graph, 0)
                self._graph = executable if status == cudart.cudaError_t.cudaSuccess else None
            check(cudart.cudaGraphDestroy(graph))
        if self._graph is None:
            self.graphs = False
            cudart.cudaGetLastError()  # Clears the refusal, which would be blamed on a later call.
            LOG.errors.clear()

    def _drop_graph(self) -> None:
        graph, self._graph = self._graph, None
        if graph is not None:
            check(cudart.cudaGraphExecDestroy(graph))

    def _drop_context(self) -> None:
        self._context = None
        self._engine = None
