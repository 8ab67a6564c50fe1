"""How a session's graph is shared between its provider and the CPU."""

import contextlib
import json
import os
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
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
        names = {node.name for node in left}  # A provider with kernels takes nodes one by one.
        taken = _islands(
            [n for n in nodes if n.name not in names and not n.op.startswith("Memcpy")]
        )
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


def _islands(nodes: Sequence[Node]) -> int:
    """How many groups of them are joined by their values."""
    groups: list[set[str]] = []
    for node in nodes:
        joined = [group for group in groups if not group.isdisjoint(node.inputs)]
        groups = [group for group in groups if group.isdisjoint(node.inputs)]
        groups.append(set(node.outputs).union(*joined))
    return len(groups)
