"""Enums, shapes and the logger. As in the bindings, an enum member is no int."""

import ctypes
import enum

from fake_gpu import gpu, require


class _Enum(enum.Enum):
    def __int__(self):
        return self.value


BuilderFlag = _Enum("BuilderFlag", "TF32")
DataType = _Enum("DataType", "FLOAT HALF BF16 INT8 INT32 INT64 UINT8 BOOL")
EngineStat = _Enum("EngineStat", "TOTAL_WEIGHTS_SIZE")
ErrorCode = _Enum(
    "ErrorCode", "INTERNAL_ERROR MEM_ALLOC_FAILED MODEL_DESERIALIZE_FAILED UNSUPPORTED_NODE"
)
LayerInformationFormat = _Enum("LayerInformationFormat", "JSON")
MemoryPoolType = _Enum("MemoryPoolType", "WORKSPACE")
NetworkDefinitionCreationFlag = _Enum("NetworkDefinitionCreationFlag", "STRONGLY_TYPED")
ProfilingVerbosity = _Enum("ProfilingVerbosity", "LAYER_NAMES_ONLY NONE DETAILED")
TensorLocation = _Enum("TensorLocation", "DEVICE HOST")

DATA_TYPES = {
    "float32": DataType.FLOAT,
    "float64": DataType.FLOAT,  # The parser narrows it with a warning.
    "float16": DataType.HALF,
    "bfloat16": DataType.BF16,
    "int8": DataType.INT8,
    "int32": DataType.INT32,
    "int64": DataType.INT64,
    "uint8": DataType.UINT8,
    "bool": DataType.BOOL,
}


class Dims:
    MAX_DIMS = 8

    def __init__(self, shape):
        self._shape = tuple(shape)

    def __len__(self):
        return len(self._shape)

    def __getitem__(self, index):
        return self._shape[index]


class ILogger:
    Severity = _Enum("Severity", "INTERNAL_ERROR ERROR WARNING INFO")

    def __init__(self):
        self._started = True

    def log(self, severity, msg):
        raise NotImplementedError


def init_libnvinfer_plugins(logger, namespace):
    require(getattr(logger, "_started", False), "a logger calls ILogger.__init__")
    return True


def started(logger, kind):
    """The logger of a new Builder or Runtime, unless a test has broken that."""
    init_libnvinfer_plugins(logger, "")
    logger.log(ILogger.Severity.INFO, "chatter")
    if refused(logger, kind):
        raise TypeError("pybind11::init(): factory function returned nullptr")
    return logger


def refused(logger, call):
    """Whether a test wants this call to fail. Only the logger hears why."""
    gpu.calls.append(call)
    return call in gpu.failures and not fail(logger, gpu.failures[call])


def fail(logger, reason):
    logger.log(ILogger.Severity.ERROR, reason)
    return False


def host_memory(data):
    """Like IHostMemory, it is a buffer and not bytes."""
    return (ctypes.c_ubyte * len(data)).from_buffer_copy(data)


def field(name):
    return property(lambda self: getattr(self, name))
