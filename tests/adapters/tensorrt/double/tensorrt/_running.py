"""The runtime, engines and execution contexts."""

import ctypes
import json
import math
import os

import ml_dtypes  # noqa: F401  It teaches NumPy the name bfloat16.
import numpy as np
from fake_gpu import Stream, gpu, require

from tensorrt._types import (
    DATA_TYPES,
    Dims,
    LayerInformationFormat,
    ProfilingVerbosity,
    TensorLocation,
    fail,
    field,
    refused,
    started,
)


class IOutputAllocator:
    def __init__(self):
        self._started = True


class IProfiler:
    def __init__(self):
        self._started = True

    def report_layer_time(self, layer_name, ms):
        raise NotImplementedError


class EngineInspector:
    def __init__(self, plan):
        self._plan = plan

    def get_engine_information(self, format):
        require(format is LayerInformationFormat.JSON, "the format is a LayerInformationFormat")
        layers = [each if self._plan["detailed"] else each["Name"] for each in self._plan["layers"]]
        return json.dumps({"Layers": layers})


class Runtime:
    def __init__(self, logger):
        self._logger = started(logger, "Runtime")

    def deserialize_cuda_engine(self, serialized_engine):
        header, _, model = bytes(memoryview(serialized_engine)).partition(b"\n")
        if not header.startswith(b"{") or json.loads(header)["gpu"] != gpu.name.decode():
            return fail(self._logger, "the plan is damaged, or for another device") or None
        return ICudaEngine(json.loads(header), model, self._logger)


class ICudaEngine:
    def __init__(self, plan, model, logger):
        self._plan, self._logger, self._device = plan, logger, gpu.current
        # The order of an engine's tensors is not the graph's.
        ports = sorted(
            plan["inputs"] + plan["outputs"], key=lambda port: port["name"], reverse=True
        )
        self._ports = {port["name"]: port for port in ports}
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    num_io_tensors = property(lambda self: len(self._ports))
    device_memory_size_v2 = property(lambda self: 2**20)

    def get_tensor_name(self, index):
        return list(self._ports)[index]

    def get_tensor_dtype(self, name):
        return DATA_TYPES[self._ports[name]["dtype"]]

    def get_tensor_shape(self, name):
        return Dims(self._ports[name]["shape"])

    def get_tensor_location(self, name):
        return TensorLocation.HOST if self._ports[name]["on_host"] else TensorLocation.DEVICE

    def get_engine_stat(self, stat):
        return self._plan["weights"]

    def create_engine_inspector(self):
        return EngineInspector(self._plan)

    def create_execution_context(self):
        return (
            None if refused(self._logger, "create_execution_context") else IExecutionContext(self)
        )

    def _compute(self, inputs):
        from onnxruntime import OrtValue

        def wrap(array):
            if array.dtype.name == "bfloat16":
                return OrtValue.ortvalue_from_numpy_with_onnx_type(array.view(np.uint16), 16)
            return OrtValue.ortvalue_from_numpy(array)

        def unwrap(value):
            if value.data_type() == "tensor(bfloat16)":
                bits = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
                return np.frombuffer(bits, "bfloat16").reshape(value.shape())
            return np.array(value.numpy())

        feeds = {self._ports[name]["onnx_name"]: wrap(array) for name, array in inputs.items()}
        names = [port["name"] for port in self._plan["outputs"]]
        values = self._session.run_with_ort_values(names, feeds)
        return {name: unwrap(value) for name, value in zip(names, values, strict=True)}


