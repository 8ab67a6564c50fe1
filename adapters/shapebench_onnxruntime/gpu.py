"""What a session on an NVIDIA GPU holds there, and how long it computes."""

import contextlib
import csv
import os
import subprocess
import time
import weakref
from collections.abc import Mapping
from typing import Any

from shapebench_onnxruntime.runtime import import_runtime


class GpuMeter:
    def __init__(self, session: Any, device: tuple[str, int]) -> None:
        self._session, self._device = session, device
        _meters.add(self)

    def device_ms(self, feeds: Mapping[str, Any]) -> float:
        """One more call, whose inputs and outputs stay on the device. It includes launching."""
        binding, value = self._session.io_binding(), import_runtime().OrtValue
        for name, feed in feeds.items():
            binding.bind_ortvalue_input(name, value.ortvalue_from_numpy(feed, *self._device))
        for output in self._session.get_outputs():
            binding.bind_output(output.name, *self._device)
        binding.synchronize_inputs()
        start = time.perf_counter()
        self._session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        return 1e3 * (time.perf_counter() - start)

    def device_mb(self) -> float | None:
        """Its share of the process's, CUDA's context included. A container may hide that."""
        used = (mb for pid, mb in _ask("compute-apps=pid,used_memory") if pid == str(os.getpid()))
        return sum(map(float, filter(str.isdigit, used))) / len(_meters) or None


_meters = weakref.WeakSet[GpuMeter]()


def gpu_name() -> str | None:
    """Of the one that this process uses. CUDA and nvidia-smi may number them differently."""
    own = {name for pid, name in _ask("compute-apps=pid,gpu_name") if pid == str(os.getpid())}
    names = own or {name for (name,) in _ask("gpu=name")}
    return names.pop() if len(names) == 1 else None


def _ask(query: str) -> list[list[str]]:
    command = ["nvidia-smi", f"--query-{query}", "--format=csv,noheader,nounits"]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        said = subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=30
        ).stdout
        return [*filter(None, csv.reader(said.splitlines(), skipinitialspace=True))]
    return []
