"""A model as TVM itself would compile it."""

from pathlib import Path
from typing import Any

import onnx_ir as ir
import tvm
from tvm import relax

from shapebench.backend import BuildJob
from shapebench_tvm import widening
from shapebench_tvm.artifact import Compiled
from shapebench_tvm.options import TvmOptions
from shapebench_tvm.upstream.importer import import_model

STOCK = "This is TVM as it comes: no fusion, no schedules, one thread."
FUSED = "This is TVM's default pipeline: it fuses, but has no schedules, and one thread."


def compile_model(job: BuildJob, options: TvmOptions, target: Any, _: Path | None) -> Compiled:
    compiled = _compile(import_model(job.model), job, options, target)
    compiled.remarks.extend(widening.of_quantized(ir.load(job.model).graph))
    return compiled


def _compile(module: Any, job: BuildJob, options: TvmOptions, target: Any) -> Compiled:
    if options.schedule == "stock":
        return Compiled(tvm.compile(module, target), False, {}, [STOCK])
    if options.schedule == "fused":
        pipeline = relax.get_default_pipeline(target)
        return Compiled(tvm.compile(module, target, relax_pipeline=pipeline), False, {}, [FUSED])
    from shapebench_tvm.upstream.tuning import tuned  # It needs further packages.

    return tuned(module, target, job, options.tuning_seconds)
