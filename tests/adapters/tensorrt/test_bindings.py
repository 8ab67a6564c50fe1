"""The adapter and the double against NVIDIA's real bindings, with no GPU and no libraries.

Needs tensorrt-cu13-bindings, cuda-bindings and a C compiler.
"""

import ast
import builtins
import contextlib
import ctypes
import importlib.metadata
import importlib.resources
import json
import math
import os
import re
import secrets
import statistics
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest

import shapebench.backend
import shapebench_tensorrt

HERE = Path(__file__).parent
NODES = [
    node
    for path in Path(shapebench_tensorrt.__file__).parent.glob("*.py")
    for node in ast.walk(ast.parse(path.read_text()))
]
LINKED_SYMBOLS = (
    *("createInferBuilder_INTERNAL", "createInferRefitter_INTERNAL", "createInferRuntime_INTERNAL"),
    *("createNvOnnxParser_INTERNAL", "createNvOnnxParserRefitter_INTERNAL", "getPluginRegistry"),
    *("getBuilderPluginRegistry", "getNvOnnxParserVersion", "initLibNvInferPlugins"),
)
PROBE = """
from shapebench_tensorrt import Options, TensorRt
probe = TensorRt(Options()).probe()
print(probe.can_build, probe.can_run, probe.problem, probe.remedy, sep="|")
"""


def python(*arguments, folder=None):
    paths = dict.fromkeys(("PYTHONPATH", "LD_LIBRARY_PATH"), str(folder)) if folder else {}
    command = [sys.executable, "-P", *arguments]
    return subprocess.check_output(command, env=os.environ | paths, text=True)


@pytest.fixture(scope="module")
def hollow(tmp_path_factory):
    """A folder with empty libraries, enough for the bindings to import as `tensorrt`."""
    folder = tmp_path_factory.mktemp("hollow")
    major = importlib.metadata.version("tensorrt-cu13-bindings").partition(".")[0]
    source = "".join(f"void *{name}(void) {{ return 0; }}\n" for name in LINKED_SYMBOLS)
    for library in ("nvinfer", "nvinfer_plugin", "nvonnxparser"):
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / f"lib{library}.so.{major}"]
        subprocess.run(command, input=source, text=True, check=True)
    (folder / "tensorrt.py").write_text(
        "from tensorrt_bindings import *\nfrom tensorrt_bindings import __version__\n"
    )
    return folder


@pytest.fixture(scope="module")
def real(hollow):
    return json.loads(python(HERE / "bindings.py", folder=hollow))


def test_missing_libraries_are_the_reason_given():
    assert re.match(r"False\|False\|its libraries are missing: libnv.*pip", python("-c", PROBE))


def test_a_missing_driver_is_the_reason_given(hollow):
    # cuda-bindings looks for libcuda.so.1. On a machine that has one, it finds this instead.
    (hollow / "libcuda.so.1").write_bytes(next(hollow.glob("libnvinfer.so*")).read_bytes())
    try:
        assert python("-c", PROBE, folder=hollow).startswith("False|False|no NVIDIA driver|")
    finally:
        (hollow / "libcuda.so.1").unlink()


def test_every_name_that_the_adapter_takes_from_the_modules_is_real(real):
    paths = {ast.unparse(node) for node in NODES if isinstance(node, ast.Attribute)}
    used = {path for path in paths if re.fullmatch(r"(trt|cudart)(\.\w+)+", path)}
    assert len(used) > 50
    assert used - real.keys() == set()


def test_every_attribute_that_the_adapter_uses_on_an_object_is_real(real):
    """An attribute is NVIDIA's unless the adapter, the contract, Python or NumPy defines it."""
    ours = {node.name for node in NODES if isinstance(node, ast.FunctionDef)}
    stored = [node for node in NODES if isinstance(getattr(node, "ctx", None), ast.Store)]
    ours |= {node.id for node in stored if isinstance(node, ast.Name)}
    fields = [node for node in stored if isinstance(node, ast.Attribute)]
    ours |= {node.attr for node in fields if ast.unparse(node.value) == "self"}
    contract = [getattr(shapebench.backend, name) for name in shapebench.backend.__all__]
    owners = [builtins, str, bytes, list, dict, ImportError, Path, os.stat_result, weakref.finalize]
    owners += [contextlib.ExitStack, ctypes, type(ctypes.c_ubyte), json, math, re, secrets, sys]
    owners += [weakref, statistics, re.Pattern, np, np.ndarray, np.empty(0).ctypes, *contract]
    known = ours | {name for owner in owners for name in dir(owner)}
    known |= {name for owner in contract for name in getattr(owner, "__annotations__", ())}
    known |= {path.rpartition(".")[2] for path in real} | {"__version__", "options"}
    assert {node.attr for node in NODES if isinstance(node, ast.Attribute)} - known == set()


