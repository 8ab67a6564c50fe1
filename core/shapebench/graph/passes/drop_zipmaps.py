"""Make each output that a ZipMap gives the tensor behind it, for a backend that takes no maps.

It has a row for each map, and its columns are in the sorted order of the keys.
"""

import numpy as np
import onnx_ir as ir

from shapebench.graph.nodes import attribute, op, required


def drop_zipmaps(model: ir.Model) -> int:
    """Return how many outputs became tensors. The ZipMaps are left as dead code."""
    graph, dropped = model.graph, 0
    for place, output in enumerate(graph.outputs):
        if (node := zipmap_behind(output)) is None:
            continue
        name = output.name
        labels = attribute(node, "classlabels_strings") or attribute(node, "classlabels_int64s")
        order = sorted(range(len(labels)), key=labels.__getitem__)
        model.opset_imports.setdefault("", 13)
        tape = ir.tape.Tape(graph)
        shape = tape.initializer(ir.tensor(np.array([-1, len(order)]), name=f"{name}/shape"))
        table = tape.op("Reshape", [required(node), shape])
        if order != sorted(order):
            columns = tape.initializer(ir.tensor(np.array(order), name=f"{name}/order"))
            table = tape.op("Gather", [table, columns], {"axis": 1})
        table.name, table.type = name, ir.TensorType(ir.DataType.FLOAT)
        graph.outputs[place] = table
        dropped += 1
    return dropped


def zipmap_behind(value: ir.Value) -> ir.Node | None:
    while (node := value.producer()) is not None and op(node) == "Identity":
        value = required(node)
    return node if op(node) == "ai.onnx.ml.ZipMap" else None
