"""The CPU that kernels are written for."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Any, Self

from tvm.target import Target

from shapebench.backend import Resources
from shapebench_tvm import host
from shapebench_tvm.compiler.tensors import sizes
from shapebench_tvm.compiler.tensors.sizes import Size
from shapebench_tvm.options import TvmOptions
from shapebench_tvm.targets import features_of

# A feature, with its float32 lanes and its vector registers. TVM's own llvm_get_vector_width
# answers 512 bits for a haswell target on an AVX-512 host.
_VECTORS = [("avx512f", 16, 32), ("avx", 8, 16), ("neon", 4, 32), ("sse2", 4, 16)]
_FMAS_IN_FLIGHT = 8
_USUAL_ROWS = 96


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
    features: frozenset[str]
    lanes: int
    registers: int
    threads: int
    shares_weights: bool
    """With builds for other shapes, so how they are packed may not depend on the rows."""
    options: TvmOptions
    is_bare: bool = False
    """It has no operating system: memory is scarce, and TVM's runtime is not there."""

    @classmethod
    def of(cls, options: TvmOptions, resources: Resources, target: Any) -> Self:
        features = features_of(target)
        lanes, registers = next((v[1:] for v in _VECTORS if v[0] in features), (1, 16))
        threads = 1 if options.target == "c" else host.threads_per_request(resources)
        return cls(target, features, lanes, registers, threads, resources.bundled, options)

    @classmethod
    def bare(cls, lanes: int) -> Self:
        return cls(Target("c"), frozenset(), lanes, 16, 1, False, TvmOptions(target="c"), True)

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
