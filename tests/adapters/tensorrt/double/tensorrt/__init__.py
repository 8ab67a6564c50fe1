"""A strict test double of TensorRT. It computes with ONNX Runtime, and says nothing of speed.

test_bindings.py checks that it offers nothing that the real module lacks.
"""

from tensorrt._building import (
    Builder,
    IBuilderConfig,
    INetworkDefinition,
    IOptimizationProfile,
    ITensor,
    ITimingCache,
    OnnxParser,
    ParserError,
)
from tensorrt._running import ICudaEngine, IExecutionContext, IOutputAllocator, Runtime
from tensorrt._types import (
    BuilderFlag,
    DataType,
    Dims,
    EngineStat,
    ErrorCode,
    ILogger,
    MemoryPoolType,
    NetworkDefinitionCreationFlag,
    TensorLocation,
    init_libnvinfer_plugins,
)

__version__ = "11.4.0.double"
__all__ = [
    "Builder",
    "BuilderFlag",
    "DataType",
    "Dims",
    "EngineStat",
    "ErrorCode",
    "IBuilderConfig",
    "ICudaEngine",
    "IExecutionContext",
    "ILogger",
    "INetworkDefinition",
    "IOptimizationProfile",
    "IOutputAllocator",
    "ITensor",
    "ITimingCache",
    "MemoryPoolType",
    "NetworkDefinitionCreationFlag",
    "OnnxParser",
    "ParserError",
    "Runtime",
    "TensorLocation",
    "init_libnvinfer_plugins",
]
