"""Random models with branches, several outputs and open sizes; faults and rewrites for any."""

import copy
import itertools

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from shapebench.check.equivalence import FP32, compare
from shapebench.graph.protos import graphs_in

WIDTH, TIMED_LENGTH = 8, 6
FLOAT, INT64, BOOL = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64, onnx.TensorProto.BOOL
MISTAKEN_FOR = {
    "Add": "Sub",
    "Sub": "Add",
    "Mul": "Add",
    "Tanh": "Sigmoid",
    "Sigmoid": "Tanh",
    "Relu": "Abs",
    "ReduceMax": "ReduceMin",
    "Greater": "Less",
    "And": "Or",
}


class _Maker:
    def __init__(self, seed):
        self.random, self.nodes, self.weights = np.random.default_rng(seed), [], []
        self.names = (f"t{number}" for number in itertools.count())

    def op(self, kind, *inputs, **attributes):
        name = next(self.names)
        self.nodes.append(helper.make_node(kind, inputs, [name], f"{kind}_{name}", **attributes))
        return name

    def constant(self, value, dtype=np.float32):
        self.weights.append(numpy_helper.from_array(np.asarray(value, dtype), next(self.names)))
        return self.weights[-1].name

    def linear(self, x):
        return self.op("MatMul", x, self.constant(self.random.normal(0, 0.4, (WIDTH, WIDTH))))

    def layer(self, x):
        h = self.op("Add", self.linear(x), self.constant(self.random.normal(0, 0.5, WIDTH)))
        match self.random.integers(4):
            case 0:
                return self.op("Sub", h, self.op("ReduceMean", x, axes=[1]))
            case 1:
                return self.op("Clip", h, self.constant(-6), self.constant(6))
            case 2:
                return self.op("Mul", h, self.op("Sigmoid", self.linear(x)))
        return self.op("Add", x, self.op(self.random.choice(["Tanh", "Relu"]), h))

    def condition(self):
        match self.random.integers(6):
            case 0:
                return "flag"
            case 1:
                return self.op(
                    "Equal", "mode", self.constant(self.random.integers(0, 20), np.int64)
                )
            case 2:
                mean = self.op("ReduceMean", "x", keepdims=0)
                return self.op("Greater", mean, self.constant(self.random.uniform(-3, 3)))
            case 3:
                peak = self.op("ReduceMax", "x", keepdims=0)
                return self.op("Greater", peak, self.constant(self.random.uniform(5, 30)))
            case 4:
                length = self.op("Gather", self.op("Shape", "x"), self.constant(1, np.int64))
                return self.op(
                    "Greater", length, self.constant(self.random.integers(8, 40), np.int64)
                )
        return self.op("And", self.op("Not", "flag"), self.condition())

    def branches(self, x, depth):
        def body():
            outer, self.nodes = self.nodes, []
            y = self.layer(x)
            y = self.branches(y, depth - 1) if depth and self.random.random() < 0.3 else y
            nodes, self.nodes = self.nodes, outer
            return helper.make_graph(nodes, y, [], [helper.make_tensor_value_info(y, FLOAT, None)])

        return self.op("If", self.condition(), then_branch=body(), else_branch=body())


