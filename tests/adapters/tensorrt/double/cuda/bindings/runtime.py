"""The part of the CUDA runtime that the adapter uses, on the imaginary GPU."""

import enum as _enum
import functools as _functools

from fake_gpu import Stream as _Stream
from fake_gpu import gpu as _gpu
from fake_gpu import require as _require


class cudaError_t(_enum.IntEnum):
    cudaSuccess = 0
    cudaErrorMemoryAllocation = 2
    cudaErrorInsufficientDriver = 35
    cudaErrorNoDevice = 100
    cudaErrorInvalidDevice = 101
    cudaErrorSystemDriverMismatch = 803
    cudaErrorStreamCaptureInvalidated = 901
    cudaErrorUnknown = 999


class cudaMemcpyKind(_enum.IntEnum):
    cudaMemcpyHostToDevice = 1
    cudaMemcpyDeviceToHost = 2


class cudaStreamCaptureMode(_enum.IntEnum):
    cudaStreamCaptureModeThreadLocal = 1


cudaStreamNonBlocking = 1


class cudaDeviceProp:
    name = property(lambda self: _gpu.name)
    major = property(lambda self: 9)
    minor = property(lambda self: 0)


class _Handle:
    def __init__(self, thing):
        self._number = _gpu.register(thing)

    def __int__(self):
        return self._number


class cudaStream_t(_Handle):
    pass


class cudaEvent_t(_Handle):
    pass


class cudaGraph_t(_Handle):
    pass


class cudaGraphExec_t(_Handle):
    pass


def _get(handle, kind):
    _require(isinstance(handle, kind), f"expected a {kind.__name__}")
    _require(int(handle) in _gpu.handles, f"the {kind.__name__} was destroyed")
    return _gpu.handles[int(handle)]


def _destroy(handle, kind):
    _get(handle, kind)
    del _gpu.handles[int(handle)]


class _Failure(Exception):
    pass


def _call(*, gives_value):
    """Return a tuple with the status first, as the real bindings do."""

    def decorate(function):
        @_functools.wraps(function)
        def call(*arguments):
            _gpu.calls.append(function.__name__)
            try:
                if function.__name__ in _gpu.failures:
                    raise _Failure(_gpu.failures[function.__name__])
                status, value = cudaError_t.cudaSuccess, function(*arguments)
            except _Failure as failure:
                status, value = cudaError_t[failure.args[0]], None
                _gpu.last_error = status
            return (status, value) if gives_value else (status,)

        return call

    return decorate


_query, _command = _call(gives_value=True), _call(gives_value=False)


def cudaGetLastError():
    error, _gpu.last_error = _gpu.last_error, None
    return (error or cudaError_t.cudaSuccess,)


@_query
def cudaDriverGetVersion():
    return _gpu.driver


@_query
def cudaGetDeviceCount():
    if _gpu.driver < 13000:
        raise _Failure("cudaErrorInsufficientDriver")
    if not _gpu.count:
        raise _Failure("cudaErrorNoDevice")
    return _gpu.count


@_query
def cudaGetDeviceProperties(device):
    _require(0 <= device < _gpu.count, "name a device that exists")
    return cudaDeviceProp()


@_command
def cudaSetDevice(device):
    if not 0 <= device < _gpu.count:
        raise _Failure("cudaErrorInvalidDevice")
    _gpu.current = device


@_query
def cudaMalloc(size):
    return _gpu.allocate(size) if size else 0


@_command
def cudaFree(devPtr):
    _require(devPtr in _gpu.device_memory, "free what cudaMalloc returned, once")
    del _gpu.device_memory[devPtr]


@_query
def cudaMallocHost(size):
    return _gpu.pin(size) if size else 0


@_command
def cudaFreeHost(ptr):
    _gpu.unpin(ptr)


@_command
def cudaMemcpyAsync(dst, src, count, kind, stream):
    _require(isinstance(kind, cudaMemcpyKind), "the direction is a cudaMemcpyKind")
    upload = kind == cudaMemcpyKind.cudaMemcpyHostToDevice

    def copy():
        source = _gpu.bytes_at(src, count, on_device=not upload)
        _gpu.bytes_at(dst, count, on_device=upload)[:] = source

    _get(stream, cudaStream_t).enqueue(copy)


@_query
def cudaStreamCreateWithFlags(flags):
    return cudaStream_t(_Stream())


@_command
def cudaStreamSynchronize(stream):
    _require(_get(stream, cudaStream_t).capture is None, "end the capture before waiting")
    _get(stream, cudaStream_t).drain()


@_command
def cudaStreamDestroy(stream):
    _destroy(stream, cudaStream_t)


@_query
def cudaEventCreate():
    return cudaEvent_t({})


@_command
def cudaEventRecord(event, stream):
    state = _get(event, cudaEvent_t)
    _require(_get(stream, cudaStream_t).capture is None, "a captured event cannot be timed")
    state.clear()
    _get(stream, cudaStream_t).enqueue(lambda: state.update(at=next(_gpu.clock)))


@_query
def cudaEventElapsedTime(start, end):
    first, last = _get(start, cudaEvent_t), _get(end, cudaEvent_t)
    _require(first and last, "both events must have completed")
    return float(last["at"] - first["at"] - 1)  # A millisecond for each engine run between them.


@_command
def cudaEventDestroy(event):
    _destroy(event, cudaEvent_t)


@_command
def cudaStreamBeginCapture(stream, mode):
    _require(isinstance(mode, cudaStreamCaptureMode), "the mode is a cudaStreamCaptureMode")
    _require(_get(stream, cudaStream_t).capture is None, "the stream is capturing already")
    _get(stream, cudaStream_t).capture = []


@_query
def cudaStreamEndCapture(stream):
    state = _get(stream, cudaStream_t)
    _require(state.capture is not None, "the stream is not capturing")
    captured, broken = state.capture, state.capture_broken
    state.capture, state.capture_broken = None, False
    if broken:
        raise _Failure("cudaErrorStreamCaptureInvalidated")
    return cudaGraph_t(captured)


@_query
def cudaGraphInstantiate(graph, flags):
    return cudaGraphExec_t(list(_get(graph, cudaGraph_t)))


@_command
def cudaGraphLaunch(graphExec, stream):
    for work in _get(graphExec, cudaGraphExec_t):
        _get(stream, cudaStream_t).enqueue(work)


@_command
def cudaGraphDestroy(graph):
    _destroy(graph, cudaGraph_t)


@_command
def cudaGraphExecDestroy(graphExec):
    _destroy(graphExec, cudaGraphExec_t)