class IExecutionContext:
    def __init__(self, engine):
        self._engine, self._logger, self._ports = engine, engine._logger, engine._ports
        self._inputs = [port["name"] for port in engine._plan["inputs"]]
        self._shapes = {name: tuple(self._ports[name]["shape"]) for name in self._inputs}
        self._addresses, self._allocators, self._ran_at = {}, {}, None
        self._profiler, self._nvtx = None, None
        gpu.contexts += 1

    profiler = field("_profiler")
    nvtx_verbosity = field("_nvtx")

    @profiler.setter
    def profiler(self, profiler):
        require(getattr(profiler, "_started", False), "call IProfiler.__init__")
        self._profiler = profiler

    @nvtx_verbosity.setter
    def nvtx_verbosity(self, verbosity):
        self._nvtx = ProfilingVerbosity(verbosity)

    def __del__(self):
        gpu.contexts -= 1

    def set_input_shape(self, name, shape):
        require(isinstance(shape, tuple | list | Dims) and name in self._inputs, "an input's shape")
        low, _, high = self._engine._plan["shapes"].get(name, [self._ports[name]["shape"]] * 3)
        if len(shape) != len(low) or not _within(low, shape, high):
            return fail(self._logger, f"{name} is outside the profile {low}..{high}")
        self._shapes[name] = tuple(shape)
        return True

    def set_tensor_address(self, name, memory):
        require(isinstance(memory, int), "an address is an int")
        if name not in self._ports or memory % 256:
            return fail(self._logger, f"{name}: no such tensor, or a misaligned address")
        self._addresses[name] = memory
        return True

    def set_output_allocator(self, name, output_allocator):
        require(getattr(output_allocator, "_started", False), "call IOutputAllocator.__init__")
        self._allocators[name] = output_allocator
        return True

    def infer_shapes(self):
        missing = [
            name
            for name in self._inputs
            if -1 in self._shapes[name] or (self._on_host(name) and not self._addresses.get(name))
        ]
        if not missing:
            self._output_shapes()
        return missing

    def get_tensor_shape(self, name):
        if name in self._inputs:
            return Dims(self._shapes[name])
        port = self._ports[name]
        if port["unsized"] or self.infer_shapes():
            return Dims([-1] * max(1, len(port["shape"])))
        return Dims(self._output_shapes()[name])

    def execute_async_v3(self, stream_handle):
        require(isinstance(stream_handle, int), "the stream is passed as an int")
        stream = gpu.handles.get(stream_handle)
        require(isinstance(stream, Stream), "use a stream of your own, not the default")
        require(gpu.current == self._engine._device, "the engine's device must be current")
        require(gpu.last_error is None, "an earlier CUDA error is blamed on this call: clear it")
        if refused(self._logger, "execute_async_v3"):
            return False
        for name, port in self._ports.items():
            if not (name in self._allocators if port["unsized"] else self._addresses.get(name)):
                return fail(self._logger, f"{name} has neither an address nor an allocator")
        quiet = self._nvtx not in (None, ProfilingVerbosity.DETAILED)
        require(quiet or not self._engine._plan["detailed"], "detailed NVTX markers slow a call")
        state = self._state()
        if stream.capture is not None:
            require(self._ran_at == state, "run once at these shapes before capturing")
            if self._allocators or self._profiler or self._engine._plan["waits_for_host"]:
                stream.capture_broken = True
                return fail(self._logger, "operation not permitted when stream is capturing")
        self._ran_at = state
        if self._allocators or self._profiler:
            stream.drain()  # Either makes the call synchronous.
            for layer in self._engine._plan["layers"] if self._profiler else ():
                self._profiler.report_layer_time(layer["Name"], 0.25)
            return self._run(state)
        stream.enqueue(lambda: self._run(state))
        return True

    def _state(self):
        values = {name: self._view(name).tolist() for name in self._inputs if self._on_host(name)}
        return dict(self._shapes), dict(self._addresses), values

    def _on_host(self, name):
        return self._ports[name]["on_host"]

    def _view(self, name, shape=None, address=None):
        dtype, shape = np.dtype(self._ports[name]["dtype"]), self._shapes.get(name, shape)
        size, address = math.prod(shape) * dtype.itemsize, address or self._addresses[name]
        data = gpu.bytes_at(address, size, on_device=not self._on_host(name))
        return data.view(dtype).reshape(shape)

    def _output_shapes(self):
        inputs = {}
        for name in self._inputs:
            inputs[name] = np.ones(self._shapes[name], self._ports[name]["dtype"])
            if self._on_host(name):
                inputs[name] = self._view(name).copy()
                low, _, high = self._engine._plan["values"][name]
                if not _within(low, inputs[name].ravel(), high):
                    fail(self._logger, f"the values of {name} are outside the profile")
                    raise RuntimeError("infer_shapes error code: -1")
        try:
            return {name: array.shape for name, array in self._engine._compute(inputs).items()}
        except Exception as error:
            fail(self._logger, str(error))
            raise RuntimeError("infer_shapes error code: -1") from error

    def _run(self, state):
        require(state == self._state(), "the context changed under queued or captured work")
        next(gpu.clock)
        outputs = self._engine._compute({name: self._view(name).copy() for name in self._inputs})
        for name, array in outputs.items():
            address = None
            if allocator := self._allocators.get(name):
                try:
                    address = allocator.reallocate_output_async(name, 0, array.nbytes or 1, 512, 0)
                except Exception:  # The bindings print it and carry on.
                    address = 0
                if not address:
                    return fail(self._logger, f"no memory for {name}")
                require(address % 512 == 0, "an allocator honours the alignment")
                allocator.notify_shape(name, Dims(array.shape))
            self._view(name, array.shape, address)[...] = array
        return True


def _within(low, values, high):
    return all(least <= value <= most for least, value, most in zip(low, values, high, strict=True))
