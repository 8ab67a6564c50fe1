"""The loops that fill a stored node, with all that is fused into it."""

import itertools
from collections.abc import Callable, Sequence

from shapebench_tvm.compiler.cpu_target import CpuTarget
from shapebench_tvm.compiler.schedules.kernel import Anchor, CustomKernel, Kernel, address
from shapebench_tvm.compiler.tensors import scalars, sizes
from shapebench_tvm.compiler.tensors.concat import Concat
from shapebench_tvm.compiler.tensors.maps import Index, Indexed
from shapebench_tvm.compiler.tensors.scalars import Expr
from shapebench_tvm.compiler.tensors.sizes import Size
from shapebench_tvm.compiler.tensors.tensor import Node, Tensor


def kernel_of(cpu: CpuTarget, node: Node, fused: frozenset[Node]) -> Kernel:
    kernel = Kernel(cpu, node, fused)
    with scalars.named_by(kernel.bind):
        _write(kernel)
    return kernel


def copy_into(k: Kernel, place: Tensor, source: Tensor) -> None:
    if not sizes.is_zero(source.size):
        _fill(k, place, source, is_computed=False)


def _write(k: Kernel) -> None:
    node = k.result
    if sizes.is_zero(node.tensor.size) and not isinstance(node, CustomKernel):
        return
    if isinstance(node, CustomKernel):
        node.write(k, node.tensor)
    elif isinstance(node, Concat):
        for place, source in zip(node.places, node.operands, strict=True):
            _fill(k, place, source, source.node in k.fused)
    else:
        _fill(k, node.tensor, node.tensor, is_computed=True)


def _fill(k: Kernel, place: Tensor, source: Tensor, is_computed: bool) -> None:
    members, loads = _trace(k, source.node) if is_computed else ([], [source])
    place = place.view(source.shape) or place
    is_alike = sizes.same_shape(place.shape, source.shape)

    def store(index: Index, computed: dict[Node, Expr]) -> None:
        value = k.element(source.node, index, computed) if is_computed else k.load(source, index)
        if not is_alike:  # Rows that the source counts as one axis have margins between them.
            row = address(Node(shape=source.shape[:-1], dtype="").tensor, index[:-1])
            index = [*k.unravel(row, place.shape[:-1]), index[-1]]
        k.store(place, index, value)

    if anchor := next((node for node in members if isinstance(node, Anchor)), None):
        anchor.write(k, lambda index, total: store(index, {anchor: total}))
        return
    extents = list(source.shape)
    if is_alike and not any(isinstance(node, Indexed) for node in members):
        extents = _merge_axes(extents, [place, *loads])
    _sweep(k, extents, len(members) + 1, lambda index: store(index, {}))


def _trace(k: Kernel, node: Node) -> tuple[list[Node], list[Tensor]]:
    """The nodes that are computed on the way to this one, and the operands that they load."""
    members, loads = [node], []
    for member in members:
        for x in member.operands:
            if x.node not in k.fused:
                loads.append(x)
            elif x.node not in members:
                members.append(x.node)
    return members, loads


def _merge_axes(shape: Sequence[Size], tensors: Sequence[Tensor]) -> list[Size]:
    """Let an axis run on through the one before it, wherever every tensor continues that way."""
    extents = list(shape)
    moving = [axis for axis, size in enumerate(shape) if not sizes.is_one(size)]
    for outer, inner in itertools.pairwise(moving):
        if all(len(x.runs([outer, inner])) == 1 for x in tensors):
            extents[outer], extents[inner] = 1, sizes.simplify(extents[outer] * extents[inner])
    return extents


def _sweep(k: Kernel, extents: Sequence[Size], cost: int, body: Callable[[Index], None]) -> None:
    moving = [axis for axis, size in enumerate(extents) if not sizes.is_one(size)]
    if not moving:
        body([0] * len(extents))
        return
    axis = moving[-1]
    for width in k.widths(extents[axis]):
        work = cost * sizes.typical(sizes.product(extents)) / width
        with k.loops([*extents[:axis], sizes.count_steps(extents[axis], width)], work) as index:
            vector = k.vector(index[-1], extents[axis], width)
            body([*index[:-1], vector, *[0] * (len(extents) - axis - 1)])
