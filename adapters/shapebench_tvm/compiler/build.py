"""Building an artifact."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir
import tvm
from tvm.relax.frontend.onnx import from_onnx

from shapebench.backend import BuildJob, Notes
from shapebench_tvm.artifact import ARCHIVE, LIBRARY, Program, Step, write_weights
from shapebench_tvm.compiler import dtypes
from shapebench_tvm.compiler.assembler import assemble
from shapebench_tvm.compiler.cpu_target import CpuTarget
from shapebench_tvm.compiler.importer import Importer
from shapebench_tvm.compiler.operators.fallback import importer_declines
from shapebench_tvm.compiler.pipeline import compile_module
from shapebench_tvm.compiler.tensors.tensor import Array
from shapebench_tvm.machine import Machine
from shapebench_tvm.options import TvmOptions

OURS = "It uses shapebench's schedules, with fast exp, tanh and erf."
STOCK = "This is TVM as it comes: no fusion, no schedules, one thread."


@dataclass(frozen=True)
class _Compiled:
    executable: Any
    facts: dict[str, str]
    remarks: list[str]
    weights: list[Array] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)


def build(job: BuildJob, options: TvmOptions, out: Path) -> Notes:
    machine = Machine.of(job.target)
    cpu, is_stock = CpuTarget.of(options, job.resources, machine), options.schedule == "stock"
    if options.target == "host":
        linker = machine.linker()
        with tempfile.TemporaryDirectory(dir=out) as objects:
            compiled = _stock(job, cpu) if is_stock else _scheduled(job, cpu, Path(objects))
            addons = sorted(map(str, Path(objects).iterdir()))
            compiled.executable.export_library(str(out / LIBRARY), cc=linker, addons=addons)
    else:
        compiled = (_stock if is_stock else _scheduled)(job, cpu)
        compiled.executable.export_library(str(out / ARCHIVE))
    program = Program(
        inputs=[spec.name for spec in job.inputs],
        weights=write_weights(out, compiled.weights, apart=job.resources.bundled),
        steps=compiled.steps,
        instruction_sets=sorted(cpu.features),
        parallel=cpu.threads > 1 and not is_stock,
        facts={"schedules": options.schedule, "cpu": cpu.name, **compiled.facts},
        remarks=compiled.remarks,
    )
    program.write(out)
    # With a named CPU, `load` checks for just the instruction sets that it has.
    is_tied = options.target == "host" and not options.cpu
    return Notes("fp32", None, program.facts, tuple(program.remarks), is_tied)


def _scheduled(job: BuildJob, cpu: CpuTarget, objects: Path | None = None) -> _Compiled:
    importer = Importer(ir.load(job.model), job, cpu)
    module, weights, steps = assemble(cpu, importer.inputs, importer.body)
    facts, remarks = {"fast_math": "exp, tanh, erf", "vector_lanes": str(cpu.lanes)}, [OURS]
    if slow := ", ".join(f"{n} {kind}" for kind, n in sorted(importer.fallbacks.items())):
        facts["fallbacks"] = slow
        remarks.append(f"These nodes have no schedule and fell back to plain loops: {slow}.")
    return _Compiled(compile_module(module, cpu.target, objects), facts, remarks, weights, steps)


def _stock(job: BuildJob, cpu: CpuTarget) -> _Compiled:
    model = onnx.load(job.model)
    for port in (*model.graph.input, *model.graph.output):
        dtypes.stored(port.type.tensor_type.elem_type)
    with importer_declines("stock TVM cannot import it"):
        module = from_onnx(model)
    return _Compiled(tvm.compile(module, cpu.target), {}, [STOCK])
