"""The parser and the builder. A plan is a line of JSON, then the ONNX model."""

import json
import math
import weakref

from fake_gpu import gpu, require

from tensorrt._types import (
    DATA_TYPES,
    BuilderFlag,
    Dims,
    ErrorCode,
    MemoryPoolType,
    NetworkDefinitionCreationFlag,
    ProfilingVerbosity,
    fail,
    field,
    host_memory,
    refused,
    started,
)

_UNKNOWN_OPERATORS = {"DynamicQuantizeLinear", "MatMulInteger"}
_SHAPE_OPERAND = {"ConstantOfShape": 0, "Expand": 1, "Reshape": 1, "Tile": 1}
_SIZED_BY_VALUES = {"NonZero", "NonMaxSuppression"}


class ITensor:
    __slots__ = ("_port",)

    def __init__(self, port):
        self._port = port

    name = property(lambda self: self._port["name"])
    shape = property(lambda self: Dims(self._port["shape"]))
    dtype = property(lambda self: DATA_TYPES[self._port["dtype"]])
    is_shape_tensor = property(lambda self: self._port["on_host"])


class INetworkDefinition:
    def __init__(self):
        self._inputs, self._outputs, self._model, self._parser = [], [], None, None

    num_inputs = property(lambda self: len(self._inputs))
    num_outputs = property(lambda self: len(self._outputs))

    def get_input(self, index):
        return ITensor(self._inputs[index])

    def get_output(self, index):
        return ITensor(self._outputs[index])


class ParserError:
    def __init__(self, code, description, node=None):
        self._code, self._description, self._node = code, description, node

    def code(self):
        return self._code

    def desc(self):
        return self._description

    def node_name(self):
        return self._node.name if self._node else ""

    def node_operator(self):
        return self._node.op_type if self._node else ""


class OnnxParser:
    def __init__(self, network, logger):
        self._network, self._errors = network, []
        network._parser = weakref.ref(self)

    num_errors = property(lambda self: len(self._errors))

    def get_error(self, index):
        return self._errors[index]

    def parse_from_file(self, model):
        import onnx

        require(isinstance(model, str), "the path is a str")
        try:
            model = onnx.load(model)
        except Exception:
            self._errors = [ParserError(ErrorCode.MODEL_DESERIALIZE_FAILED, "not an ONNX model")]
            return False
        graph = model.graph
        self._errors = [
            ParserError(ErrorCode.UNSUPPORTED_NODE, "Plugin not found", node)
            for node in graph.node
            if node.domain or node.op_type in _UNKNOWN_OPERATORS
        ]
        if self._errors:
            return False
        shape_tensors, unsized = set(), set()
        for node in graph.node:
            if node.op_type in _SHAPE_OPERAND:
                shape_tensors.add(node.input[_SHAPE_OPERAND[node.op_type]])
            if node.op_type in _SIZED_BY_VALUES or unsized & set(node.input):
                unsized.update(node.output)

        def port(value, name):
            tensor = value.type.tensor_type
            dims = tensor.shape.dim
            return {
                "name": name,
                "onnx_name": value.name,
                "dtype": onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name,
                "shape": [dim.dim_value if dim.HasField("dim_value") else -1 for dim in dims],
                "on_host": value.name in shape_tensors,
                "unsized": value.name in unsized,
            }

        outputs = {value.name: port(value, value.name) for value in graph.output}
        self._network._outputs = list(outputs.values())
        self._network._inputs = [
            port(value, f"__{value.name}" if value.name in outputs else value.name)
            for value in graph.input
        ]
        self._network._model = model
        return True


class IOptimizationProfile:
    def __init__(self):
        self._shapes, self._values = {}, {}

    def set_shape(self, input, min, opt, max):
        self._shapes[input] = _ordered(min, opt, max)

    def set_shape_input(self, input, min, opt, max):
        self._values[input] = _ordered(min, opt, max)


def _ordered(*bounds):
    if not all(low <= best <= high for low, best, high in zip(*bounds, strict=True)):
        raise ValueError("min <= opt <= max does not hold")
    return [list(bound) for bound in bounds]


class ITimingCache:
    def __init__(self, data):
        self._data = data

    def serialize(self):
        return host_memory(self._data)


