"""A static memory plan: one arena, and a place in it for every tensor but the weights."""

import math
from dataclasses import dataclass

import onnx_ir as ir

from shapebench.graph.nodes import bodies, label, op, operands, reads, results, static_shape
from shapebench.graph.operators import ELEMENTWISE, RESHAPING
from shapebench.helpers import Buffer, plan_arena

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
        buffer = homes[value] = homes[host] if host else _Buffer(size, step, last)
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
    arena = plan_arena([Buffer(each.size, each.first, each.last) for each in buffers], ALIGNMENT)
    offsets = dict(zip(buffers, arena.offsets, strict=True))
    return MemoryPlan(
        arena_bytes=arena.size,
        no_reuse_bytes=sum(size + -size % ALIGNMENT for _, size, *_ in tenants),
        lower_bound_bytes=arena.lower_bound,
        peak_node=label(nodes[arena.peak_step]) if nodes else "",
        alignment=ALIGNMENT,
        tensors=tuple(
            Placement(name, offsets[buffer], size, first, last, host)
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


def _bytes(value: ir.Value) -> int:
    if (dims := static_shape(value)) is None or value.dtype in (None, ir.DataType.STRING):
        raise _Unsized
    assert value.dtype is not None
    return -(-math.prod(dims) * value.dtype.bitwidth // 8)
