"""A static memory plan: one arena, and a place in it for every tensor but the weights."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from shapebench.graph.nodes import bodies, label, op, operands, reads, results, static_shape
from shapebench.graph.operators import ELEMENTWISE, RESHAPING

ALIGNMENT = 64


@dataclass(frozen=True)
class Placement:
    name: str
    offset: int
    size: int
    first: int
    last: int
    """The steps, which are places in the graph's order, through which the tensor must be intact."""
    reuses: str | None = None
    """The tensor that this one is a view of, or is computed over."""


@dataclass(frozen=True)
class MemoryPlan:
    arena_bytes: int
    no_reuse_bytes: int
    lower_bound_bytes: int
    """The most that is live at once, in this order of nodes."""
    peak_node: str
    alignment: int
    tensors: tuple[Placement, ...]


@dataclass(eq=False)
class _Buffer:
    size: int
    first: int
    last: int
    writable: bool = True
    offset: int = 0


class _Unsized(Exception):
    pass


def plan_memory(graph: ir.Graph) -> MemoryPlan | None:
    """Plan a canonical graph, inputs and outputs included. None if any size is open."""
    try:
        return _plan(graph)
    except _Unsized:
        return None


def _plan(graph: ir.Graph) -> MemoryPlan:
    nodes = list(graph)
    steps = max(len(nodes), 1)
    last_use = {value: step for step, node in enumerate(nodes) for value in reads(node)}
    last_use |= dict.fromkeys(graph.outputs, steps - 1)
    homes: dict[ir.Value, _Buffer] = {}
    tenants: list[tuple[str, int, int, int, str | None, _Buffer]] = []

    def place(value: ir.Value, step: int, host: ir.Value | None = None) -> None:
        size, last = _bytes(value), last_use.get(value, step)
        buffer = homes[value] = homes[host] if host else _Buffer(_aligned(size), step, last)
        buffer.last = max(buffer.last, last)
        buffer.writable &= not (value.is_graph_input() or value.is_graph_output())
        tenants.append((value.name or "", size, step, last, host.name if host else None, buffer))

    for value in graph.inputs:
        place(value, 0)
    for step, node in enumerate(nodes):
        for value in results(node):
            # An optional output that nothing reads may have no shape, and is not computed.
            if value in last_use or static_shape(value) is not None:
                place(value, step, _host(node, step, homes))
        if bodies(node):  # Branches take turns, so they share one block.
            size = max(_plan(body).arena_bytes for body in bodies(node))
            block = _Buffer(size, step, step)
            tenants.append((f"{node.name} (subgraphs)", size, step, step, None, block))

    buffers = list(dict.fromkeys(buffer for *_, buffer in tenants))
    live = np.zeros(steps, np.int64)
    for buffer in buffers:
        live[buffer.first : buffer.last + 1] += buffer.size
    return MemoryPlan(
        arena_bytes=_pack(buffers, live),
        no_reuse_bytes=sum(_aligned(size) for _, size, *_ in tenants),
        lower_bound_bytes=int(live.max()),
        peak_node=label(nodes[int(live.argmax())]) if nodes else "",
        alignment=ALIGNMENT,
        tensors=tuple(
            Placement(name, buffer.offset, size, first, last, host)
            for name, size, first, last, host, buffer in tenants
        ),
    )


def _host(node: ir.Node, step: int, homes: dict[ir.Value, _Buffer]) -> ir.Value | None:
    """The operand whose bytes the node's output can take."""
    if op(node) in RESHAPING or op(node) == "Identity":
        return node.inputs[0] if node.inputs[0] in homes else None
    # With three operands or more, a kernel may write partial results before it reads the last.
    if op(node) not in ELEMENTWISE or len([v for v in operands(node) if v in homes]) > 2:
        return None
    output = node.outputs[0]
    for value in operands(node)[:2]:
        buffer = homes.get(value)
        spent = buffer is not None and buffer.writable and buffer.last == step
        if spent and value.shape == output.shape and _bytes(value) == _bytes(output):
            return value
    return None


def _pack(buffers: Sequence[_Buffer], live: np.typing.NDArray[np.int64]) -> int:
    """Give each buffer its offset, by the best of a few orders. Return the arena's size."""
    crowd = {buffer: int(live[buffer.first : buffer.last + 1].max()) for buffer in buffers}
    orders: list[Callable[[_Buffer], tuple[int, int]]] = [
        lambda buffer: (-crowd[buffer], -buffer.size),
        lambda buffer: (-buffer.size, buffer.first),
        lambda buffer: (buffer.first - buffer.last, -buffer.size),
    ]
    sizes = []
    for order in orders:
        sizes.append(_first_fit(sorted(buffers, key=order), len(live)))
        if sizes[-1] == live.max():
            return sizes[-1]
    return _first_fit(sorted(buffers, key=orders[sizes.index(min(sizes))]), len(live))


def _first_fit(buffers: Sequence[_Buffer], steps: int) -> int:
    taken: list[list[tuple[int, int]]] = [[] for _ in range(steps)]
    for buffer in buffers:
        lifetime = taken[buffer.first : buffer.last + 1]
        buffer.offset = 0
        for start, end in sorted(set().union(*lifetime)):
            if start - buffer.offset >= buffer.size:
                break
            buffer.offset = max(buffer.offset, end)
        span = buffer.offset, buffer.offset + buffer.size
        for spans in lifetime:
            spans.append(span)
    return max((buffer.offset + buffer.size for buffer in buffers), default=0)


def _bytes(value: ir.Value) -> int:
    if (dims := static_shape(value)) is None or value.dtype in (None, ir.DataType.STRING):
        raise _Unsized
    assert value.dtype is not None
    return -(-math.prod(dims) * value.dtype.bitwidth // 8)


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT
