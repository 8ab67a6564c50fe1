"""All that is passed to `InferenceSession`, as data: opened here, or written out as an example."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from shapebench.backend import Resources
from shapebench_onnxruntime import locales
from shapebench_onnxruntime.options import Options
from shapebench_onnxruntime.providers import ON_CUDA, Provider, find_provider
from shapebench_onnxruntime.runtime import explained, import_runtime

_LEVELS = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}

_EXAMPLE = """\
import os
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime as ort


def load(folder: Path):
    options = ort.SessionOptions()
    {assignments}
    session = ort.InferenceSession(
        str(folder / {file!r}),
        options,
        providers={providers!r},
        disabled_optimizers={disabled!r},
        enable_fallback=0,
    )
    return lambda feeds: session.run(None, feeds)
"""


@dataclass(frozen=True)
class Settings:
    provider: Provider
    level: str
    disabled: list[str]
    attributes: dict[str, object]
    config: dict[str, str]
    libraries: Sequence[Path]
    remarks: list[str] = field(default_factory=list)
    """What `open` had to do."""

    @classmethod
    def of(
        cls,
        options: Options,
        resources: Resources,
        libraries: Sequence[Path] = (),
        *,
        optimized: bool,
    ) -> "Settings":
        """The settings for a file that has, or has not yet, been optimized."""
        provider = find_provider(options, resources.threads)
        tuned = not options.is_reference  # That gives up speed for a quick, small start.
        attributes: dict[str, object] = {
            # Parallel requests share one pool, and each brings its calling thread.
            "intra_op_num_threads": max(1, resources.threads - resources.concurrency + 1),
            "enable_cpu_mem_arena": options.arena and tuned,
            # A pattern is one more block in the arena, beside what the first call took.
            "enable_mem_pattern": options.memory_pattern and tuned and not resources.shares_weights,
        }
        config = {}
        if not (options.prepack and tuned):
            config["session.disable_prepacking"] = "1"
        if not options.spinning:
            config["session.intra_op.allow_spinning"] = "0"
        if resources.bundled:  # The next request may be for another session's pool.
            config["session.force_spinning_stop"] = "1"
        if options.aot and not optimized:
            # Otherwise a MatMul with 8-bit weights quantizes its float32 activations too.
            config["session.qdq_matmulnbits_accuracy_level"] = "1"
        level = _LEVELS["none" if optimized else options.optimize]
        disabled = [] if optimized else options.disabled_passes
        return cls(provider, level, disabled, attributes, config, libraries)

    def open(self, model: Path | bytes) -> Any:
        try:
            return self._open(model)
        except RuntimeError as error:
            if not locales.can_mend(error):
                raise
        self.remarks.append(locales.REMARK)
        with locales.standing_in():
            return self._open(model)

    def _open(self, model: Path | bytes) -> Any:
        ort = import_runtime()
        options = ort.SessionOptions()
        options.log_severity_level = 4  # Every error is raised too.
        options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, self.level)
        for name, value in self.attributes.items():
            setattr(options, name, value)
        for key, entry in self.config.items():
            options.add_session_config_entry(key, entry)
        try:
            for library in self.libraries:
                options.register_custom_ops_library(str(library))
            if self.provider.plugin:
                options.add_provider_for_devices([self.provider.device], self.provider.settings)
            session = ort.InferenceSession(
                model,
                options,
                providers=None if self.provider.plugin else self.provider.listed(),
                disabled_optimizers=self.disabled,
                enable_fallback=0,
            )
        except Exception as error:
            raise explained(error) from error
        # A provider whose libraries are missing is dropped with no more than a warning.
        if session.get_providers()[0] != self.provider.name:
            raise RuntimeError(f"{self.provider.name} did not start")
        return session

    def example(self, file: str) -> str:
        lines = ["ort.preload_dlls()"] * (self.provider.name in ON_CUDA)
        lines += [f"options.graph_optimization_level = ort.GraphOptimizationLevel.{self.level}"]
        lines += [f"options.{name} = {value!r}" for name, value in self.attributes.items()]
        lines += [f"options.add_session_config_entry{entry!r}" for entry in self.config.items()]
        names = (f"{path.parent.name}/{path.name}" for path in self.libraries)
        lines += [f"options.register_custom_ops_library(str(folder / {name!r}))" for name in names]
        return _EXAMPLE.format(
            assignments="\n    ".join(lines),
            file=file,
            providers=self.provider.listed(),
            disabled=self.disabled,
        )
