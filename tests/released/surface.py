"""The public surface of the installed shapebench, as sorted lines with one fact each.

Run it to print them. With --update, it writes to added.txt those that the release did not have.
It uses only the public interface, so it also describes an installed release.
"""

import contextlib
import csv
import dataclasses
import enum
import importlib
import inspect
import json
import os
import re
import subprocess
import sys
import tempfile
import typing
from pathlib import Path

import onnx
import pydantic
import typer

import shapebench
from shapebench_cli.main import app

PUBLIC_MODULES = (
    "shapebench",
    "shapebench.backend",
    "shapebench.helpers",
    "shapebench.lowering",
    "shapebench.testing",
)
BUILT_IN_BACKENDS = ("c", "onnxruntime", "openvino", "tensorrt", "tvm")

HERE = Path(__file__).resolve().parent
RELEASE = HERE / "0.1.0"
SPECIAL_METHODS = ("__call__", "__enter__", "__exit__", "__getitem__", "__iter__", "__len__")
KEYED_BY_DATA = {"checksums", "facts", "operators", "options", "passes", "symbols"}
"""JSON objects whose keys are names from a model or a backend, and not fields."""

HEADER = '<ir_version: 10, opset_import: ["" : 18, "local" : 1]>'
LAYER = """g (float[batch, seq, 2] x) => (float[batch, seq, 2] y) <float[2, 2] w = {1, -2, 3, 4}> {
    h = MatMul(x, w)  y = Relu(h) }"""
EVERY_PASS = """g (float[n, 1, 4, 4] x, float[2] v, bool known, bool flag) => (
    float[?, ?, ?, ?] normed, float[?, ?, ?, ?] pooled, float[?, ?, ?, ?] restored,
    float[?, ?] flat, float[?, ?, ?, ?] turned, float[?] padded, float[?] twice, float[?] decided,
    float[?] guarded, float[?] looped, float[?] stacked
) <float[1, 1, 1, 1] w = {2}, float[1] one = {1}, int64[1] all = {-1}, int64[2] rows = {4, -1},
   int64[2] pads = {1, 1}, int32[1] axes = {0}, int64 trips = {2}, float[3] three = {1, 2, 3}> {
    normed = BatchNormalization(convolved, one, one, one, one)
    convolved = Conv(x, w)
    unused = Abs(x)
    pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1> (x)
    sizes = Shape(x)  line = Reshape(x, all)  bent = Tanh(line)  restored = Reshape(bent, sizes)
    flat = Reshape(x, rows)
    once = Transpose <perm = [0, 2, 1, 3]> (x)  turned = Transpose <perm = [0, 1, 3, 2]> (once)
    same = Identity(v)  padded = Pad(same, pads, "", axes)
    first = local.Negate(v)  second = Neg(v)  two = Constant <value = float {2}> ()
    twice = Sum(first, second, two)
    decided = If(known) <then_branch = a () => (float[2] r1) { r1 = Sin(v) },
                         else_branch = b () => (float[2] r2) { r2 = Cos(v) }>
    guarded = If(flag) <then_branch = c () => (float[?] r3) { r3 = Exp(v) },
                        else_branch = d () => (float[?] r4) { r4 = Add(v, three) }>
    looped = Loop(trips, "", v) <body = e (int64 i, bool go, float[2] s) => (bool on, float[2] t) {
        on = Identity(go)  t = Add(s, s) }>
    empty = SequenceEmpty <dtype = 1> ()
    filled = Loop(trips, "", empty) <body = f (int64 j, bool go2, seq(float[2]) q)
        => (bool on2, seq(float[2]) p) { on2 = Identity(go2)  p = SequenceInsert(q, v) }>
    stacked = ConcatFromSequence <axis = 0> (filled)
}
<domain: "local", opset_import: ["" : 18]> Negate (a) => (b) { b = Neg(a) }"""
SIZES = "batch=1,seq=3"
RUNS = {
    "plain": {"dim": SIZES, "quick": False},
    "options": {
        "dim": SIZES,
        "label": "named",
        "backend": ["onnxruntime:spinning=false,disable=Gelu+MatMulAdd", "frozen:available=no"],
    },
    "sweep": {"dim": ["batch=1", "seq=2,4"], "original": False, "dynamic": False},
    "mix": {"dim": "batch=1,seq=2..4", "requests": 8},
    "log": {"workload": "traffic.csv", "requests": 8, "original": False},
    "baseline": {"dim": SIZES, "baseline": "other.onnx", "original": False},
    "lossy": {
        "dim": SIZES,
        "original": False,
        "precision": "fp16",
        "variant": {"mine": "other.onnx"},
    },
}


