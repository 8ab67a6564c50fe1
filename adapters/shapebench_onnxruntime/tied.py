"""A decoder whose last product is with its own table of embeddings needs that table once.

ONNX Runtime transposes it, packs that, and packs it once more at each load. As the left operand of
a product with one column it is read where it lies. Only x86-64 has a fast kernel for that.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np


def share_tied_weights(graph: Any, folder: Path) -> None:
    """Rewrite a saved graph, whose large weights are in `folder`."""
    from onnx import helper, numpy_helper

    stored = {each.name: each for each in graph.initializer if each.external_data}
    tables = [
        stored[n.input[0]] for n in graph.node if n.op_type == "Gather" and n.input[0] in stored
    ]
    typed = (*graph.value_info, *graph.output)
    shapes = {v.name: [d.dim_value for d in v.type.tensor_type.shape.dim] for v in typed}
    for place, node in reversed(list(enumerate(graph.node))):
        if node.op_type != "MatMul" or node.input[1] not in stored or node.output[0] not in shapes:
            continue
        copy, shape, (out,) = stored[node.input[1]], shapes[node.output[0]], node.output
        uses = sum(list(other.input).count(copy.name) for other in graph.node)
        if uses > 1 or math.prod(shape) != copy.dims[-1]:
            continue
        for table in (each for each in tables if _is_transposed(each, copy, folder)):
            column, product = f"{out}/column", f"{out}/product"
            for name, sizes in ((column, [-1, 1]), (product, shape)):
                sizes_array = np.array(sizes, np.int64)
                graph.initializer.append(numpy_helper.from_array(sizes_array, f"{name}/shape"))
            steps = [
                helper.make_node("Reshape", [node.input[0], f"{column}/shape"], [column]),
                helper.make_node("MatMul", [table.name, column], [product], node.name),
                helper.make_node("Reshape", [product, f"{product}/shape"], [out]),
            ]
            del graph.node[place]
            for step in reversed(steps):
                graph.node.insert(place, step)
            graph.initializer.remove(copy)
            break


def _is_transposed(table: Any, copy: Any, folder: Path) -> bool:
    def values(tensor: Any) -> Any:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        offset, shape = int(entries.get("offset", "0")), tuple(tensor.dims)
        return np.memmap(folder / entries["location"], np.float32, "r", offset, shape)

    are_floats = table.data_type == copy.data_type == table.FLOAT
    is_shaped = len(table.dims) == 2 and list(table.dims) == list(copy.dims)[::-1]
    return are_floats and is_shaped and np.array_equal(values(table), values(copy).T)
