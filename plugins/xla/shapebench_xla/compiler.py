"""From an ONNX file to a serialized executable."""

from typing import Any

import jax
import jax.numpy as jnp
import onnx_ir as ir
from jax.experimental.serialize_executable import serialize

from shapebench.backend import BuildJob
from shapebench.lowering import lower, require_types
from shapebench_xla.rules import RULES

_TYPES = {"bool", "bfloat16", "float16", "float32", "float64"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def compile_model(job: BuildJob) -> Any:
    graph = ir.load(job.model).graph
    require_types(graph, _TYPES)

    def model(*inputs: Any) -> list[Any]:
        # As arguments and not constants, the weights of convolutions are laid out at every call.
        return lower(graph, inputs, RULES, jnp.asarray)

    with jax.enable_x64(True):
        ports = [jax.ShapeDtypeStruct(port.shape, port.dtype) for port in job.inputs]
        return serialize(jax.jit(model).lower(*ports).compile())
