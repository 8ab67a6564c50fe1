"""Model files that keep tensors in every place and form, whole and damaged."""

import contextlib
from random import Random

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from shapebench.graph import protos, wire

TYPES = ["float32", "float64", "float16", "int8", "int64", "bool"]
SIZES = [0, 1, wire.LARGE // 8, wire.LARGE // 4 - 1, wire.LARGE // 4, wire.LARGE + 1]


def scattered(seed):
    """The bytes of a model, with its fields in any order."""
    random, count = Random(seed), iter(range(10**6))

    def tensor():
        size, dtype = random.choice(SIZES), random.choice(TYPES)
        array = np.random.default_rng(seed).integers(0, 100, size).astype(dtype)
        name, kind = f"t{next(count)}", helper.np_dtype_to_tensor_dtype(array.dtype)
        if random.random() < 0.3:
            return helper.make_tensor(name, kind, array.shape, array)
        return numpy_helper.from_array(array, name)

    def graph(depth):
        held = [tensor() for _ in range(random.randint(0, 2))]
        constants = [tensor() for _ in range(random.randint(1, 2))]
        nodes = [helper.make_node("Constant", [], [each.name], value=each) for each in constants]
        if depth and random.random() < 0.7:
            branches = {side: graph(depth - 1) for side in ("then_branch", "else_branch")}
            nodes.append(helper.make_node("If", ["flag"], [f"t{next(count)}"], **branches))
        ends = [helper.make_tensor_value_info(constants[0].name, constants[0].data_type, None)]
        return helper.make_graph(nodes, "g", [], ends, held)

    model = helper.make_model(graph(2), opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    model.graph.input.append(helper.make_tensor_value_info("flag", TensorProto.BOOL, []))
    # Protobuf merges the parts of a message that come one after another.
    rest = onnx.ModelProto(graph=onnx.GraphProto(initializer=[tensor()]))
    return b"".join(each.SerializeToString() for each in random.sample([model, rest], 2))


def damaged(seed):
    """The same, with a byte or two changed, added or lost, most often among the headers."""
    random, data = Random(seed), bytearray(scattered(seed % 50))
    names = [place for place in range(len(data) - 1) if data[place] == ord("t")]
    for _ in range(random.randint(1, 2)):
        place = max(random.choice(names) + random.randint(-16, 16), 0)
        data[place : place + random.randint(0, 1)] = random.randbytes(random.choice([0, 1, 1, 1]))
    return bytes(data)


def contents(model, folder=""):
    """The model without its tensors' data, and each tensor's type, shape and bytes."""
    tensors = [tensor for graph in protos.graphs_in(model) for tensor in graph.initializer]
    tensors += [each.t for each in protos.attributes_in(model) if each.HasField("t")]
    found = {}
    for tensor in tensors:
        name, tensor.name = tensor.name, "plain"  # onnx takes no other text for external data.
        found[name] = "unreadable"
        with contextlib.suppress(Exception):
            array = numpy_helper.to_array(tensor, str(folder))
            found[name] = array.dtype, array.shape, array.tobytes()
        for field in ("raw_data", "float_data", "double_data", "external_data", "data_location"):
            tensor.ClearField(field)
    return model, found
