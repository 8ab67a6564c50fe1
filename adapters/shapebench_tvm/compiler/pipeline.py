"""From a Relax module to an executable."""

import functools
import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import tvm
import tvm_ffi
from tvm import relax, tirx
from tvm.relax.backend.cpu_generic import pipeline as generic
from tvm.tirx.compilation_pipeline import register_tir_pipeline

from shapebench_tvm import host
from shapebench_tvm.compiler.schedules.kernel import SCHEDULED
from shapebench_tvm.compiler.tensors.functions import libm
from shapebench_tvm.compiler.tensors.scalars import dtype_of

_NAME = "shapebench"
_SHARES = 12  # Not the number of cores, on which the library must not depend.


def compile_module(module: Any, target: Any, objects: Path | None = None) -> Any:
    """With `objects`, most kernels go to files in that folder, to be linked with the result."""
    register_lowerings()
    with target:
        module = _apply(
            module,
            *generic.library_dispatch_passes(target),
            relax.transform.LegalizeOps(),
            *generic.dataflow_lower_passes(target),
            *generic.finalize_passes(target),
        )
    if target.kind.name == "c":
        for name, function in list(module.functions_items()):
            if isinstance(function, tirx.PrimFunc):
                body = tvm_ffi.structural_map(function.body, (tirx.FloatImm, _spelled_for_c))
                module[name] = function.with_body(body)
    if objects:
        _compile_apart(module, target, objects)
    return relax.build(module, target, relax_pipeline=None, tir_pipeline=_NAME)


def _compile_apart(module: Any, target: Any, objects: Path) -> None:
    """LLVM takes most of a build's time, and has one thread for each module."""
    kernels = [item for item in module.functions_items() if SCHEDULED in item[1].attrs]
    kernels = kernels[1:]  # TVM needs an LLVM module of its own, to learn the target from.
    shares = [dict(kernels[n::_SHARES]) for n in range(min(_SHARES, len(kernels)))]

    def write(number: int, share: Any) -> None:
        built = tirx.build(tvm.IRModule(share, attrs=module.attrs), target, _NAME)
        built.write_to_file(str(objects / f"kernels{number}.o"))

    with ThreadPoolExecutor(host.usable_cpus()) as pool:
        list(pool.map(write, itertools.count(), shares))
    for name, function in kernels:
        module[name] = relax.ExternFunc(str(function.attrs["global_symbol"]))


@functools.cache
def register_lowerings() -> None:
    register_tir_pipeline(_NAME, _lowering)
    tirx.op.register_intrin_lowering("tirx.fabs", "c", f=lambda call: libm("fabs", *call.args))


def _lowering() -> tuple[Any, ...]:
    """Our kernels are already as low as TensorIR goes, and need only an entry point.

    TVM's other passes would take most of a build's time, and simplify `x == x` though x be NaN.
    """
    usual, *finalizers = tirx.get_tir_pipeline("s_tir")

    def lower(module: Any) -> Any:
        ours, theirs = tvm.IRModule(attrs=module.attrs), tvm.IRModule(attrs=module.attrs)
        for name, function in module.functions_items():
            (ours if SCHEDULED in function.attrs else theirs)[name] = function
        ours = _apply(ours, tirx.transform.SplitHostDevice(), tirx.transform.MakePackedAPI())
        ours.update(usual(theirs))
        return ours

    return lower, *finalizers


def _spelled_for_c(number: Any) -> Any:
    """TVM prints seven digits of a number in C source, and `inff` for infinity."""
    value, dtype = number.value, dtype_of(number)
    if value == float(f"{value:e}") and math.isfinite(value):
        return number
    if math.isnan(value):
        return tirx.Sub(*[_spelled_for_c(tirx.const(math.inf, dtype))] * 2)
    fraction, power = math.frexp(value) if math.isfinite(value) else (math.copysign(1, value), 9999)
    digits = tirx.Cast("float64", tirx.const(int(fraction * 2**53), "int64"))
    return tirx.call_pure_extern("float64", "ldexp", digits, power - 53).astype(dtype)


def _apply(module: Any, *passes: Any) -> Any:
    return functools.reduce(lambda result, step: step(result), passes, module)
