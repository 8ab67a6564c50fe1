"""How a session's graph is shared between its provider and the CPU."""

import contextlib
import os
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from shapebench.backend import Offload
from shapebench_onnxruntime.options import CPU
from shapebench_onnxruntime.outline import Node

RECORD = {"session.record_ep_graph_assignment_info": "1"}
MOST_REASONS = 3
_COLOURS = re.compile(r"\x1b\[[\d;]*m")
_DECLINED = re.compile(r"REASON\s*:\s*(.+)")


def offload_of(session: Any, nodes: Sequence[Node], log: str, allowed: bool) -> Offload | None:
    """`nodes` are those of the graph as it was saved. None before ONNX Runtime 1.24."""
    if not hasattr(session, "get_provider_graph_assignment_info"):
        return None
    parts = session.get_provider_graph_assignment_info()
    left = [node for part in parts if part.ep_name == CPU for node in part.get_nodes()]
    taken = sum(part.ep_name != CPU for part in parts)
    if taken and nodes and all(node.op != "EPContext" for node in nodes):
        names = {node.name for node in left}  # A provider with kernels takes nodes one by one.
        taken = _islands([n for n in nodes if n.name not in names and not n.op.startswith("Memcpy")])
    reasons = Counter(each.strip() for each in _DECLINED.findall(log) if left)
    return Offload(
        cpu_nodes=len(left),
        partitions=taken,
        cpu_operators=dict(Counter(node.op_type for node in left).most_common()),
        reasons=tuple(reason for reason, _ in reasons.most_common(MOST_REASONS)),
        allowed=allowed,
    )


@contextlib.contextmanager
def logged() -> Iterator[list[str]]:
    """After the block, it holds what the runtime has printed. Only there does it give its causes."""
    said: list[str] = []
    with tempfile.TemporaryFile() as log:
        sys.stderr.flush()
        saved = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            yield said
        finally:
            os.dup2(saved, 2)
            os.close(saved)
            log.seek(0)
            said.append(_COLOURS.sub("", log.read().decode(errors="replace")))


def _islands(nodes: Sequence[Node]) -> int:
    """How many groups of them are joined by their values."""
    groups: list[set[str]] = []
    for node in nodes:
        joined = [group for group in groups if not group.isdisjoint(node.inputs)]
        groups = [group for group in groups if group.isdisjoint(node.inputs)]
        groups.append(set(node.outputs).union(*joined))
    return len(groups)
