"""The loop over time of a recurrent layer, in one kernel however long the sequence is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from shapebench_tvm.compiler.cpu_target import CpuTarget, Tile
from shapebench_tvm.compiler.schedules.kernel import CustomKernel, Kernel, ramp
from shapebench_tvm.compiler.schedules.packing import pack
from shapebench_tvm.compiler.tensors import sizes
from shapebench_tvm.compiler.tensors.scalars import DOT, Expr, spread
from shapebench_tvm.compiler.tensors.tensor import Tensor

Values = dict[str, Expr]


@dataclass(frozen=True)
class Stage:
    """Multiply one state by a matrix for each gate, and from those products make new values."""

    source: str
    weights: Tensor
    """[gate, unit, unit of the source]"""
    makes: Sequence[str]
    cell: Callable[[Sequence[Expr], Values], Sequence[Expr]]
    """From the products, and the latest of every input, state and value made so far."""


def recur(
    cpu: CpuTarget,
    inputs: Mapping[str, Tensor],
    states: Mapping[str, Tensor],
    stages: Sequence[Stage],
) -> dict[str, Tensor]:
    """Inputs are [time, batch, unit]. Each state's history is returned, from its first value on."""
    steps, batch, units = next(iter(inputs.values())).shape
    names = [name for stage in stages for name in stage.makes]
    rows = min(batch, cpu.registers // 8) if sizes.is_fixed(batch) else 1
    tile = Tile(max(rows, 1), 1, cpu.width(units))
    packed = [pack(stage.weights.permute([1, 2, 0]), 0, tile) for stage in stages]
    panels = sizes.count_steps(units, tile.width)

    def write(k: Kernel, out: Tensor) -> None:
        history = {name: out.pick(0, number) for number, name in enumerate(names)}
        with k.loops([batch, panels]) as (row, panel):
            at = [row, k.vector(panel, units, tile.width)]
            for name, first in states.items():
                k.store(history[name], [0, *at], k.load(first, at))
        with k.loop(steps) as t:
            now = {name: x.pick(0, t) for name, x in inputs.items()}
            now |= {name: history[name].pick(0, t) for name in states}
            for stage, weights in zip(stages, packed, strict=True):
                made = {name: history[name].pick(0, t + 1) for name in stage.makes}
                _write_stage(k, stage, weights, tile, now, made)
                now |= made

    reads = (*inputs.values(), *states.values(), *packed)
    shape = (len(names), sizes.simplify(steps + 1), batch, units)
    node = CustomKernel(
        shape=shape, dtype=reads[0].dtype, name="recurrence", reads=reads, write=write
    )
    return {name: node.tensor.pick(0, names.index(name)) for name in states}


def _write_stage(
    k: Kernel,
    stage: Stage,
    weights: Tensor,
    tile: Tile,
    now: Mapping[str, Tensor],
    made: Mapping[str, Tensor],
) -> None:
    source, lanes = now[stage.source], ramp(0, tile.width)
    (batch, units), gates = source.shape, range(stage.weights.shape[0])
    work = sizes.typical(batch * stage.weights.size) / tile.width
    extents = [weights.shape[0], sizes.count_steps(batch, tile.rows)]
    with k.loops(extents, work) as (panel, block):
        rows = [k.bind(sizes.least(block * tile.rows + i, batch - 1)) for i in range(tile.rows)]
        sums = k.local(source.dtype, tile.rows, len(gates), tile.width)
        cells = [[i, gate, lanes] for i in range(tile.rows) for gate in gates]
        for cell in cells:
            k.store(sums, cell, DOT.start(source.dtype, tile.width))
        with k.loop(units) as unit:
            rights = [k.load(weights, [panel, unit, gate, 0, lanes]) for gate in gates]
            lefts = [spread(k.load(source, [row, unit]), tile.width) for row in rows]
            for cell in cells:
                k.store(sums, cell, DOT.step(k.load(sums, cell), lefts[cell[0]], rights[cell[1]]))
        columns = k.vector(panel, units, tile.width)
        for i, row in enumerate(rows):
            values = {
                name: spread(k.load(x, [row, columns]), tile.width) for name, x in now.items()
            }
            results = stage.cell([k.load(sums, [i, gate, lanes]) for gate in gates], values)
            for place, value in zip(made.values(), results, strict=True):
                k.store(place, [row, columns], value)