# Python


def python_names():
    returned = {}
    for module in map(importlib.import_module, PUBLIC_MODULES):
        exported = {name: getattr(module, name) for name in module.__all__}
        for name, thing in exported.items():
            yield f"python {module.__name__}.{name}"
            if inspect.isfunction(thing):
                yield from parameters(f"python {module.__name__}.{name}", thing)
            if inspect.isfunction(thing) and module is shapebench:
                for kind in own_classes(typing.get_type_hints(thing).get("return")):
                    returned[kind] = kind.__name__
                    yield f"python shapebench.{name} returns {kind.__name__}"
        # The parts of what is returned go by the path that leads to them, exported or not.
        parts = {kind for root in returned for _, kind in with_parts("", root)}
        for name, thing in exported.items():
            if inspect.isclass(thing) and (module is not shapebench or thing not in parts):
                yield from members(f"python {module.__name__}.{name}", thing)
                # Callers make these. The other classes are only handed to them.
                if module.__name__ == "shapebench.backend" or thing is shapebench.Error:
                    yield from constructor(f"python {module.__name__}.{name}", thing)
    for root, name in returned.items():
        for path, kind in with_parts(name, root):
            yield from members(f"returned {path}", kind)


def is_own(kind):
    return inspect.isclass(kind) and kind.__module__.partition(".")[0] == "shapebench"


def own_classes(hint):
    inner = [kind for argument in typing.get_args(hint) for kind in own_classes(argument)]
    return [hint] if is_own(hint) else inner


def with_parts(path, kind, above=()):
    yield path, kind
    if issubclass(kind, pydantic.BaseModel):
        hints = {name: field.annotation for name, field in kind.model_fields.items()}
    else:
        hints = typing.get_type_hints(kind) if dataclasses.is_dataclass(kind) else {}
    for name, hint in hints.items():
        for part in own_classes(hint) if not name.startswith("_") else ():
            if part not in (*above, kind):
                yield from with_parts(f"{path}.{name}", part, (*above, kind))


def members(path, kind):
    """A field and a property read alike, so one may become the other."""
    for base in (Exception, KeyboardInterrupt, shapebench.Error, pydantic.BaseModel):
        if issubclass(kind, base) and kind is not base:
            yield f"{path} is {base.__name__}"
    bases = [base for base in kind.__mro__ if is_own(base)]
    names = {name for base in bases for name in (*vars(base), *inspect.get_annotations(base))}
    has_fields = dataclasses.is_dataclass(kind) or issubclass(kind, pydantic.BaseModel)
    for name in names - set(dir(pydantic.BaseModel)) | names & set(SPECIAL_METHODS):
        if name.startswith("_") and name not in SPECIAL_METHODS:
            continue
        member = getattr(kind, name, None)
        is_method = inspect.isfunction(member) or inspect.ismethod(member)
        is_setting = not has_fields and isinstance(member, int | str | range | frozenset)
        yield f"{path}.{name}" + (f" = {spelt(member)}" if is_setting else "")
        if name in getattr(kind, "__abstractmethods__", ()):
            yield f"{path}.{name} is abstract"
        if is_method and not name.startswith(("_", "test_", "pytest_")):
            yield from parameters(f"{path}.{name}", member)


