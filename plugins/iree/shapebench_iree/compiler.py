"""From an ONNX file, through MLIR, to a module for this CPU."""

import io
import re
from pathlib import Path

import onnx
from iree.compiler import CompilerToolError, compile_str, ir
from iree.compiler.extras import onnx_importer

from shapebench.backend import Unsupported

FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    # The default is a generic CPU, and several times slower.
    "--iree-llvmcpu-target-cpu=host",
    # Packed matrix products, and convolutions turned into them.
    "--iree-opt-data-tiling",
    "--iree-opt-experimental-early-data-tiling",
    "--iree-global-opt-use-im2col-for-convs",
    # A tiled LayerNorm needs more than the default.
    "--iree-llvmcpu-stack-allocation-limit=131072",
    "--iree-input-demote-f64-to-f32=false",
)


def compile_model(source: Path, module: Path, flags: tuple[str, ...]) -> None:
    try:
        compile_str(
            _to_mlir(source),
            input_type="onnx",
            extra_args=[*FLAGS, *flags],
            output_file=str(module),
        )
    except CompilerToolError as error:
        raise _explained(str(error)) from error


def _to_mlir(source: Path) -> bytes:
    model = onnx.load(source)
    if foreign := {f"{node.domain}.{node.op_type}" for node in model.graph.node if node.domain}:
        raise Unsupported(f"it cannot import {', '.join(sorted(foreign))}")
    model.graph.name = "main"  # It names the function.
    info = onnx_importer.ModelInfo(model)
    module = info.create_module(context=ir.Context()).operation
    try:
        onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
    except onnx_importer.OnnxImportError as error:
        raise Unsupported(f"it cannot import the model: {error}") from error
    module.write_bytecode(buffer := io.BytesIO())
    return buffer.getvalue()


def _explained(diagnostics: str) -> Exception:
    """The first error, without the program that the compiler prints after it."""
    first = re.search(r"error: (.*)", diagnostics)
    cause = first[1][:300] if first else "the compiler crashed"
    if "failed to legalize" not in cause:
        return RuntimeError(cause)
    operator = re.search(r"""["']onnx\.(\w+)""", diagnostics)
    return Unsupported(f"it cannot compile this {operator[1]}" if operator else cause)
