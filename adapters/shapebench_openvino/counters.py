"""Times by kernel, from OpenVINO's performance counters."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from shapebench.backend import Kernel
from shapebench_openvino.session import Request

Outline = Mapping[str, tuple[str, Sequence[str]]]
"""For each operation, in order: the ONNX node that it completes, if any, and its sources."""

_LAYOUT = {"Reorder", "Transpose"}
_WARM_UP_CALLS = 2


def outline(model: Any, last_nodes: Mapping[str, str]) -> Outline:
    """An operation has its ONNX node's name, or that of the graph's output that it computes."""
    found = {}
    for op in model.get_ordered_ops():
        name = op.get_friendly_name()
        if op.get_type_name() not in ("Constant", "Parameter", "Result"):
            node = "" if name == op.get_name() else last_nodes.get(name, name)
            node = "" if node.endswith("/WithoutBiases") else node  # Half of a Conv or Gemm.
            found[name] = (
                node,
                [value.get_node().get_friendly_name() for value in op.input_values()],
            )
    return found


def kernels(session: Request, feeds: Mapping[str, Any], calls: int, graph: Outline) -> list[Kernel]:
    """A counter is the mean of all calls so far, in whole microseconds.

    The difference between two readings is precise only if the calls have doubled in between, so the
    median is taken over the means of such batches.
    """
    totals: dict[str, float] = defaultdict(float)
    done, means = 0, defaultdict(list)
    while done < _WARM_UP_CALLS + calls:
        batch = done or _WARM_UP_CALLS
        for _ in range(batch):
            session.run(feeds)
        done += batch
        counters = [each for each in session.request.profiling_info if each.real_time]
        for counter in counters:
            name, total = counter.node_name, counter.real_time / timedelta(milliseconds=1) * done
            if done > _WARM_UP_CALLS:
                means[name].append(max(0, total - totals[name]) / batch)
            totals[name] = total
    nodes = _origins(session.request.get_compiled_model(), graph)
    return [
        Kernel(
            each.node_name,
            each.node_type,
            statistics.median(means[each.node_name]),
            tuple(nodes[each.node_name]),
            each.node_type in _LAYOUT,
        )
        for each in counters
    ]


def _origins(compiled: Any, graph: Outline) -> dict[str, list[str]]:
    """A kernel lists only some of its operations. One that none lists went into its reader."""
    steps = compiled.get_runtime_model().get_ordered_ops()
    owners = {name: name for step in steps if (name := step.get_friendly_name()) in graph}
    for step in steps:
        if "originalLayersNames" in (facts := step.get_rt_info()):
            for name in facts["originalLayersNames"].astype(str).split(","):
                owners.setdefault(name, step.get_friendly_name())
    for name in reversed(list(graph)):
        for source in graph[name][1] if name in owners else ():
            owners.setdefault(source, owners[name])
    nodes = defaultdict(list)
    for name, (node, _) in graph.items():
        if node and name in owners:
            nodes[owners[name]].append(node)
    return nodes
