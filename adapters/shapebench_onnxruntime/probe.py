"""Whether ONNX Runtime works here, with remedies that never put one of its builds over another."""

from importlib import metadata

from shapebench.backend import Probe
from shapebench_onnxruntime.options import Options
from shapebench_onnxruntime.runtime import import_runtime
from shapebench_onnxruntime.settings import find_provider

# Each of these installs the folder `onnxruntime`, and installers do not see the clash.
_PACKAGES = ("onnxruntime", "onnxruntime-gpu", "onnxruntime-directml", "onnxruntime-openvino")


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
        return Probe.unavailable(str(error), remarks[0] if remarks else remedy)
    device = provider.removesuffix("ExecutionProvider")
    return Probe(import_runtime().__version__, device, remarks=remarks)


def _clash(installed: list[str]) -> str:
    # Removing one takes the files of the other with it, so both must go first.
    wanted = f"{installed[-1]}=={metadata.version(installed[-1])}"
    return (
        f"{' and '.join(installed)} have overwritten each other. In their environment, run: "
        f"pip uninstall -y {' '.join(installed)} && pip install {wanted}"
    )
