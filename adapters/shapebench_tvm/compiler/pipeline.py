"""From a Relax module to an executable."""

import functools
from typing import Any

import tvm
from tvm import relax, tirx
from tvm.relax.backend.cpu_generic import pipeline as generic
from tvm.tirx.compilation_pipeline import register_tir_pipeline

from shapebench_tvm.compiler.schedules.kernel import SCHEDULED

_NAME = "shapebench"


def compile_module(module: Any, target: Any) -> Any:
    register_tir_pipeline(_NAME, _lowering)
    with target:
        module = _apply(
            module,
            *generic.library_dispatch_passes(target),
            relax.transform.LegalizeOps(),
            *generic.dataflow_lower_passes(target),
            *generic.finalize_passes(target),
        )
    return relax.build(module, target, relax_pipeline=None, tir_pipeline=_NAME)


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


def _apply(module: Any, *passes: Any) -> Any:
    return functools.reduce(lambda result, step: step(result), passes, module)