def random_model(seed):
    make = _Maker(seed)
    h = make.layer("x")
    for _ in range(make.random.integers(1, 3)):
        h = make.layer(make.branches(h, depth=1))
    outputs = {
        "hidden": h,
        "pooled": make.op("ReduceMean", make.linear(h), axes=[1], keepdims=0),
        "alarm": make.op("Relu", make.op("Sub", make.linear("x"), make.constant(12))),
    }
    make.nodes += [helper.make_node("Identity", [made], [name]) for name, made in outputs.items()]
    inputs = [("x", FLOAT, ["batch", "seq", WIDTH]), ("flag", BOOL, []), ("mode", INT64, [])]
    graph = helper.make_graph(
        make.nodes,
        "random",
        [helper.make_tensor_value_info(*each) for each in inputs],
        [helper.make_tensor_value_info(name, FLOAT, None) for name in outputs],
        make.weights,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def known_inputs():
    """Far more than a gate can afford, and not made as it makes its own."""
    random = np.random.default_rng(1)
    for _ in range(600):
        shape = random.integers(1, 3), random.choice([1, 3, TIMED_LENGTH, 20, 50]), WIDTH
        x = random.normal(random.uniform(-4, 4), random.choice([0.3, 1, 4, 12]), shape)
        flag, mode = random.random() < 0.5, random.integers(0, 24)
        yield {"x": x.astype(np.float32), "flag": np.array(flag), "mode": np.array(mode)}


def differ(new, old, sets):
    """Whether an output is beyond the limit on any of the sets."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    names = [output.name for output in old.graph.output]
    sessions = [onnxruntime.InferenceSession(m.SerializeToString(), options) for m in (new, old)]
    for feeds in sets:
        got, want = (dict(zip(names, each.run(names, feeds), strict=True)) for each in sessions)
        if compare(got, want, FP32).error > FP32.limit:
            return True
    return False


def with_fault(model, seed):
    """A copy with one fault at a random node, and what it is. It may change no output."""
    model, random = copy.deepcopy(model), np.random.default_rng([seed, 1])
    weights = {each.name: each for graph in graphs_in(model) for each in graph.initializer}
    weights |= {
        node.output[0]: node.attribute[0].t
        for graph in graphs_in(model)
        for node in graph.node
        if node.op_type == "Constant" and node.attribute[0].name == "value"
    }
    places = [(graph, node) for graph in graphs_in(model) for node in graph.node]
    while True:
        graph, node = places[random.integers(len(places))]
        constants = [weights[name] for name in node.input if name in weights]
        constants = [each for each in constants if each.data_type == FLOAT or _compares(node)]
        if node.op_type == "ReduceMean" and model.graph.name == "random" and _axes(node) == [1]:
            node.op_type = "ReduceSum"
            del node.attribute[0]
            node.input.append(_constant(model, node, [1], np.int64))
            _append(graph, node, "Div", _constant(model, node, TIMED_LENGTH))
            return model, f"{node.name} has its length baked in"
        if constants and random.random() < 0.6:
            tensor = constants[random.integers(len(constants))]
            array = numpy_helper.to_array(tensor)
            wrong = array * 1.1 if tensor.data_type == FLOAT else array + 1
            tensor.CopyFrom(numpy_helper.from_array(np.asarray(wrong, array.dtype), tensor.name))
            return model, f"{node.name} has a wrong constant"
        if node.op_type in MISTAKEN_FOR and (model.graph.name == "random" or _on_floats(node)):
            node.op_type = MISTAKEN_FOR[node.op_type]
            return model, f"{node.name} is {node.op_type}"


def rewritten(model, seed):
    """The same function, but for rounding, with three products spelt otherwise."""
    model, random = copy.deepcopy(model), np.random.default_rng([seed, 2])
    places = [(g, n) for g in graphs_in(model) for n in g.node if n.op_type in ("MatMul", "Conv")]
    for place in random.permutation(len(places))[:3]:
        graph, node = places[place]
        scaled = _append(graph, node, "Mul", _constant(model, node, 3))
        _append(graph, scaled, "Div", _constant(model, node, 3))
    return model


def _compares(node):
    return node.op_type in ("Equal", "Greater")


def _on_floats(node):
    return node.op_type in ("Tanh", "Sigmoid", "Relu")


def _axes(node):
    return next((list(each.ints) for each in node.attribute if each.name == "axes"), None)


def _constant(model, node, value, dtype=np.float32):
    name = f"{node.output[0]}/{len(model.graph.initializer)}"
    model.graph.initializer.append(numpy_helper.from_array(np.array(value, dtype), name))
    return name


def _append(graph, node, kind, operand):
    """A node that takes over this one's output."""
    place = next(n for n, each in enumerate(graph.node) if each.output == node.output)
    result, node.output[0] = node.output[0], f"{operand}/before"
    graph.node.insert(place + 1, helper.make_node(kind, [node.output[0], operand], [result]))
    return graph.node[place + 1]
