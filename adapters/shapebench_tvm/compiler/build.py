"""Building an artifact."""

from pathlib import Path

import onnx
import tvm

from shapebench.backend import BuildJob, Notes
from shapebench_tvm.artifact import LIBRARY, Program, write_weights
from shapebench_tvm.compiler import rules
from shapebench_tvm.options import TvmOptions


def build(job: BuildJob, options: TvmOptions, out: Path) -> Notes:
    model, machine = onnx.load(job.model), rules.Machine.detect(options.cpu)
    if options.schedule == "stock":
        executable, weights = tvm.compile(rules.from_onnx(model), machine.target), []
    else:
        executable, weights, _ = rules.build(model, machine)
    executable.export_library(str(out / LIBRARY))
    facts = {"schedules": options.schedule}
    Program([i.name for i in job.inputs], write_weights(out, weights), [], True, facts, []).write(
        out
    )
    return Notes("fp32", facts=facts)
