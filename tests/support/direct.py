"""Calling an adapter in this process, with no worker and no rewriting of the graph."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx

from shapebench.backend import BuildJob, Resources, TensorSpec


def parse(text, ir_version=10, opset=21):
    header = f'<ir_version: {ir_version}, opset_import: ["": {opset}, "custom": 1]>'
    return onnx.parser.parse_model(header + text)


def specs(values):
    def spec(value):
        tensor = value.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type or onnx.TensorProto.FLOAT)
        shape = tuple(dim.dim_param or dim.dim_value for dim in tensor.shape.dim)
        return TensorSpec(value.name, "str" if dtype.kind == "O" else dtype.name, shape)

    return tuple(map(spec, values))


def build(backend, model, parent, **job):
    """Return the artifact's folder and the build's notes. `model` may be ONNX text."""
    model = parse(model) if isinstance(model, str) else model
    folder = Path(tempfile.mkdtemp(dir=parent))
    source, out = folder / "source.onnx", folder / "artifact"
    onnx.save(model, source)
    out.mkdir()
    inputs, outputs = specs(model.graph.input), specs(model.graph.output)
    return out, backend.build(BuildJob(source, inputs, outputs, **job), out)


def session(backend, model, parent, **job):
    artifact, _ = build(backend, model, parent, **job)
    return backend.load(artifact, job.get("resources", Resources()))


def profile(backend, model, parent, feeds, **job):
    artifact, _ = build(backend, model, parent, **job)
    return backend.profile(artifact, Resources(), feeds, 5)


def setting_when_imported(variable, runtime, package, backend):
    """What the variable holds, in a process that began without it, as the runtime first loads."""
    code = f"""
import os, sys
import {package}
assert {runtime!r} not in sys.modules, "importing the adapter imported its runtime"

class Watcher:
    def find_spec(name, path=None, target=None):
        if name == {runtime!r}:
            print(os.environ.get({variable!r}), flush=True)
            os._exit(0)  # The runtime never loads, whatever the setting.

sys.meta_path.insert(0, Watcher)
{package}.{backend}({package}.Options()).probe()
"""
    environment = {key: value for key, value in os.environ.items() if key != variable}
    return subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip()
