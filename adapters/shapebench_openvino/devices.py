"""The properties that we set on a device, and those that we read back."""

from typing import Any

from shapebench.backend import Notes, Resources
from shapebench_openvino.options import Options
from shapebench_openvino.runtime import core

_PRECISION = "INFERENCE_PRECISION_HINT"
_OUR_NAMES = {"f32": "fp32", "bf16": "bf16", "f16": "fp16"}
_THEIR_NAMES = {ours: theirs for theirs, ours in _OUR_NAMES.items()}


def is_virtual(device: str) -> bool:
    """Whether this device only hands work to others."""
    return device.partition(":")[0] in ("AUTO", "BATCH", "HETERO", "MULTI")


def hardware(device: str) -> list[str]:
    """The real devices that may do the work."""
    if not is_virtual(device):
        return [device]
    listed = device.partition(":")[2]
    return listed.split(",") if listed else list(core().available_devices)


def can_export(device: str) -> bool:
    return not is_virtual(device) and "EXPORT_IMPORT" in core().get_property(
        device, "OPTIMIZATION_CAPABILITIES"
    )


def own_precision(device: str) -> str | None:
    """The arithmetic that OpenVINO would use for float32 if left to itself."""
    if _PRECISION not in core().get_property(device, "SUPPORTED_PROPERTIES"):
        return None
    return _precision_name(core().get_property(device, _PRECISION))


def config(options: Options, resources: Resources) -> dict[str, Any]:
    """For compiling and for importing alike: an exported model does not remember it."""
    device = options.device_name
    each = {name: _config_of(name, options, resources) for name in hardware(device)}
    return {"DEVICE_PROPERTIES": each} if is_virtual(device) else each[device]


def _config_of(device: str, options: Options, resources: Resources) -> dict[str, Any]:
    wanted: dict[str, Any] = {
        _PRECISION: _THEIR_NAMES[options.precision],
        # Even at f32, these two default to 8-bit activations and an 8-bit attention cache.
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
        "KV_CACHE_PRECISION": _THEIR_NAMES[options.precision],
        "PERFORMANCE_HINT": options.hint.upper(),
        "INFERENCE_NUM_THREADS": resources.threads,
        "ENABLE_HYPER_THREADING": True,  # Or the thread count is cut to the physical cores.
        "ENABLE_CPU_PINNING": options.pinning,
    }
    is_cpu = device.startswith("CPU")
    if options.streams or options.hint == "latency":
        streams = options.streams or resources.concurrency
        wanted["NUM_STREAMS"] = str(min(streams, resources.threads) if is_cpu else streams)
    else:
        wanted["PERFORMANCE_HINT_NUM_REQUESTS"] = str(resources.concurrency)
    access = core().get_property(device, "SUPPORTED_PROPERTIES")
    chosen = {key: value for key, value in wanted.items() if access.get(key) == "RW"}
    # The CPU takes these two without listing them.
    if is_cpu and options.shape_cache is not None:
        chosen["CPU_RUNTIME_CACHE_CAPACITY"] = options.shape_cache
    if is_cpu and not options.snippets:
        chosen["SNIPPETS_MODE"] = "DISABLE"
    return chosen


def read_back(compiled: Any) -> Notes:
    """What really runs: OpenVINO replaces in silence a precision or thread count that it lacks."""
    supported = compiled.get_property("SUPPORTED_PROPERTIES")
    if "DEVICE_PROPERTIES" in supported:
        devices = list(compiled.get_property("DEVICE_PROPERTIES").values())
    else:
        keys = (_PRECISION, "INFERENCE_NUM_THREADS", "NUM_STREAMS", "ENABLE_CPU_PINNING")
        devices = [{key: compiled.get_property(key) for key in keys if key in supported}]

    def values(key: str) -> list[Any]:
        return [device[key] for device in devices if key in device]

    where = compiled.get_property("EXECUTION_DEVICES")
    precisions = sorted({_precision_name(each) for each in values(_PRECISION)})
    return Notes(
        precision="+".join(precisions) or None,
        threads=max(values("INFERENCE_NUM_THREADS"), default=None),
        facts={
            "device": where if isinstance(where, str) else ", ".join(where),
            "streams": ", ".join(map(str, values("NUM_STREAMS"))),
            "pinning": "on" if any(values("ENABLE_CPU_PINNING")) else "off",
        },
    )


def _precision_name(element_type: Any) -> str:
    name: str = element_type.get_type_name()
    return _OUR_NAMES.get(name, name)