def test_every_call_in_the_adapter_fits_a_real_signature(real):
    by_name = {}
    for path, member in real.items():
        name = path.removesuffix(".__init__").rpartition(".")[2]
        by_name.setdefault(name, []).extend(member.get("signatures", ()))
    receivers = r"(self\._)?(trt|cudart|builder|network|parser|config|profile|cache|engine|context"
    receivers += "|inspector)"
    calls = [
        node
        for node in NODES
        if isinstance(node, ast.Call) and re.fullmatch(receivers + r"\.\w+", ast.unparse(node.func))
    ]
    assert len(calls) > 50
    for call in calls:
        fits = [need <= len(call.args) <= len(names) for names, need in by_name[call.func.attr]]
        assert any(fits) and not call.keywords, ast.unparse(call)


def test_the_double_offers_nothing_that_the_real_modules_lack(real):
    double = json.loads(python(HERE / "bindings.py", folder=HERE / "double"))
    assert len(double) > 100 and double.keys() - real.keys() == set()
    for path, member in double.items():
        actual = real[path]
        assert member["kind"] == actual["kind"], path
        assert member.get("writable", False) <= actual.get("writable", False), path
        if path.startswith("cudart") or member["kind"] == "constant":  # trt's enums move.
            assert member.get("value") == actual.get("value"), path
        # The double makes its own objects. Those that users make have a real constructor.
        internal = re.match(
            r"(cudart|trt.Dims|trt.ParserError|trt.Engine|trt.I(?!Log|Out|Prof)).*init__", path
        )
        if actual.get("signatures") and not internal:
            ((names, _),) = member["signatures"]
            overloads = actual["signatures"]
            assert any(
                full[: len(names)] == names and need <= len(names) for full, need in overloads
            ), path


def test_the_real_classes_accept_our_subclasses_and_behave_as_the_double_does(hollow):
    code = """
import numpy, tensorrt as trt
from shapebench_tensorrt.engine import DTYPES, LOG
from shapebench_tensorrt.memory import Buffer, check
from shapebench_tensorrt.profiler import Stopwatch
from shapebench_tensorrt.runner import Allocator, cudart

trt.ILogger.log(LOG, trt.ILogger.Severity.ERROR, "heard")  # Through C++ and back.
trt.ILogger.log(LOG, trt.ILogger.Severity.INFO, "chatter")
assert LOG.errors == ["heard"]
allocator = Allocator(Buffer(numpy.dtype("f4"), on_device=True))
allocator.notify_shape("y", trt.Dims([2, 0]))
assert allocator.shape == (2, 0) and tuple(trt.Dims([])) == ()
for callback in ("reallocate_output_async", "notify_shape"):
    code = getattr(Allocator, callback).__code__
    parameters = ", ".join(code.co_varnames[: code.co_argcount])
    assert f"{callback}({parameters})" in trt.IOutputAllocator.__doc__
stopwatch = Stopwatch()
trt.IProfiler.report_layer_time(stopwatch, "layer", 0.5)
assert stopwatch.times == {"layer": 0.5}
for dtype, name in DTYPES.items():
    assert name == "bfloat16" or numpy.dtype(trt.nptype(dtype)).name == name
try:
    trt.Runtime(LOG)
except TypeError:
    print("no runtime")
try:
    check((cudart.cudaError_t(2), None))
except RuntimeError as error:
    print(error)
"""
    lines = python("-c", code, folder=hollow).splitlines()
    assert lines == ["no runtime", "CUDA failed with cudaErrorMemoryAllocation"]
