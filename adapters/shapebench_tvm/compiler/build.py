"""A model as an executable for TVM's virtual machine, with shapebench's kernels."""

from pathlib import Path
from typing import Any

import onnx_ir as ir

from shapebench.backend import BuildJob
from shapebench_tvm.artifact import Compiled
from shapebench_tvm.compiler.assembler import assemble
from shapebench_tvm.compiler.cpu_target import CpuTarget
from shapebench_tvm.compiler.importer import Importer
from shapebench_tvm.compiler.pipeline import compile_module
from shapebench_tvm.options import TvmOptions


def compile_model(
    job: BuildJob, options: TvmOptions, target: Any, objects: Path | None
) -> Compiled:
    cpu = CpuTarget.of(options, job.resources, target)
    importer = Importer(ir.load(job.model), job, cpu)
    module, weights, steps = assemble(cpu, importer.inputs, importer.body)
    facts = {"fast_math": "exp, tanh, erf", "vector_lanes": str(cpu.lanes)}
    remarks = importer.remarks
    if slow := ", ".join(f"{n} {kind}" for kind, n in sorted(importer.fallbacks.items())):
        facts["fallbacks"] = slow
        remarks.append(f"These nodes have no schedule and fell back to plain loops: {slow}.")
    executable = compile_module(module, target, objects)
    return Compiled(executable, cpu.threads > 1, facts, remarks, weights, steps)
