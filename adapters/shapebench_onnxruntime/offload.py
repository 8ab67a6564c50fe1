"""How a session's graph is shared between its provider and the CPU."""

import contextlib
import json
import os
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from shapebench.backend import Offload
from shapebench_onnxruntime.options import CPU
from shapebench_onnxruntime.outline import Node
from shapebench_onnxruntime.providers import QNN, Provider

RECORD = {"session.record_ep_graph_assignment_info": "1"}
MOST_REASONS = 3
_COLOURS = re.compile(r"\x1b\[[\d;]*m")


def offload_of(session: Any, nodes: Sequence[Node], trace: Path, allowed: bool) -> Offload | None:
    """`nodes` are the saved graph's, unless it was compiled. None before ONNX Runtime 1.24."""
    if not hasattr(session, "get_provider_graph_assignment_info"):
        return None
    parts = session.get_provider_graph_assignment_info()
    left = [node for part in parts if part.ep_name == CPU for node in part.get_nodes()]
    taken = sum(part.ep_name != CPU for part in parts)
    if taken and nodes:
        taken = _stages(nodes, {node.name for node in left})  # It took the nodes one by one.
    reasons = Counter(_reasons(trace) if left else ())
    return Offload(
        cpu_nodes=len(left),
        partitions=taken,
        cpu_operators=dict(Counter(node.op_type for node in left).most_common()),
        reasons=tuple(reason for reason, _ in reasons.most_common(MOST_REASONS)),
        allowed=allowed,
    )


@contextlib.contextmanager
def logged() -> Iterator[list[str]]:
    """After the block, it holds what the runtime has printed: its only word on some causes."""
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


def tracing(provider: Provider, folder: Path) -> Provider:
    """Only Qualcomm's says why it declines a node, and only in a file."""
    switches = {"enable_framework_op_trace": "1", "framework_op_trace_dir": str(folder)}
    return (
        replace(provider, settings={**switches, **provider.settings})
        if provider.name == QNN
        else provider
    )


def _reasons(trace: Path) -> Iterator[str]:
    """Each up to where it names its node."""
    for path in trace.glob("*.json"):
        for node in json.loads(path.read_bytes()).get("unsupported_nodes", ()):
            yield re.split(r"\.\s|\.(?=[A-Z])|\n| of input \d", node["reason"])[0]


def _stages(nodes: Sequence[Node], on_cpu: Collection[str]) -> int:
    """The most times that any path through the graph enters the provider."""
    entries: dict[str, tuple[int, bool]] = {}
    for node in nodes:
        is_taken = node.name not in on_cpu and node.op != "MemcpyToHost"
        before = [entries.get(name, (0, False)) for name in node.inputs]
        most = max((count + (is_taken and not was) for count, was in before), default=0)
        entries |= dict.fromkeys(node.outputs, (most, is_taken))
    return max([1, *(count for count, _ in entries.values())])
