"""Which of the source's nodes each fused node computes. ONNX Runtime does not say, but most
tensors keep their names, and most new nodes are named after a node or tensor that they replace."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from shapebench_onnxruntime.outline import Node, read_nodes

_BLOCKED = "_nchwc"
"""After a tensor's name: the node that computes it in the blocked layout, under another name."""
_CONV_ABSORBS = {"Add", "Sum", "Relu", "Clip", "Sigmoid", "Tanh", "LeakyRelu", "HardSigmoid"}
_ADAPTERS = {"Reshape", "ReorderInput", "ReorderOutput", "Transpose", "Cast"}


def origins(source: Path, fused: Path) -> dict[str, list[str]]:
    """For each named node of `fused`, the names of nodes in `source`, in that file's order."""
    nodes = [node for node in read_nodes(source) if node.op != "Constant"]
    owners = _owners(nodes, [kernel for kernel in read_nodes(fused) if kernel.name])
    found = defaultdict(list)
    for index, kernel in sorted(owners.items()):
        if nodes[index].name:
            found[kernel].append(nodes[index].name)
    return dict(found)


def _owners(nodes: Sequence[Node], kernels: Sequence[Node]) -> dict[int, str]:
    """The kernel that computes each node, by the node's index."""
    named = {node.name: index for index, node in enumerate(nodes) if node.name}
    makers = {tensor: index for index, node in enumerate(nodes) for tensor in node.outputs}
    kept = {tensor for kernel in kernels for tensor in (*kernel.inputs, *kernel.outputs)}
    gone = {tensor: index for tensor, index in makers.items() if tensor not in kept}
    owners: dict[int, str] = {}
    for kernel in kernels:
        if kernel.name.endswith(_BLOCKED):
            namesake = makers.get(kernel.name.removesuffix(_BLOCKED))
        else:
            namesake = _namesake(kernel.name, named)
        if namesake is not None:
            owners.setdefault(namesake, kernel.name)

    # What ONNX Runtime inserts after a kernel takes over that kernel's output.
    stand_ins: dict[str, str] = {}
    for kernel in kernels:
        inserted = kernel.op in _ADAPTERS and kernel.name not in named
        owner = stand_ins.get(kernel.inputs[0], kernel.name) if inserted else kernel.name
        for tensor in kernel.outputs:
            stand_ins[tensor] = owner
            if tensor in makers:
                owners.setdefault(makers[tensor], owner)

    # A blocked convolution goes by its first result. Of two that are added, the later one adds.
    turns = {k.name: turn for turn, k in enumerate(kernels) if k.name.endswith(_BLOCKED)}
    for index, node in enumerate(nodes):
        before = [owners.get(gone.get(tensor, -1), "") for tensor in node.inputs]
        if node.op in _CONV_ABSORBS and (blocked := [name for name in before if name in turns]):
            owners.setdefault(index, max(blocked, key=turns.__getitem__))

    # A tensor that is gone was fused into the kernel that would have read it.
    unchanged = {(kernel.name, kernel.op, *kernel.outputs) for kernel in kernels}
    for index, node in reversed(list(enumerate(nodes))):
        if index in owners and (node.name, node.op, *node.outputs) not in unchanged:
            for tensor in gone.keys() & node.inputs:
                owners.setdefault(gone[tensor], owners[index])
    return owners


def _namesake(kernel: str, named: dict[str, int]) -> int | None:
    """Fusions append to a name, as in `dense/MatMul/MatMulAddFusion`."""
    node, _, suffix = kernel.rstrip("/").rpartition("/")
    return named.get(kernel, named.get(node) if suffix.endswith("Fusion") else None)
