"""The artifact is a serialized engine, which suits one TensorRT version and one model of GPU."""

import re
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from shapebench.backend import Backend, BuildJob, Feature, Kernel, Notes, Probe, Resources, Session
from shapebench_tensorrt.options import Options
from shapebench_tensorrt.probe import probe
from shapebench_tensorrt.record import PLAN, Record

_LOAD = """\
def load(folder: Path):
    \"""Built by TensorRT {record.tensorrt}, for {record.gpu!r} only.\"""
    return Runner(
        open_engine(folder / {plan!r}, gpu={options.gpu}),
        inputs={record.inputs!r},
        outputs={record.outputs!r},
        gpu={options.gpu},
        graphs={options.cuda_graph},
    ).run
"""


class TensorRt(Backend[Options]):
    api_version = 1
    fork_safe = False
    features = frozenset(Feature)
    opsets = range(9, 25)

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.precision = "tf32" if options.tf32 else "fp32"

    def probe(self) -> Probe:
        return probe(self.options.gpu)

    def build(self, job: BuildJob, out: Path) -> Notes:
        here = self._usable()
        from shapebench_tensorrt.builder import build_engine

        name = re.sub(r"[^\w.]+", "-", f"tensorrt {here.version} {here.device} timings")
        timings = job.cache / name if job.cache else None
        inputs, precision = build_engine(job, self.options, out / PLAN, timings)
        outputs = [port.name for port in job.outputs]
        size = (out / PLAN).stat().st_size
        Record(here.version, here.device, precision, inputs, outputs, size).write(out)
        return Notes(precision=precision, facts={"gpu": here.device}, tied_to_cpu=False)

    def load(self, artifact: Path, resources: Resources) -> Session:
        engine, record = self._open(artifact)
        from shapebench_tensorrt.session import EngineSession

        return EngineSession(engine, record, self.options)

    def profile(
        self, artifact: Path, resources: Resources, feeds: Mapping[str, Any], calls: int
    ) -> Sequence[Kernel]:
        engine, record = self._open(artifact)
        from shapebench_tensorrt.profiler import kernels

        return kernels(engine, record, self.options.gpu, feeds, calls)

    def _open(self, artifact: Path) -> tuple[Any, Record]:
        here, record = self._usable(), Record.read(artifact)
        if (record.tensorrt, record.gpu) != (here.version, here.device):
            raise RuntimeError(
                f"the engine is for TensorRT {record.tensorrt} on {record.gpu}, "
                f"not {here.version} on {here.device}; build it again here"
            )
        from shapebench_tensorrt.engine import open_engine

        return open_engine(artifact / PLAN, self.options.gpu), record

    def candidates(self) -> Sequence[Mapping[str, object]]:
        return ({"level": 5}, {"level": 4}, {"cuda_graph": False}, {"workspace_mb": 256})

    def example(self, artifact: Path, resources: Resources) -> str:
        # These modules need nothing of ours but each other, so the example is the code measured.
        modules = [files(__package__) / f"{name}.py" for name in ("memory", "engine", "runner")]
        source = "\n\n".join(module.read_text(encoding="utf-8") for module in modules)
        source = re.sub(rf"^from {__package__}\b.*\n", "", source, flags=re.MULTILINE)
        load = _LOAD.format(record=Record.read(artifact), options=self.options, plan=PLAN)
        return f"{source}\n\n{load}"

    def _usable(self) -> Probe:
        here = self.probe()
        if here.problem:
            raise RuntimeError(f"TensorRT is unavailable: {here.problem}")
        return here
