"""An If as `torch.cond`, whose branches are modules of their own that capture nothing."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from shapebench.lowering import Node


def if_(node: Node) -> list[Any]:
    condition = node[0].reshape(())
    tracer, graph = condition.tracer, condition.node.graph
    bodies = [_lowered(graph, node.branch(name)) for name in ("then_branch", "else_branch")]
    inside = [step for steps, _ in bodies for step in steps]
    read = (source for step in inside for source in step.all_input_nodes)
    captured = [source for source in dict.fromkeys(read) if source not in inside]
    branches = []
    for steps, outputs in bodies:
        name = f"branch{len(list(graph.owning_module.children()))}"
        graph.owning_module.add_module(name, _module(graph, captured, steps, outputs))
        branches.append(graph.get_attr(name))
    for step in reversed(inside):
        graph.erase_node(step)
    arguments = (condition.node, *branches, tuple(captured))
    results = tracer.proxy(graph.call_function(torch.cond, arguments))
    return [results[index] for index in range(len(node.shapes))]


def _lowered(
    graph: fx.Graph, branch: Callable[[], list[Any]]
) -> tuple[list[fx.Node], list[fx.Node]]:
    """The steps that a branch adds to the graph, without its weights, and its outputs."""
    start = len(graph.nodes)
    outputs = [output.clone().node for output in branch()]  # A branch may not return its input.
    steps = list(graph.nodes)[start:]
    return [step for step in steps if step.op != "get_attr" or _is_module(graph, step)], outputs


def _is_module(graph: fx.Graph, step: fx.Node) -> bool:
    return isinstance(getattr(graph.owning_module, str(step.target)), torch.nn.Module)


def _module(
    outer: fx.Graph,
    captured: Sequence[fx.Node],
    steps: Sequence[fx.Node],
    outputs: Sequence[fx.Node],
) -> fx.GraphModule:
    graph = fx.Graph()
    copies = {source: graph.placeholder(source.name) for source in captured}
    for step in steps:
        copies[step] = graph.node_copy(step, copies.__getitem__)
    graph.output(tuple(copies[output] for output in outputs))
    return fx.GraphModule(outer.owning_module, graph)
