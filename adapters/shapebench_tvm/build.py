"""Building an artifact, with shapebench's kernels or with TVM's own."""

import importlib
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from shapebench.backend import BuildJob, Notes
from shapebench_tvm.artifact import ARCHIVE, LIBRARY, Compiled, Program, write_weights
from shapebench_tvm.machine import Machine
from shapebench_tvm.options import TvmOptions
from shapebench_tvm.targets import cpu_name, features_of, target_of

Compiler = Callable[[BuildJob, TvmOptions, Any, Path | None], Compiled]
"""From the target too, and a folder for any object files to link with the result."""


def compiler(options: TvmOptions) -> Compiler:
    """Ours works with one version of TVM, so it is imported only when it is wanted."""
    package = "compiler" if options.schedule == "shapebench" else "upstream"
    found: Compiler = importlib.import_module(f"shapebench_tvm.{package}.build").compile_model
    return found


def build(job: BuildJob, options: TvmOptions, out: Path) -> Notes:
    machine, compile_model = Machine.of(job.target), compiler(options)
    target = target_of(options, machine)
    if options.target == "host":
        linker = machine.linker()
        with tempfile.TemporaryDirectory(dir=out) as objects:
            compiled = compile_model(job, options, target, Path(objects))
            addons = sorted(map(str, Path(objects).iterdir()))
            compiled.executable.export_library(str(out / LIBRARY), cc=linker, addons=addons)
    else:
        compiled = compile_model(job, options, target, None)
        compiled.executable.export_library(str(out / ARCHIVE))
    program = Program(
        inputs=[spec.name for spec in job.inputs],
        weights=write_weights(out, compiled.weights, apart=job.resources.bundled),
        steps=compiled.steps,
        instruction_sets=sorted(features_of(target)),
        parallel=compiled.parallel,
        facts={"schedules": options.schedule, "cpu": cpu_name(target), **compiled.facts},
        remarks=compiled.remarks,
    )
    program.write(out)
    # With a named CPU, `load` checks for just the instruction sets that it has.
    is_tied = options.target == "host" and not options.cpu
    return Notes("fp32", None, program.facts, tuple(program.remarks), is_tied)
