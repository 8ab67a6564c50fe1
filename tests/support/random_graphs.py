"""Random models such as exporters write. ONNX Runtime, not our code, says what is valid."""

import itertools
from random import Random

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from graphs import noise, run

END = 2**63 - 1
MOST_ELEMENTS = 4000
STEPS = []


def grown(seed, steps=14):
    """A model, and sizes of its input `x[n, c, h, w]` at which it runs."""
    grower = Grower(Random(seed))
    return grower.grow(steps), grower.sizes


def step(function):
    STEPS.append(function)
    return function


class Grower:
    """Adds random steps to a graph with the input `x[n, c, h, w]`, and keeps those that run."""

    def __init__(self, random):
        self.random = random
        self.opset = random.choice([11, 13, 17, 19, 22])
        self.sizes = {symbol: random.randint(1, 6) for symbol in "nchw"}
        self.shapes = {"x": tuple(self.sizes.values())}
        self.nodes, self.weights, self.numbers = [], [], itertools.count()

    def grow(self, steps):
        for _ in range(steps):
            mark = len(self.nodes)
            source = self.random.choice([*self.shapes, *[list(self.shapes)[-1]] * 4])
            try:
                made = self.random.choice(STEPS)(self, source, self.shapes[source])
                result = run(self.model([made]), {"x": noise(*self.sizes.values())})[made]
            except Exception:
                result = None
            if result is None or not 0 < result.size <= MOST_ELEMENTS or result.ndim > 5:
                del self.nodes[mark:]
            else:
                self.shapes[made] = result.shape
        outputs = [list(self.shapes)[-1], *self.random.choices(list(self.shapes), k=2)]
        return self.model(dict.fromkeys(outputs))

    def model(self, outputs):
        source = helper.make_tensor_value_info("x", TensorProto.FLOAT, list(self.sizes))
        ends = [source if name == "x" else floats(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "random", [source], ends, self.weights)
        return helper.make_model(
            graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.opset)]
        )

    def name(self):
        return f"v{next(self.numbers)}"

    def add(self, op_type, *inputs, outputs=1, **attributes):
        names = [self.name() for _ in range(outputs)]
        inputs = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(op_type, inputs, names, **attributes))
        return names[0] if outputs == 1 else names

    def with_axes(self, op_type, data, axes, since=13, **attributes):
        if self.opset >= since:
            return self.add(op_type, data, axes, **attributes)
        return self.add(op_type, data, axes=axes, **attributes)

    def constant(self, contents):
        array = np.asarray(contents)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        if self.random.random() < 0.5:
            return self.add("Constant", value=numpy_helper.from_array(array))
        self.weights.append(numpy_helper.from_array(array, self.name()))
        return self.weights[-1].name

    def axis(self, dims):
        return self.random.randrange(-len(dims), len(dims))

    def size(self):
        """One size of some tensor, perhaps with arithmetic on it, as a list of one."""
        source = self.random.choice([name for name, dims in self.shapes.items() if dims])
        size = self.add("Gather", self.add("Shape", source), [self.axis(self.shapes[source])])
        for _ in range(self.random.choice([0, 0, 1, 2])):
            operator = self.random.choice(["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max"])
            other = (
                self.size()
                if operator in ("Add", "Sub", "Min")
                else [self.random.choice([1, 2, 3, -2])]
            )
            size = self.add(operator, size, other)
        return size

    def body(self, inputs, build):
        """A subgraph. `build` adds its nodes, and returns its outputs with their types."""
        outer, self.nodes = self.nodes, []
        try:
            made = build(*(value.name for value in inputs))
            ends = [
                helper.make_tensor_value_info(self.add("Identity", n), t, None) for n, t in made
            ]
            return helper.make_graph(self.nodes, self.name(), inputs, ends)
        finally:
            self.nodes = outer


def floats(name):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, None)


@step
def unary(g, x, dims):
    return g.add(g.random.choice(["Relu", "Neg", "Tanh", "Identity", "Dropout", "Softmax"]), x)


@step
def binary(g, x, dims):
    weights = noise(*(g.random.choice([1, size]) for size in dims))
    other = g.random.choice([*g.shapes, 0.0, 1.0, [[1.0]], weights])
    pair = g.random.sample([x, other], 2)
    return g.add(g.random.choice(["Add", "Sub", "Mul", "Max"]), *pair)


@step
def scale_by_size(g, x, dims):
    return g.add("Mul", x, g.add("Cast", g.size(), to=TensorProto.FLOAT))


@step
def casts(g, x, dims):
    for kind in g.random.choices(
        [TensorProto.DOUBLE, TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL], k=2
    ):
        x = g.add("Cast", x, to=kind)
    return g.add("Cast", x, to=TensorProto.FLOAT)


@step
def reshape(g, x, dims):
    parts = [g.random.choice([g.size(), [0], [2], [1]]) for _ in range(g.random.randint(0, 3))]
    parts.insert(g.random.randint(0, len(parts)), [-1])
    return g.add("Reshape", x, g.add("Concat", *parts, axis=0))


@step
def reshape_like(g, x, dims):
    return g.add(
        g.random.choice(["Reshape", "Expand"]), x, g.add("Shape", g.random.choice(list(g.shapes)))
    )


@step
def flattened(g, x, dims):
    flat = g.add("Reshape", x, [-1])
    mixed = g.add("Mul", unary(g, flat, dims), g.random.choice([flat, 2.0, [2.0]]))
    return g.add("Reshape", mixed, g.add("Shape", x))


