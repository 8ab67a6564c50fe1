"""Which nodes are computed inside another's loops, and which are stored."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence

from shapebench_tvm.compiler.schedules.kernel import Anchor
from shapebench_tvm.compiler.tensors.concat import Concat
from shapebench_tvm.compiler.tensors.maps import Indexed, Pointwise
from shapebench_tvm.compiler.tensors.tensor import Node

_Nest = tuple[Node, int]
"""A stored node, and which of its loop nests: a Concat has one for each piece."""
_DEEPEST = 48  # Nodes in one nest. More would only make the compiler slow.


def plan(results: Sequence[Node], stored: Container[Node]) -> dict[Node, frozenset[Node]]:
    """The nodes to store, in order, each with those that are fused into it.

    A node is fused if a single loop nest reads it, index for index. An anchor dictates the
    loops, so a nest takes only one.
    """
    nodes = list(_in_order(results, stored))
    readers = defaultdict[Node, set[_Nest | None]](set, {node: {None} for node in results})
    members = defaultdict[_Nest, list[Node]](list)
    kernels: dict[Node, set[Node]] = {}
    for node in reversed(nodes):
        nest, *others = readers[node]
        if nest is not None and not others and _fits(node, nest[0], members[nest]):
            members[nest].append(node)
            kernels[nest[0]].add(node)
        else:
            nest, kernels[node] = (node, 0), set()
        for number, x in enumerate(node.operands):
            own = (node, number) if isinstance(node, Concat) else nest
            readers[x.node].add(own if x.is_whole else None)
        for x in node.reads:
            readers[x.node].add(None)
    return {node: frozenset(kernels[node]) for node in reversed(kernels)}


def _fits(node: Node, root: Node, members: Sequence[Node]) -> bool:
    if isinstance(node, Anchor):
        is_first = not any(isinstance(member, Anchor) for member in members)
        return is_first and isinstance(root, Pointwise | Concat)
    return isinstance(node, Pointwise | Indexed) and len(members) < _DEEPEST


def _in_order(results: Sequence[Node], stored: Container[Node]) -> Iterator[Node]:
    """Each node after those that it needs. Real graphs are too deep for recursion."""
    seen, stack = set[Node](), [(node, False) for node in reversed(results)]
    while stack:
        node, is_ready = stack.pop()
        if is_ready:
            yield node
        elif node not in seen and node not in stored:
            seen.add(node)
            stack.append((node, True))
            stack += [(x.node, False) for x in reversed((*node.operands, *node.reads))]
