"""The CPU's dot products of narrow integers. Each works on 32-bit words that hold several."""

from dataclasses import dataclass

from tvm import tirx

from shapebench_tvm.compiler.cpu_target import CpuTarget
from shapebench_tvm.compiler.tensors import maps, sizes
from shapebench_tvm.compiler.tensors.concat import pad
from shapebench_tvm.compiler.tensors.scalars import DOT, Expr, Fold, bitcast, like, vector_type
from shapebench_tvm.compiler.tensors.sizes import Size
from shapebench_tvm.compiler.tensors.tensor import Bits, Tensor, constant

# By lanes: the feature that each instruction needs, and its name in LLVM.
_BYTES = {16: ("avx512vnni", "avx512.vpdpbusd.512"), 8: ("avxvnni", "avx512.vpdpbusd.256")}
_BYTE_PAIRS = {16: ("avx512bw", "avx512.pmaddubs.w.512"), 8: ("avx2", "avx2.pmadd.ub.sw")}
_PAIRS = {
    16: ("avx512bw", "avx512.pmaddw.d.512"),
    8: ("avx2", "avx2.pmadd.wd"),
    4: ("sse2", "sse2.pmadd.wd"),
}
SMALL = 64
"""As a quantizer's `reduce_range` leaves them."""


@dataclass(frozen=True)
class Dot:
    left: str
    right: str
    per_word: int
    fold: Fold

    def words(self, x: Tensor, axis: int) -> Tensor:
        """Join neighbours along an axis, which is padded with zeros."""
        if self.per_word == 1:
            return x
        x = x.move(axis, -1)
        count = sizes.count_steps(x.shape[-1], self.per_word)
        margins = [*[(0, 0)] * (x.rank - 1), (0, count * self.per_word - x.shape[-1])]
        x = maps.flat(pad(x, margins, constant(0, x.dtype)))
        shape = (*x.shape[:-1], count)
        if x.array is not None:
            return constant(x.array.reshape(-1).view("int32").reshape(shape)).move(-1, axis)
        return Bits(shape=shape, dtype="int32", reads=(x,)).tensor.move(-1, axis)


PLAIN = Dot("int32", "int32", 1, DOT)


def of_bytes(cpu: CpuTarget, columns: Size) -> Dot | None:
    """Unsigned by signed bytes, four at a time."""
    if not (name := _instruction(cpu, _BYTES, columns)):
        return None

    def step(total: Expr, a: Expr, b: Expr) -> Expr:
        return _call(cpu, name, total, bitcast(a, "int8"), bitcast(b, "int8"))

    return Dot("uint8", "int8", 4, Fold(DOT.identity, step))


def of_small_bytes(cpu: CpuTarget, columns: Size) -> Dot | None:
    """The same through 16-bit sums of two, which hold if no weight is beyond `SMALL`."""
    first, second = (_instruction(cpu, table, columns) for table in (_BYTE_PAIRS, _PAIRS))
    if not (first and second):
        return None

    def step(total: Expr, a: Expr, b: Expr) -> Expr:
        kind = vector_type("int16", 2 * cpu.lanes)
        pairs = tirx.call_llvm_pure_intrin(kind, first, bitcast(a, "int8"), bitcast(b, "int8"))
        return total + _call(cpu, second, pairs, like(pairs, 1))

    return Dot("uint8", "int8", 4, Fold(DOT.identity, step, registers=5))


def of_pairs(cpu: CpuTarget, columns: Size) -> Dot:
    """16-bit integers, two at a time: enough for a byte less its zero point."""
    if not (name := _instruction(cpu, _PAIRS, columns)):
        return PLAIN

    def step(total: Expr, a: Expr, b: Expr) -> Expr:
        return total + _call(cpu, name, bitcast(a, "int16"), bitcast(b, "int16"))

    return Dot("int16", "int16", 2, Fold(DOT.identity, step))


def _instruction(cpu: CpuTarget, table: dict[int, tuple[str, str]], columns: Size) -> str | None:
    feature, name = table.get(cpu.lanes, ("", ""))
    fills_a_vector = sizes.is_fixed(columns) and columns >= cpu.lanes
    return f"llvm.x86.{name}" if fills_a_vector and feature in cpu.features else None


def _call(cpu: CpuTarget, name: str, *operands: Expr) -> Expr:
    return tirx.call_llvm_pure_intrin(vector_type("int32", cpu.lanes), name, *operands)