@step
def change_rank(g, x, dims):
    if g.random.random() < 0.3:
        return g.add("Flatten", x, axis=g.axis(dims))
    if g.random.random() < 0.2:
        return g.add("Squeeze", x)
    return g.with_axes(g.random.choice(["Squeeze", "Unsqueeze"]), x, [g.axis(dims)])


@step
def transpose(g, x, dims):
    return g.add("Transpose", x, perm=g.random.sample(range(len(dims)), len(dims)))


@step
def cut(g, x, dims):
    start, end = (
        g.random.choice([g.size(), [0], [-1], [g.random.randint(-8, 8)], [END], [-END]])
        for _ in "ab"
    )
    return g.add("Slice", x, start, end, [g.axis(dims)], [g.random.choice([1, 1, 1, 2, -1, -2])])


@step
def concat(g, x, dims):
    return g.add("Concat", x, g.random.choice([x, *g.shapes]), axis=g.axis(dims))


@step
def split(g, x, dims):
    uneven = {"num_outputs": 2} if g.opset >= 18 else {}
    return g.random.choice(g.add("Split", x, outputs=2, axis=g.axis(dims), **uneven))


@step
def pad(g, x, dims):
    pads = [g.random.choice([g.size(), [1], [-1], *[[0]] * 6]) for _ in range(2 * len(dims))]
    return g.add("Pad", x, g.add("Concat", *pads, axis=0))


@step
def tile(g, x, dims):
    return g.add(
        "Tile", x, g.add("Concat", *(g.random.choice([g.size(), [1], [1]]) for _ in dims), axis=0)
    )


@step
def reduce(g, x, dims):
    return g.with_axes("ReduceMax", x, [g.axis(dims)], since=18, keepdims=g.random.randint(0, 1))


@step
def gather_range(g, x, dims):
    limit = g.with_axes("Squeeze", g.size(), [0])
    return g.add("Gather", x, g.add("Range", 0, limit, g.random.randint(1, 2)), axis=g.axis(dims))


@step
def gram(g, x, dims):
    order = [*range(len(dims) - 2), len(dims) - 1, len(dims) - 2]
    return g.add("MatMul", x, g.add("Transpose", x, perm=order))


def window(g, dims):
    def each(low, high, times=1):
        return [g.random.randint(low, high) for _ in range(times * len(dims[2:]))]

    padding = g.random.choice(["NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER"])
    placed = {"pads": each(0, 1, 2)} if padding == "NOTSET" else {"auto_pad": padding}
    dilated = {"dilations": each(1, 2)} if g.random.random() < 0.3 else {}
    return {"kernel_shape": each(1, 3), "strides": each(1, 3), **placed, **dilated}


@step
def pool(g, x, dims):
    operator = g.random.choice(["MaxPool", "AveragePool"])
    return g.add(operator, x, ceil_mode=g.random.randint(0, 1), **window(g, dims))


@step
def conv(g, x, dims):
    layout = window(g, dims)
    weights = noise(dims[1], dims[1], *layout["kernel_shape"])
    return g.add(g.random.choice(["Conv", "ConvTranspose"]), x, weights, **layout)


@step
def resize(g, x, dims):
    scales = [1.0] * (len(dims) - 1) + [g.random.choice([0.5, 0.7, 1.0, 1.5, 2.0])]
    return g.add("Resize", x, np.zeros(0), scales)


@step
def select(g, x, dims):
    return g.add("GatherND", x, g.add("Transpose", g.add("NonZero", g.add("Relu", x))))


@step
def sequence(g, x, dims):
    pieces = g.add("SplitToSequence", x, g.random.randint(1, 3), axis=(axis := g.axis(dims)))
    piece = g.add("SequenceAt", pieces, g.random.randint(-2, 1))
    longer = g.add("SequenceInsert", pieces, piece, g.random.randint(-1, 1))
    return g.add("ConcatFromSequence", longer, axis=axis)


@step
def branch(g, x, dims):
    by_size = g.add("Greater", g.size(), [2])
    by_value = g.add("Greater", g.add("ReduceMean", x, keepdims=0), 0.0)

    def build():
        return [
            (
                g.random.choice([unary, binary, cut, reshape, scale_by_size])(g, x, dims),
                TensorProto.FLOAT,
            )
        ]

    condition = g.random.choice([by_size, by_value])
    return g.add("If", condition, then_branch=g.body([], build), else_branch=g.body([], build))


@step
def loop(g, x, dims):
    def build(trip, going, state):
        early = g.add("Less", g.add("ReduceMax", state, keepdims=0), 4.0)
        again = g.random.choice([going, going, early, g.add("Less", trip, 1)])
        after = g.random.choice([g.add("Add", state, x), g.add("Concat", state, x, axis=0), x])
        return [
            (again, TensorProto.BOOL),
            (after, TensorProto.FLOAT),
            (g.add("Neg", x), TensorProto.FLOAT),
        ]

    counter = helper.make_tensor_value_info(g.name(), TensorProto.INT64, [])
    condition = helper.make_tensor_value_info(g.name(), TensorProto.BOOL, [])
    trips = g.with_axes("Squeeze", g.add("Add", g.add("Abs", g.size()), [1]), [0])
    body = g.body([counter, condition, floats(g.name())], build)
    return g.random.choice(g.add("Loop", trips, True, x, outputs=2, body=body))
