"""A kernel in what C11 can say. Each statement on vectors becomes a loop over their lanes.

Compilers make vectors of those loops again, where the device has any.
"""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import tvm
from tvm import tirx

from shapebench_tvm.compiler.schedules.kernel import sequence
from shapebench_tvm.compiler.tensors.scalars import Expr, cast, dtype_of, lanes, number
from shapebench_tvm.static_c import syntax

Narrow = Mapping[Any, tuple[Any, int]]
"""For a buffer of weights: the narrower one that stands for it, and what to add to its values."""

BITCASTS = {"uint32": "float_to_bits", "float32": "bits_to_float"}


class Scalarizer:
    def __init__(
        self, narrow: Narrow, status_of: Callable[[str], int], literal: Callable[[str], str]
    ) -> None:
        """`literal` gives the name of a function that will be replaced with some text."""
        self._narrow, self._status_of, self._literal = narrow, status_of, literal
        self._loads: dict[Any, tuple[Expr, int]] = {}
        self._written, self._clock = dict[Any, int](), itertools.count()
        self._loop_began = -1
        self._copies: dict[Any, Any] = {}

    def body(self, s: Any) -> Any:
        """A loaded vector is read where it lies, unless a first pass finds that it may change."""
        self._block(s)
        return self._block(s)

    def _block(self, s: Any) -> Any:
        return sequence(self._statements(s))

    def _statements(self, s: Any) -> list[Any]:
        if isinstance(s, tirx.SeqStmt):
            return [each for part in s.seq for each in self._statements(part)]
        if isinstance(s, tirx.For):
            outer, self._loop_began = self._loop_began, next(self._clock)
            body, self._loop_began = self._block(s.body), outer
            return [tirx.For(s.loop_var, s.min, self._lane(s.extent), s.kind, body)]
        if isinstance(s, tirx.IfThenElse):
            return [tirx.IfThenElse(self._lane(s.condition), self._block(s.then_case), None)]
        if isinstance(s, tirx.AssertStmt):
            status = self._status_of("".join(part.value for part in s.message_parts))
            failure = tirx.Return(tirx.const(status, "int32"))
            return [tirx.IfThenElse(tirx.Not(self._lane(s.condition)), failure, None)]
        if isinstance(s, tirx.BufferStore):
            (at,) = s.indices
            store = self._store(s.buffer, s.value, lambda lane: self._lane(at, lane))
            self._written[s.buffer] = next(self._clock)
            return [store]
        if isinstance(s, tirx.Bind) and lanes(s.value) == 1:
            return [tirx.Bind(s.var, self._lane(s.value))]
        if isinstance(s, tirx.Bind):
            self._loads[s.var] = s.value, next(self._clock)
            if (copy := self._copies.get(s.var)) is None:
                return []
            return [tirx.AllocBuffer(copy), self._store(copy, s.value, lambda lane: lane)]
        return [s]

    def _store(self, buffer: Any, value: Expr, place: Callable[[Expr], Expr]) -> Any:
        if (width := lanes(value)) == 1:
            return tirx.BufferStore(buffer, self._lane(value), [place(0)])
        lane = tirx.Var("lane", "int32")
        store = tirx.BufferStore(buffer, self._lane(value, lane), [place(lane)])
        return tirx.For(lane, 0, width, tirx.ForKind.SERIAL, store)

    def _loaded(self, name: Expr, lane: Expr) -> Expr:
        load, time = self._loads[name]
        written = self._written.get(load.source)
        if (
            written is not None
            and max(written, self._loop_began) > time
            and name not in self._copies
        ):
            self._copies[name] = tirx.decl_buffer(
                [lanes(load)], dtype_of(load), "local", layout=None
            )
        copy = self._copies.get(name)
        return self._lane(load, lane) if copy is None else tirx.BufferLoad(copy, [lane])

    def _lane(self, e: Expr, lane: Expr = 0) -> Expr:
        dtype = dtype_of(e)
        syntax.c_type(dtype)  # Which refuses what C lacks.
        if isinstance(e, tirx.Var):
            return self._loaded(e, lane) if lanes(e) > 1 else e
        if isinstance(e, tirx.IntImm):
            return e
        if isinstance(e, tirx.FloatImm):  # TVM would print seven digits, and `inff`.
            return tirx.call_pure_extern(dtype, self._literal(f"({syntax.number(e.value, dtype)})"))
        if isinstance(e, tirx.Ramp):
            return self._lane(e.base) + cast(lane, dtype) * self._lane(e.stride)
        if isinstance(e, tirx.Broadcast):
            return self._lane(e.value)
        if isinstance(e, tirx.Shuffle):  # A run of lanes, or one call for each lane from the first.
            return self._lane(e.vectors[0], lane + int(e.indices[0]))
        if isinstance(e, tvm.ir.TensorLoad):
            buffer, offset = self._narrow.get(e.source, (e.source, 0))
            value = cast(tirx.BufferLoad(buffer, [self._lane(e.indices[0], lane)]), dtype)
            return value + self._lane(number(offset, dtype)) if offset else value
        if isinstance(e, tirx.Cast):
            return tirx.Cast(dtype, self._lane(e.value, lane))
        if isinstance(e, tirx.Select):
            parts = [e.condition, e.true_value, e.false_value]
            return tirx.Select(*(self._lane(part, lane) for part in parts))
        if isinstance(e, tvm.ir.Call):
            parts = [x if isinstance(x, tvm.ir.StringImm) else self._lane(x, lane) for x in e.args]
            if e.op.name == "tirx.reinterpret":  # TVM would cast a pointer, which C forbids.
                return tirx.call_pure_extern(dtype, BITCASTS[dtype], *parts)
            return tvm.ir.Call(e.op, parts, ret_ty=dtype)
        if isinstance(e, tirx.Not | tirx.BitwiseNot):
            return type(e)(self._lane(e.a, lane))
        return type(e)(self._lane(e.a, lane), self._lane(e.b, lane))