def constructor(path, kind):
    if inspect.isfunction(kind.__init__) and not issubclass(kind, enum.Enum):
        yield from parameters(path, kind.__init__)


def parameters(path, function):
    listed = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, each in enumerate(listed):
        default = "" if each.default is each.empty else f" = {spelt(each.default)}"
        if each.kind is each.VAR_KEYWORD:
            (options,) = typing.get_args(typing.get_type_hints(function)[each.name])
            yield from (f"{path}({name}) keyword" for name in options.__annotations__)
        elif each.kind is each.VAR_POSITIONAL:
            yield f"{path}(*) from {place}"
        elif each.kind is each.KEYWORD_ONLY:
            yield f"{path}({each.name}) keyword{default}"
        else:
            kind = "only at" if each.kind is each.POSITIONAL_ONLY else "keyword or at"
            yield f"{path}({each.name}) {kind} {place}{default}"


def spelt(value):
    """Without what is private, or may grow: a function's name, or a default object's fields."""
    if callable(value):
        return "a function"
    if dataclasses.is_dataclass(value) and value == type(value)():
        return f"{type(value).__name__}()"
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)


# The command line, and suite files


def flags(path, command):
    yield path
    hints = typing.get_type_hints(command.callback)
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        names = [f"argument {arguments.index(each)}"] if each in arguments else each.opts
        many = "..." * (each.multiple or each.nargs == -1)
        value = "" if getattr(each, "is_flag", False) else f" VALUE{many}"
        default = "" if each.required else f" = {spelt(each.default)}"
        yield f"{path} {names[0]}{value}{default}"
        yield from (f"{path} {names[0]} or {other}" for other in names[1:])
        yield from (f"{path} {names[0]} or {other}" for other in each.secondary_opts)
        yield from (f"{path} {names[0]} takes {c}" for c in literals(hints.get(each.name)))
    for name, inner in getattr(command, "commands", {}).items():
        yield from flags(f"{path} {name}", inner)


def literals(hint):
    if typing.get_origin(hint) is typing.Literal:
        return typing.get_args(hint)
    return [value for inner in typing.get_args(hint) for value in literals(inner)]


def backend_options():
    for line in cli("backends", *BUILT_IN_BACKENDS).splitlines():
        if heading := re.match(r"(\w+): ", line):
            name = heading[1]
        elif option := re.match(r"  (\w+)=(\S*)  ", line):
            yield f"backend {name}:{option[1]} = {option[2] or 'nothing'}"


def suite_keys():
    """No key takes a date, so nothing runs. A known key is refused in other words than a typo."""

    def refusal(key):
        model = "" if key == "model" else 'model = "absent.onnx"\n'
        Path("keys.toml").write_text(f"[[models]]\n{key} = 2000-01-01\n{model}")
        try:
            shapebench.suite("keys.toml")
        except shapebench.Error as error:
            return error.cause
        return ""

    unknown = refusal("zzzz")
    for line in parameters("", shapebench.run):
        key = line[1:].partition(")")[0]
        if refusal(key) != unknown.replace("zzzz", key):
            yield f"suite key {key}"


# What real commands write


