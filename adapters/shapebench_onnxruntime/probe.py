"""Whether ONNX Runtime works here, with remedies that never put one of its builds over another."""

import re
from dataclasses import replace
from importlib import metadata

from shapebench.backend import Probe, Resources
from shapebench_onnxruntime.layout import tiny_model
from shapebench_onnxruntime.offload import logged
from shapebench_onnxruntime.options import Options
from shapebench_onnxruntime.providers import ON_CUDA, OPENVINO, QNN, TENSORRT, find_provider
from shapebench_onnxruntime.settings import Settings

# Each of these installs the folder `onnxruntime`, and installers do not see the clash.
_PACKAGES = ("onnxruntime", "onnxruntime-gpu", "onnxruntime-directml", "onnxruntime-openvino")
_PLUGINS = {QNN: "onnxruntime-qnn", OPENVINO: "onnxruntime-ep-openvino"}


def probe(options: Options) -> Probe:
    installed = [name for name in _PACKAGES if any(metadata.distributions(name=name))]
    remarks = (_clash(installed),) if len(installed) > 1 else ()
    try:
        provider = find_provider(options)
    except ImportError as error:
        remedy = "pip install onnxruntime"
        if installed:
            remedy = f"Check the libraries that {installed[-1]} needs, or install it again."
        return Probe.unavailable(f"cannot import it: {error}", remedy, remarks)
    except LookupError as error:
        remedy = (
            "Keep the package that has it, such as onnxruntime-gpu, in an environment without "
            "onnxruntime, and add python=FOLDER to the backend's options."
        )
        for name in filter(options.names_provider, _PLUGINS):
            remedy = f"It needs its device, and: pip install {_PLUGINS[name]}"
        return Probe.unavailable(str(error), remarks[0] if remarks else remedy)
    if provider.name in ON_CUDA and (problem := _why_not_started(options)):
        remedy = "Check the driver, and: pip install 'onnxruntime-gpu[cuda,cudnn]'"
        remedy += ". Put TensorRT 10's libraries on the path too." * (provider.name == TENSORRT)
        return Probe.unavailable(problem, remedy, remarks)
    found = Probe(provider.version, provider.short_name, remarks=remarks)
    if provider.can_run:
        return found
    problem = f"it is compiled for chip {provider.settings['soc_model']}, and there is no NPU here"
    return replace(found, can_run=False, problem=problem, remedy="Run it on one, with --on.")


def _why_not_started(options: Options) -> str | None:
    """Such a provider is listed whether or not its libraries load."""
    with logged() as log:
        try:
            Settings.of(options, Resources(), optimized=True).open(tiny_model(b"Relu"))
            return None
        except Exception as error:
            failure = str(error)
    missing = re.search(r"with error: (.*)", log[0] + failure)
    return f"{failure}: {missing[1].strip()}" if missing else failure


def _clash(installed: list[str]) -> str:
    # Removing one takes the files of the other with it, so both must go first.
    wanted = f"{installed[-1]}=={metadata.version(installed[-1])}"
    return (
        f"{' and '.join(installed)} have overwritten each other. In their environment, run: "
        f"pip uninstall -y {' '.join(installed)} && pip install {wanted}"
    )
