"""The CPU that kernels are written for."""

import itertools
import math
import re
from dataclasses import dataclass, replace
from typing import Any, Self

from tvm.target import Target, codegen

from shapebench.backend import Resources, Unsupported
from shapebench_tvm import host
from shapebench_tvm.compiler.tensors import sizes
from shapebench_tvm.compiler.tensors.sizes import Size
from shapebench_tvm.machine import Machine
from shapebench_tvm.options import TvmOptions

# A feature, with its float32 lanes and its vector registers. TVM's own llvm_get_vector_width
# answers 512 bits for a haswell target on an AVX-512 host.
_VECTORS = [("avx512f", 16, 32), ("avx", 8, 16), ("neon", 4, 32), ("sse2", 4, 16)]
_FMAS_IN_FLIGHT = 8
_USUAL_ROWS = 96
_ALIASES = {"arm64": "aarch64", "i686": "i386"}


@dataclass(frozen=True)
class Tile:
    """The part of a result that is held in registers while it is summed."""

    rows: int
    vectors: int
    width: int

    @property
    def columns(self) -> int:
        return self.vectors * self.width


@dataclass(frozen=True)
class CpuTarget:
    target: Any
    name: str
    features: frozenset[str]
    lanes: int
    registers: int
    threads: int
    shares_weights: bool
    """With builds for other shapes, so how they are packed may not depend on the rows."""
    options: TvmOptions

    @classmethod
    def of(cls, options: TvmOptions, resources: Resources, machine: Machine | None = None) -> Self:
        if options.target == "c":
            return cls(Target("c"), "C source", frozenset(), 1, 16, 1, resources.bundled, options)
        target = _llvm_target(options, machine or Machine.of())
        names = [*host.INSTRUCTION_SETS, "avxvnni", *(name for name, *_ in _VECTORS)]
        features = frozenset(n for n in names if codegen.target_has_features(n, target))
        lanes, registers = next((v[1:] for v in _VECTORS if v[0] in features), (1, 16))
        name, threads = str(target.attrs["mcpu"]), host.threads_per_request(resources)
        return cls(target, name, features, lanes, registers, threads, resources.bundled, options)

    @property
    def is_llvm(self) -> bool:
        return self.options.target != "c"

    @property
    def cache_bytes(self) -> int:
        """How much of an operand can stay in the second-level cache beside the others."""
        return 2**19 if self.lanes == 16 else 2**18

    def width(self, columns: Size) -> int:
        """The widest vector that fits in a row. An open size is taken to be long enough."""
        if not sizes.is_fixed(columns):
            return self.lanes
        return min(self.lanes, 1 << max(int(columns).bit_length() - 1, 0))

    def tile(self, rows: Size, columns: Size, depth: Size, shares_rows: bool = True) -> Tile:
        """The tile that wastes least on a result of this size.

        `shares_rows`: one scalar from each row serves all its columns, as in a matrix product.
        """
        width = self.width(columns)

        def excess(size: Size, step: int) -> float:
            if not sizes.is_fixed(size):
                return 1 + step / 256
            return math.ceil(size / step) * step / size if size else 1.0

        def cost(tile: Tile) -> float:
            fmas = tile.rows * tile.vectors
            loads = tile.vectors + (tile.rows if shares_rows else fmas)
            cycles = max(fmas, loads, _FMAS_IN_FLIGHT) + loads / 4
            evicted = rows_reuse and 4 * tile.columns * sizes.typical(depth) > self.cache_bytes
            waste = excess(rows, tile.rows) * excess(columns, tile.columns)
            return cycles / fmas * waste * (1.1 if evicted else 1)

        rows_reuse = sizes.typical(rows) > 8
        heights = [self.options.tile_rows] if self.options.tile_rows else range(1, 9)
        breadths = [self.options.tile_vectors] if self.options.tile_vectors else range(1, 5)
        if self.shares_weights and len(breadths) > 1:
            breadths = [
                replace(self, shares_weights=False).tile(_USUAL_ROWS, columns, depth).vectors
            ]
        tiles = [Tile(*shape, width) for shape in itertools.product(heights, breadths)]
        fitting = [tile for tile in tiles if (tile.rows + 1) * tile.vectors < self.registers]
        best = min(fitting or tiles[:1], key=cost)
        return Tile(_no_more(best.rows, rows, 1), _no_more(best.vectors, columns, width), width)


def _no_more(count: int, size: Size, step: int) -> int:
    return max(1, min(count, math.ceil(size / step))) if sizes.is_fixed(size) else count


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