def outputs():
    for name, text in {"layer": LAYER, "other": LAYER, "passes": EVERY_PASS}.items():
        onnx.save(onnx.parser.parse_model(HEADER + text), f"{name}.onnx")
    Path("traffic.csv").write_text("batch,seq,count\n1,3,9\n1,5,1\n")
    quick = {"backend": "onnxruntime", "quick": True, "launches": 1, "threads": 1, "warm_up": 0}
    results = {name: shapebench.run("layer.onnx", **quick | more) for name, more in RUNS.items()}
    # Taking a clone depends on times, so the stored bundle is what pins the fields of one.
    traffic = {"workload": "traffic.csv", "requests": 4, "launches": 2, "threads": 1}
    results["bundle"] = shapebench.specialize(
        "layer.onnx", out="bundle", backend="onnxruntime", max_clones=0, **traffic
    )
    for name, result in results.items():
        yield from (f"row {name} {row.id}" for row in result.rows)
    yield from schema_fields("result", *results.values())
    yield from schema_fields("compare", shapebench.compare(results["plain"], results["lossy"]))
    found = shapebench.diagnose("layer.onnx", backend="frozen:leak=1", dim=SIZES, threads=1)
    yield from schema_fields("diagnose", found)
    yield from fields("json bundle", json.loads(Path("bundle/bundle.json").read_text()))
    yield from fields(
        "json manifest", json.loads(Path("bundle/fallback/manifest.json").read_text())
    )

    sized = ("layer.onnx", "--dim", SIZES, "--json", "-")
    yield from fields("json inspect", json.loads(cli("inspect", *sized, "--max-arena=1MB")))
    yield from fields("json fix", json.loads(cli("fix", *sized, "-o", "fixed.onnx")))
    every = ("--dim=n=1", "--freeze=known=true", "--unroll", "--opset=19", "--no-verify")
    passes = json.loads(cli("fix", "passes.onnx", *every, "-o", "fixed.onnx", "--json=-"))["passes"]
    yield from (f"json fix.passes.{name}" for name in passes)

    Path("result.json").write_text(results["plain"].to_json(), encoding="utf-8")
    header = next(csv.reader(cli("report", "result.json", "-f", "csv").splitlines()))
    yield from (f"csv column {place:02} {name}" for place, name in enumerate(header))


def schema_fields(name, *documents):
    """From the schema, since which parts a document has depends on what was measured."""
    schema = type(documents[0]).model_json_schema(mode="serialization")

    def walk(path, node, written):
        if "$ref" in node:
            yield from walk(path, schema["$defs"][node["$ref"].rpartition("/")[2]], written)
        choices = [*node.get("anyOf", ()), *node.get("oneOf", ())]
        if choices and all(choice.keys() == {"type"} for choice in choices):
            node, choices = {"type": " or ".join(sorted(each["type"] for each in choices))}, []
        for choice in choices:
            yield from walk(path, choice, written)
        if isinstance(node.get("items"), dict):
            items = [item for each in written if isinstance(each, list) for item in each]
            yield from walk(f"{path}[]", node["items"], items)
        objects = [each for each in written if isinstance(each, dict)]
        for key, inner in node.get("properties", {}).items():
            if key not in node.get("required", ()) and any(key not in each for each in objects):
                continue  # The schema has it, but it is no longer always written.
            yield from walk(f"{path}.{key}", inner, [each.get(key) for each in objects])
        if values := node.get("enum", [node["const"]] if "const" in node else []):
            yield from (f"{path} {json.dumps(value)}" for value in values)
        elif "type" in node and not node.get("properties") and "items" not in node:
            yield f"{path} {node['type']}"

    yield from walk(f"json {name}", schema, [json.loads(each.to_json()) for each in documents])


def fields(path, value):
    if isinstance(value, dict) and path.rpartition(".")[2] not in KEYED_BY_DATA:
        for key, inner in value.items():
            yield from fields(f"{path}.{key}", inner)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        for item in value:
            yield from fields(f"{path}[]", item)
    else:
        yield path


def cli(*arguments):
    command = [sys.executable, "-m", "shapebench_cli", *arguments, "--debug"]
    wide = os.environ | {"COLUMNS": "1000"}
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, env=wide, check=True).stdout


def surface():
    sys.path.append(plugin := str(RELEASE / "plugin"))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), plugin]))
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["SHAPEBENCH_CACHE"] = str(Path(folder, "cache"))
        commands = flags("command shapebench", typer.main.get_command(app))
        return sorted({*python_names(), *commands, *backend_options(), *suite_keys(), *outputs()})


if __name__ == "__main__":
    lines = surface()
    if sys.argv[1:] == ["--update"]:
        released = set((RELEASE / "surface.txt").read_text().splitlines())
        (HERE / "added.txt").write_text("".join(f"{n}\n" for n in lines if n not in released))
    else:
        print(*lines, sep="\n")
