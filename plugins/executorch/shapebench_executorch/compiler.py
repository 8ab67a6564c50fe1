"""From an ONNX file, through an FX graph and `torch.export`, to a `.pte` program."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import schema, to_edge_transform_and_lower
from torch import fx

from shapebench.backend import BuildJob
from shapebench.lowering import lower, require_types
from shapebench_executorch.gelu import fuse_gelus
from shapebench_executorch.rules import RULES

_TYPES = {"bool", "float16", "float32", "float64", "uint8", "int8", "int32", "int64"}


def compile_model(job: BuildJob, file: Path) -> tuple[int, Counter[str]]:
    """Return how many calls go to XNNPACK, and the operators that it did not take."""
    graph = ir.load(job.model).graph
    require_types(graph, _TYPES)
    fuse_gelus(graph)
    module = _trace(graph)
    examples = tuple(
        torch.zeros(port.shape, dtype=getattr(torch, port.dtype)) for port in job.inputs
    )
    exported = torch.export.export(module.eval(), examples)
    edge = to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()])
    program = edge.to_executorch()
    with file.open("wb") as stream:
        program.write_to_file(stream)
    return _census(program.executorch_program.execution_plan[0])


def _trace(graph: ir.Graph) -> fx.GraphModule:
    weights, traced = torch.nn.Module(), fx.Graph()
    tracer = fx.proxy.GraphAppendingTracer(traced)

    def buffer(array: Any) -> fx.Proxy:
        """XNNPACK takes a convolution or a linear layer only if its weights are buffers."""
        name = f"weight{len(traced.nodes)}"
        weights.register_buffer(name, torch.from_numpy(np.array(array, order="C")))
        return fx.Proxy(traced.create_node("get_attr", name), tracer)

    traced.owning_module = weights  # An If keeps its branches there.
    inputs = [fx.Proxy(traced.placeholder(f"input{n}"), tracer) for n in range(len(graph.inputs))]
    traced.output([output.node for output in lower(graph, inputs, RULES, buffer)])
    return fx.GraphModule(weights, traced)


def _census(plan: Any) -> tuple[int, Counter[str]]:
    calls = [step.instr_args for chain in plan.chains for step in chain.instructions]
    kernels = [plan.operators[c.op_index].name for c in calls if isinstance(c, schema.KernelCall)]
    # The others are the runtime's own bookkeeping, such as views.
    left_over = Counter(name.removeprefix("aten::") for name in kernels if name.startswith("aten"))
    return sum(isinstance(call, schema.DelegateCall) for call in calls), left_over
