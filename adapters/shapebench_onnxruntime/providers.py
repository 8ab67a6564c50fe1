"""Finding an execution provider, built in or a plugin, and the settings that make its row fair."""

import functools
import importlib
import importlib.util
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import metadata
from typing import Any

from shapebench_onnxruntime.options import CPU, Options
from shapebench_onnxruntime.runtime import import_runtime

CUDA, TENSORRT = "CUDAExecutionProvider", "TensorrtExecutionProvider"
QNN, OPENVINO = "QNNExecutionProvider", "OpenVINOExecutionProvider"
COREML = "CoreMLExecutionProvider"
ON_CUDA = (CUDA, TENSORRT)
DEFAULT_SOC = "60"
"""Snapdragon X Elite."""


@dataclass(frozen=True)
class Provider:
    name: str
    settings: Mapping[str, str] = field(default_factory=dict)
    plugin: str | None = None
    """The package that it comes from."""
    device: Any = None
    """A plugin's `OrtEpDevice`."""

    @property
    def short_name(self) -> str:
        return self.name.removesuffix("ExecutionProvider")

    @property
    def version(self) -> str:
        """The runtime's, with a plugin's. What one release compiles, another may not."""
        own = f" with {self.plugin} {_version_of(self.plugin)}" if self.plugin else ""
        return f"{import_runtime().__version__}{own}"

    @property
    def can_run(self) -> bool:
        """Without an NPU, Qualcomm's offers the CPU as a device, to compile on."""
        return self.name != QNN or not self.plugin or self.device.device.type.name != "CPU"

    @property
    def runs_on_cpu(self) -> bool:
        return self.can_run and self.device is not None and self.device.device.type.name == "CPU"

    def listed(self) -> list[tuple[str, Mapping[str, str]]]:
        """For `InferenceSession`. What TensorRT declines is better left to CUDA than to the CPU."""
        gpu = {key: value for key, value in self.settings.items() if key == "device_id"}
        return [
            (self.name, self.settings),
            *[(CUDA, {"use_tf32": "0", **gpu})] * (self.name == TENSORRT),
        ]


def find_provider(options: Options, threads: int = 1) -> Provider:
    """The one that the user asked for. Raises `LookupError`."""
    if package := _plugin_package(options):
        return _from_plugin(package, options, threads)
    available: list[str] = import_runtime().get_available_providers()
    for name in filter(options.names_provider, available):
        if name in ON_CUDA:
            _preload_cuda()
        if name == OPENVINO:
            return Provider(name, _openvino_settings(options, threads))
        return Provider(name, _defaults(options) | options.typed_settings)
    short = ", ".join(name.removesuffix("ExecutionProvider").lower() for name in available)
    raise LookupError(f"this onnxruntime has no provider '{options.provider}', only {short}")


def precision(options: Options) -> str:
    """The arithmetic that a provider uses for float32 tensors."""
    settings = _defaults(options) | options.typed_settings
    switches = {"trt_fp16_enable": "fp16", "trt_bf16_enable": "bf16", "use_tf32": "tf32"}
    for key, lower in switches.items():
        if settings.get(key, "").lower() in ("1", "true"):
            return lower
    if options.names_provider(TENSORRT) and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0":
        return "tf32"  # It has no setting against that.
    is_half = {
        QNN: True,
        COREML: settings.get("ModelFormat") != "MLProgram",
        OPENVINO: _openvino_device(options).startswith("NPU")
        or settings.get("precision", "").upper() == "FP16",
    }
    return (
        "fp16" if any(is_half[name] for name in is_half if options.names_provider(name)) else "fp32"
    )


def is_static_only(options: Options) -> bool:
    on_intels_npu = options.names_provider(OPENVINO) and _openvino_device(options).startswith("NPU")
    return options.names_provider(QNN) or on_intels_npu


def _defaults(options: Options) -> dict[str, str]:
    """Left to themselves, these two compute below float32."""
    exact = {CUDA: {"use_tf32": "0"}, COREML: {"ModelFormat": "MLProgram"}}
    return next((dict(each) for name, each in exact.items() if options.names_provider(name)), {})


def _plugin_package(options: Options) -> str | None:
    name = options.provider.lower().removesuffix("executionprovider")
    if options.names_provider(CPU) or not name.isidentifier():
        return None
    packages = filter(importlib.util.find_spec, (f"onnxruntime_ep_{name}", f"onnxruntime_{name}"))
    return next((p for p in packages if hasattr(_imported(p), "get_ep_name")), None)


def _version_of(package: str) -> str:
    found = (each.version for each in metadata.distributions(name=package))
    return next(found, "of an unknown version")


def _imported(package: str) -> Any:
    import_runtime().disable_telemetry_events()  # On Windows, plugins report through it.
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    return importlib.import_module(package)


@functools.cache
def _devices(package: str) -> list[Any]:
    ort, plugin = import_runtime(), _imported(package)
    if not hasattr(ort, "get_ep_devices"):
        raise LookupError(f"onnxruntime {ort.__version__} is too old to load {package}")
    name = plugin.get_ep_name()
    if all(each.ep_name != name for each in ort.get_ep_devices()):  # The application may have.
        ort.register_execution_provider_library(name, plugin.get_library_path())
    return [each for each in ort.get_ep_devices() if each.ep_name == name]


def _from_plugin(package: str, options: Options, threads: int) -> Provider:
    plugin, devices, settings = _imported(package), _devices(package), options.typed_settings
    if (name := plugin.get_ep_name()) == OPENVINO:
        wanted = _openvino_device(options)
        devices = [each for each in devices if each.ep_metadata.get("ov_device") == wanted]
        settings = _openvino_settings(options, threads)
        settings = {k: v for k, v in settings.items() if k not in ("device_type", "precision")}
    if not devices:
        raise LookupError(f"{package} finds no such device here")
    device = min(devices, key=lambda each: each.device.type.name != "NPU")
    if name == QNN:
        # A device knows its own chip.
        soc = options.soc or (DEFAULT_SOC if device.device.type.name == "CPU" else None)
        settings = (
            {"backend_path": plugin.get_qnn_htp_path()}
            | ({"soc_model": soc} if soc else {})
            | settings
        )
    return Provider(name, settings, package, device)


def _openvino_settings(options: Options, threads: int) -> dict[str, str]:
    """Left to itself it would take every core, and bf16 where there is that."""
    typed, kind = options.typed_settings, _openvino_device(options).partition(".")[0]
    hints = {"INFERENCE_PRECISION_HINT": precision(options).replace("fp", "f")}
    if kind == "CPU":
        hints |= {"INFERENCE_NUM_THREADS": str(threads), "ENABLE_CPU_PINNING": "NO"}
    try:
        config = json.loads(typed.get("load_config", "{}"))
        config[kind] = config.get(kind, {}) | hints
    except (ValueError, TypeError, AttributeError):
        raise LookupError("load_config must be JSON, with an object for each device") from None
    return typed | {"load_config": json.dumps(config)}


def _openvino_device(options: Options) -> str:
    return options.typed_settings.get("device_type", "CPU").upper()


@functools.cache
def _preload_cuda() -> None:
    """Nothing else finds the libraries that pip or PyTorch installed."""
    if preload := getattr(import_runtime(), "preload_dlls", None):
        preload()
