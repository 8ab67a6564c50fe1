"""From a model to C, and to a library of it for this machine."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir
from tvm import sym

from shapebench.backend import BuildJob, Footprint, Notes, TensorSpec, Unsupported
from shapebench_tvm.compiler.cpu_target import CpuTarget
from shapebench_tvm.compiler.importer import Importer
from shapebench_tvm.compiler.schedules.kernel import CustomKernel, Kernel
from shapebench_tvm.compiler.tensors import sizes
from shapebench_tvm.compiler.tensors.sizes import Size
from shapebench_tvm.compiler.tensors.tensor import Node, Tensor
from shapebench_tvm.static_c import sources, syntax, toolchain
from shapebench_tvm.static_c.backend import COptions
from shapebench_tvm.static_c.calls import Calls
from shapebench_tvm.static_c.interface import LIBRARY, Interface, OpenSize, Port

MOST_WEIGHTS = 2**24
"""Each is text in the source, which a C compiler holds in memory all at once."""


def build(job: BuildJob, options: COptions, out: Path) -> Notes:
    model, cpu, name = ir.load(job.model), CpuTarget.bare(options.lanes), options.name
    constants = (v.const_value for g in model.graphs() for v in g.initializers.values())
    _refuse_too_many(sum(each.size for each in constants if each is not None))
    importer = Importer(model, job, cpu)
    results, open_sizes = importer.body.results, _open_sizes(job, importer.inputs)
    most = _upper_bound(open_sizes)
    inputs = _ports("in", job.inputs, importer.inputs, most)
    outputs = _ports("out", job.outputs, results, most)

    given = {x.node: port.identifier for x, port in zip(importer.inputs, inputs, strict=True)}
    calls = Calls(cpu, name, given, {key: n.identifier for key, n in open_sizes.items()}, most)
    run = [*_range_checks(open_sizes, calls)]
    run += calls.compute(importer.body, [port.identifier for port in outputs])
    shapes = [calls.launch(_dimensions(results), frozenset(), "dimensions")] if open_sizes else []
    _refuse_too_many(sum(weight.stored.size for weight in calls.weights.values()))
    arena_bytes, places = calls.arena()
    own = Interface(name, arena_bytes, [*open_sizes.values()], inputs, outputs)
    own.write(out)

    files = [out / f"{name}{end}" for end in (".h", ".c", "_kernels.c", "_weights.c")]
    code = sources.program(own, calls, run, shapes, places)
    for file, text in zip(files, [sources.header(own), *code, sources.weights(calls)], strict=True):
        file.write_text(text, encoding="ascii")
    cc = str(Path(shutil.which(options.cc) or options.cc).absolute())
    code_bytes, stack_bytes = toolchain.compile_library(cc, files[1:3], files[3], out / LIBRARY)
    weight_bytes = sum(weight.stored.nbytes for weight in calls.weights.values())
    port_bytes = sum(port.count * np.dtype(port.dtype).itemsize for port in (*inputs, *outputs))
    parts = {"arena": arena_bytes, "stack": stack_bytes, "weight": weight_bytes, "code": code_bytes}
    bounds = ", ".join(f"{n.identifier.removeprefix('size_')} up to {n.most}" for n in own.sizes)
    return Notes(
        "fp32",
        threads=1,
        facts={f"{part}_bytes": str(size) for part, size in parts.items()},
        remarks=(*importer.remarks, *[f"Its arena is planned for {bounds}."] * bool(bounds)),
        footprint=Footprint(weight_bytes + code_bytes, arena_bytes + port_bytes + stack_bytes),
    )


def _refuse_too_many(weights: int) -> None:
    if weights > MOST_WEIGHTS:
        raise Unsupported(
            f"it has {weights:,} weights, and C source takes at most {MOST_WEIGHTS:,}"
        )


def _open_sizes(job: BuildJob, inputs: Sequence[Tensor]) -> dict[Size, OpenSize]:
    places: dict[Size, tuple[str, int, int, int, int]] = {}
    for number, (spec, x) in enumerate(zip(job.inputs, inputs, strict=True)):
        for axis, size in enumerate(x.shape):
            if sizes.is_fixed(size) or size in places:
                continue
            if spec.name not in job.ranges:
                raise Unsupported(f"the input {spec.name} has no upper bound: give it a --range")
            least, most = (shape[axis] for shape in job.ranges[spec.name])
            places[size] = str((spec.shape or ())[axis] or spec.name), least, most, number, axis
    names = syntax.identifiers("size", (place[0] for place in places.values()))
    return {
        size: OpenSize(name, *place[1:])
        for name, (size, place) in zip(names, places.items(), strict=True)
    }


def _upper_bound(open_sizes: Mapping[Size, OpenSize]) -> Callable[[Size], int]:
    analyzer = sym.Analyzer()
    for symbol, size in open_sizes.items():
        analyzer.update(symbol, sym.ConstIntBound(size.least, size.most))

    def most(size: Size) -> int:
        bound: int = analyzer.const_int_bound(sizes.expression(size)).max_value
        if bound > sizes.LARGEST:
            raise Unsupported("a tensor's size has no bound, or is too great: narrow the --range")
        return max(bound, 0)

    return most


def _ports(
    prefix: str, specs: Sequence[TensorSpec], tensors: Sequence[Tensor], most: Callable[[Size], int]
) -> list[Port]:
    names = syntax.identifiers(prefix, (spec.name for spec in specs))
    return [
        Port(
            spec.name,
            name,
            x.dtype,
            [n if sizes.is_fixed(n) else None for n in x.shape],
            most(x.size),
        )
        for spec, name, x in zip(specs, names, tensors, strict=True)
    ]


def _range_checks(open_sizes: Mapping[Size, OpenSize], calls: Calls) -> Iterator[str]:
    for size in open_sizes.values():
        name = size.identifier
        status = calls.kernels.status_of(f"{name} must be from {size.least} to {size.most}")
        yield f"if ({name} < {size.least} || {name} > {size.most}) return {status};"


def _dimensions(results: Sequence[Tensor]) -> Node:
    every = [size for x in results for size in x.shape]

    def write(k: Kernel, out: Tensor) -> None:
        for place, size in enumerate(every):
            k.store(out, [place], sizes.expression(size))

    return CustomKernel(shape=(len(every),), dtype="int64", name="shapes", write=write)
