"""TVM's name for the CPU that a build is for."""

import re
from typing import Any

from tvm.target import Target, codegen

from shapebench.backend import Unsupported
from shapebench_tvm import host
from shapebench_tvm.machine import Machine
from shapebench_tvm.options import TvmOptions

_ALIASES = {"arm64": "aarch64", "i686": "i386"}


def target_of(options: TvmOptions, machine: Machine) -> Any:
    return Target("c") if options.target == "c" else _llvm_target(options, machine)


def cpu_name(target: Any) -> str:
    return "C source" if target.kind.name == "c" else str(target.attrs["mcpu"])


def features_of(target: Any) -> frozenset[str]:
    """The instruction sets that matter to kernels, and that it has."""
    names = [] if target.kind.name == "c" else [*host.INSTRUCTION_SETS, "avxvnni", "neon", "sse2"]
    return frozenset(name for name in names if codegen.target_has_features(name, target))


def _llvm_target(options: TvmOptions, machine: Machine) -> Any:
    here = options.target == "host"
    triple = machine.triple if here else options.target
    # TVM would crash on an architecture that it lacks.
    family, built_in = (
        re.sub(r"(?<=arm|umb)v\d.*", "", triple.split("-")[0]),
        codegen.llvm_get_targets(),
    )
    if _ALIASES.get(family, family) not in built_in:
        names = ", ".join(sorted(built_in))
        raise Unsupported(f"TVM's LLVM has no code generator for {triple}. It has: {names}")
    cpus = codegen.llvm_get_cpu_archlist(Target({"kind": "llvm", "mtriple": triple}))
    if options.cpu and options.cpu not in cpus:
        raise Unsupported(f"LLVM knows no CPU {options.cpu} for {triple}: {', '.join(cpus)}")
    baseline = next((c for c in ["x86-64", "generic-rv64", "generic"] if c in cpus), cpus[0])
    cpu = options.cpu or (machine.cpu if here else baseline)
    settings = {"kind": "llvm", "mtriple": triple, "mcpu": cpu}
    if not here or options.cpu:
        return Target(settings)
    target = Target(settings)
    hidden = [n for n in machine.missing if codegen.target_has_features(n, target)]
    return Target({**settings, "mattr": [f"-{name}" for name in sorted(hidden)]})