class IBuilderConfig:
    __slots__ = ("_cache", "_flags", "_level", "_profiles", "_verbosity", "_workspace")

    def __init__(self):
        self._flags, self._level, self._workspace = {BuilderFlag.TF32}, 3, None
        self._profiles, self._cache = [], None
        self._verbosity = ProfilingVerbosity.LAYER_NAMES_ONLY

    builder_optimization_level = field("_level")
    profiling_verbosity = field("_verbosity")

    @profiling_verbosity.setter
    def profiling_verbosity(self, verbosity):
        self._verbosity = ProfilingVerbosity(verbosity)

    @builder_optimization_level.setter
    def builder_optimization_level(self, level):
        require(0 <= level <= 5, "the level is from 0 to 5")
        self._level = level

    def set_flag(self, flag):
        self._flags.add(flag)

    def clear_flag(self, flag):
        self._flags.discard(flag)

    def get_flag(self, flag):
        return flag in self._flags

    def set_memory_pool_limit(self, pool, pool_size):
        require(pool is MemoryPoolType.WORKSPACE and isinstance(pool_size, int), "a size in bytes")
        self._workspace = pool_size

    def add_optimization_profile(self, profile):
        self._profiles.append(profile)
        return len(self._profiles) - 1

    def create_timing_cache(self, serialized_timing_cache):
        return ITimingCache(bytes(serialized_timing_cache) or gpu.name + b":")

    def set_timing_cache(self, cache, ignore_mismatch):
        if not ignore_mismatch and not cache._data.startswith(gpu.name + b":"):
            return False
        self._cache = cache
        return True


def _layers(graph):
    """One for each node, but a Relu joins the layer before it."""
    layers = []
    for index, node in enumerate(graph.node):
        origin = f"[ONNX Layer: {node.name}]"
        if node.op_type == "Relu" and layers:
            layers[-1]["Metadata"] += f"\x1f{origin}"
        else:
            kind = "Shuffle" if node.op_type == "Transpose" else "kgen"
            layers.append({"Name": f"__layer_{index}", "LayerType": kind, "Metadata": origin})
    return layers


class Builder:
    def __init__(self, logger):
        self._logger = started(logger, "Builder")

    def create_network(self, flags=0):
        strongly_typed = 1 << int(NetworkDefinitionCreationFlag.STRONGLY_TYPED)
        require(flags == strongly_typed, "the flags are a bit mask, and 11.x is strongly typed")
        return INetworkDefinition()

    def create_builder_config(self):
        return IBuilderConfig()

    def create_optimization_profile(self):
        return IOptimizationProfile()

    def build_serialized_network(self, network, config):
        require(network._parser() is not None, "the parser owns the weights: keep it alive")
        profile = config._profiles[0] if config._profiles else IOptimizationProfile()
        if refused(self._logger, "build_serialized_network"):
            return None
        if not all(self._covers(profile, port) for port in network._inputs):
            return None
        header = {
            "gpu": gpu.name.decode(),
            "inputs": network._inputs,
            "outputs": network._outputs,
            "shapes": profile._shapes,
            "values": profile._values,
            "waits_for_host": any(n.op_type in ("If", "Loop") for n in network._model.graph.node),
            "layers": _layers(network._model.graph),
            "detailed": config._verbosity is ProfilingVerbosity.DETAILED,
            "weights": sum(tensor.ByteSize() for tensor in network._model.graph.initializer),
        }
        timings = config._cache and config._cache._data
        settings = {"tf32": bool(config._flags), "level": config._level, "timings": timings}
        gpu.builds.append(header | settings | {"workspace": config._workspace, "on": gpu.current})
        if config._cache:
            config._cache._data += b"x"
        return host_memory(json.dumps(header).encode() + b"\n" + network._model.SerializeToString())

    def _covers(self, profile, port):
        name, shape = port["name"], port["shape"]
        if port["on_host"] != (name in profile._values):
            return fail(self._logger, f"{name}: set_shape_input is for each shape tensor, only")
        if port["on_host"] and len(profile._values[name][0]) != math.prod(shape):
            return fail(self._logger, f"{name}: wrong number of shape values")
        if -1 in shape and name not in profile._shapes:
            return fail(self._logger, f"{name}: dynamic, but in no optimization profile")
        for bound in profile._shapes.get(name, ()):
            if any(size not in (-1, given) for size, given in zip(shape, bound, strict=True)):
                return fail(self._logger, f"{name}: the profile changes a fixed dimension")
        return True
