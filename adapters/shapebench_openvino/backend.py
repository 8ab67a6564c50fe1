"""The artifact is an exported compiled model, or OpenVINO IR for a device that cannot export."""

import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from pprint import pformat
from typing import Any

import numpy as np

from shapebench.backend import Backend, BuildJob, Feature, Kernel, Notes, Probe, Resources, Session
from shapebench_openvino import counters, devices
from shapebench_openvino.forking import warn_if_threads_are_lost
from shapebench_openvino.narrowing import decline_types, overflow_remarks
from shapebench_openvino.options import Options
from shapebench_openvino.runtime import (
    core,
    explained,
    import_runtime,
    plain_errors,
    read_onnx,
)
from shapebench_openvino.session import Request

_BLOB, _IR, _PORTS = "model.blob", "model.xml", "openvino.json"
_OUTLINE = "outline.json"

_EXAMPLE = """\
import os
from pathlib import Path

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
import openvino as ov

DEVICE = {device!r}
# The artifact does not remember these. Without them it may run at a lower precision.
CONFIG = {config}
INPUTS = {inputs!r}  # OpenVINO may rename inputs, so they go by position.


def load(folder: Path):
    request = ov.Core().{opening}.create_infer_request()

    def run(feeds):
        # OpenVINO cuts 64-bit integers to 32 bits. The next call overwrites the outputs.
        tensors = [ov.Tensor(feeds[name], feeds[name].flags.carray) for name in INPUTS]
        return list(request.infer(tensors, share_outputs=True).values())

    return run
"""


class OpenVino(Backend[Options]):
    api_version = 1
    features = frozenset(Feature)
    # It reads most of the others too, but ignores some of their attributes and inputs.
    fused_operators = frozenset({"com.microsoft.MatMulNBits"})

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.precision = options.precision
        self._device = options.device_name
        self.fork_safe = self._device == "CPU"
        self._is_npu = self._device.partition(".")[0] == "NPU"
        if self._is_npu:
            self.features -= {Feature.DYNAMIC_SHAPES, Feature.VALUE_DEPENDENT_SIZES}

    def probe(self) -> Probe:
        try:
            version = import_runtime().__version__.partition("-")[0]
        except ImportError as error:
            missing = error.name == "openvino"
            problem = "not installed" if missing else f"cannot import it: {error}"
            return Probe.unavailable(problem, 'pip install "openvino>=2026.5"')
        try:
            hardware = devices.hardware(self._device)
            names = [core().get_property(each, "FULL_DEVICE_NAME") for each in hardware]
        except RuntimeError as error:
            present = ", ".join(core().available_devices)
            problem = f"no device {self._device}: {explained(error)}"
            return Probe.unavailable(problem, f"Install its driver, or choose from: {present}.")
        if self._is_npu and self.precision != "fp16":
            return Probe.unavailable(f"an NPU has no {self.precision}", "Add precision=fp16.")
        # The core checks that a CPU suits an artifact. Other devices must be the same model.
        device = "CPU" if self._device == "CPU" else f"{self._device} ({', '.join(names)})"
        return Probe(version, device, remarks=self._precision_remarks(hardware[0]))

    def _precision_remarks(self, hardware: str) -> tuple[str, ...]:
        own = devices.own_precision(hardware)
        if self.precision != "fp32" or own not in ("bf16", "fp16"):
            return ()
        device = "" if self._device == "CPU" else f"device={self.options.device},"
        return (
            f"Left to itself, OpenVINO would run in {own} here. "
            f"Add that lossy row with -b openvino:{device}precision={own}",
        )

    def build(self, job: BuildJob, out: Path) -> Notes:
        decline_types((*job.inputs, *job.outputs))
        with plain_errors():
            model, last_nodes = read_onnx(job.model)
            if (len(model.inputs), len(model.outputs)) != (len(job.inputs), len(job.outputs)):
                raise RuntimeError("OpenVINO changed the number of inputs or outputs")
            remarks = overflow_remarks(model)
            outline = counters.outline(model, last_nodes)
            (out / _OUTLINE).write_text(json.dumps(outline), encoding="utf-8")
            config = devices.config(self.options, job.resources)
            compiled = core().compile_model(model, self._device, config)
            if devices.can_export(self._device):
                stream = io.BytesIO()  # A file object is refused.
                compiled.export_model(stream)
                (out / _BLOB).write_bytes(stream.getbuffer())
            else:
                import_runtime().save_model(model, out / _IR, compress_to_fp16=False)
                remarks += (f"{self._device} cannot save its work, so it compiles at each load.",)
        inputs = {port.name: port.dtype for port in job.inputs}
        ports = {"version": 1, "inputs": inputs, "outputs": [port.dtype for port in job.outputs]}
        (out / _PORTS).write_text(json.dumps(ports), encoding="utf-8")
        return replace(devices.read_back(compiled), remarks=remarks)

    def load(self, artifact: Path, resources: Resources) -> Session:
        warn_if_threads_are_lost(resources.threads)
        return self._open(artifact, devices.config(self.options, resources))

    def profile(
        self, artifact: Path, resources: Resources, feeds: Mapping[str, Any], calls: int
    ) -> Sequence[Kernel]:
        config = devices.config(self.options, resources) | {"PERF_COUNT": True}
        session = self._open(artifact, config)
        outline = json.loads((artifact / _OUTLINE).read_bytes())
        with plain_errors():
            return counters.kernels(session, feeds, calls, outline)

    def _open(self, artifact: Path, config: Mapping[str, Any]) -> Request:
        mapped = None
        with plain_errors():
            if (artifact / _BLOB).exists():
                mapped = np.memmap(artifact / _BLOB, np.uint8, "c")
                blob = import_runtime().Tensor(mapped, shared_memory=True)
                compiled = core().import_model(blob, self._device, config)
            else:
                compiled = core().compile_model(artifact / _IR, self._device, config)
            return Request(
                compiled, _ports(artifact)["inputs"], devices.read_back(compiled), mapped
            )

    def candidates(self) -> Sequence[Mapping[str, object]]:
        return (
            {"snippets": False},
            {"pinning": True},
            {"shape_cache": 200},
            {"shape_cache": 0},
            {"hint": "throughput"},
            {"streams": 1},
            {"streams": 2},
        )

    def example(self, artifact: Path, resources: Resources) -> str | None:
        ports = _ports(artifact)
        if "bfloat16" in (*ports["inputs"].values(), *ports["outputs"]):
            return None
        if (artifact / _BLOB).exists():
            opening = f"import_model((folder / {_BLOB!r}).read_bytes(), DEVICE, CONFIG)"
        else:
            opening = f"compile_model(folder / {_IR!r}, DEVICE, CONFIG)"
        return _EXAMPLE.format(
            device=self._device,
            config=pformat(devices.config(self.options, resources), sort_dicts=False).replace(
                "\n", "\n" + " " * len("CONFIG = ")
            ),
            inputs=list(ports["inputs"]),
            opening=opening,
        )


def _ports(artifact: Path) -> Any:
    return json.loads((artifact / _PORTS).read_text(encoding="utf-8"))
