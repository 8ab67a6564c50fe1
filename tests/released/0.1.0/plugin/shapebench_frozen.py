"""A backend as a stranger wrote it for shapebench 0.1.0. It compiles a graph to NumPy expressions.

Its artifacts depend on no runtime's version and no CPU, so stored ones load anywhere.
"""

import inspect
import json
import statistics
import time
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from shapebench.backend import (
    Backend,
    BuildJob,
    Feature,
    Kernel,
    Notes,
    Probe,
    Resources,
    Session,
    TensorSpec,
    Unsupported,
)

TYPES = ("float32", "float64", "int32", "int64", "bool")
ANY_SHAPE = {
    "Add": "{} + {}",
    "Sub": "{} - {}",
    "Mul": "{} * {}",
    "MatMul": "{} @ {}",
    "Neg": "-{}",
    "Identity": "{}",
    "Relu": "np.where({0} > 0, {0}, leak * {0}).astype({0}.dtype)",
}


@dataclass(frozen=True)
class Options:
    leak: float = field(default=0.0, metadata={"help": "a fault: Relu's slope below zero"})
    delay_ms: int | None = field(default=None, metadata={"help": "slows dynamic builds"})
    decline: tuple[str, ...] = ()
    order: Literal["C", "F"] = "C"
    available: bool = True
    arithmetic: str = "fp32"

    def __post_init__(self):
        if self.delay_ms is not None and self.delay_ms < 0:
            raise ValueError("a delay cannot be negative")


class Frozen(Backend[Options]):
    api_version = 1
    features = frozenset({Feature.DYNAMIC_SHAPES, Feature.BRANCHES})
    opsets = range(18, 24)
    ahead_of_time = True

    def __init__(self, options):
        super().__init__(options)
        self.precision = self.options.arithmetic

    def probe(self):
        if not self.options.available:
            return Probe.unavailable("switched off", "Switch it on.", ("It is only a toy.",))
        return Probe("1.0", "CPU", can_build=True, can_run=True, remarks=("It is only a toy.",))

    def build(self, job: BuildJob, out):
        import onnx_ir as ir

        from shapebench.lowering import lower, require_types

        assert all(isinstance(spec, TensorSpec) for spec in (*job.inputs, *job.outputs))
        assert job.cache is None or not job.cache.is_file()
        graph = ir.load(job.model).graph
        require_types(graph, TYPES)
        program = Program([spec.name for spec in job.inputs])
        dynamic = any(not isinstance(size, int) for spec in job.inputs for size in spec.shape)
        if dynamic:
            outputs = program.walk(graph)
        else:
            rules = {op: rule for op, rule in program.rules() if op not in self.options.decline}
            outputs = lower(graph, program.inputs, rules, program.constant)
        listing = {
            "inputs": program.names,
            "steps": program.steps,
            "outputs": outputs,
            "leak": self.options.leak,
            "delay_ms": self.options.delay_ms if dynamic else None,
        }
        (out / "program.json").write_text(json.dumps(listing) + "\n")
        np.savez(out / "weights.npz", *(np.asarray(w, order=self.options.order) for w in program.weights))
        facts = {
            "steps": str(len(program.steps)),
            "bundled": str(job.resources.bundled),
            "largest": str({name: list(high) for name, (_, high) in job.ranges.items()}),
            "values": str(dict(job.value_ranges)),
        }
        return Notes(self.precision, facts=facts, remarks=("Built for NumPy.",), tied_to_cpu=False)

    def load(self, artifact, resources: Resources):
        assert resources.threads >= 1 and resources.concurrency >= 1
        return Interpreter(load(artifact), Notes(precision=self.precision, threads=1))

    def candidates(self):
        return [{"order": "F"}]

    def profile(self, artifact, resources, feeds, calls):
        run, runs = load(artifact), [[] for _ in range(calls)]
        for spent in runs:
            run(feeds, spent)
        return [
            Kernel(f"step {number}", op, statistics.median(spent[number][1] for spent in runs),
                   nodes=(), layout=op == "Reshape")
            for number, (op, _) in enumerate(runs[0])
        ]

    def example(self, artifact, resources):
        return "import json\nimport time\n\nimport numpy as np\n\n\n" + inspect.getsource(load)


def load(folder):
    listing = json.loads((folder / "program.json").read_text())
    with np.load(folder / "weights.npz") as stored:
        weights = [stored[f"arr_{number}"] for number in range(len(stored))]
    steps = [(op, compile(text, op, "eval")) for op, text in listing["steps"]]
    outputs = compile(f"[{', '.join(listing['outputs'])}]", "outputs", "eval")

    def run(feeds, spent=None):
        if listing["delay_ms"]:
            time.sleep(listing["delay_ms"] / 1000)
        x, v = [feeds[name] for name in listing["inputs"]], []
        scope = {"np": np, "x": x, "v": v, "w": weights, "leak": listing["leak"]}
        for op, code in steps:
            start = time.perf_counter()
            v.append(np.asarray(eval(code, scope)))
            if spent is not None:
                spent.append((op, (time.perf_counter() - start) * 1000))
        return eval(outputs, scope)

    return run


class Interpreter(Session):
    def __init__(self, function, notes):
        self.function, self.notes = function, notes

    def run(self, feeds):
        return self.function(feeds)

    def sibling(self):
        return Interpreter(self.function, self.notes)

    def close(self):
        self.function = None

    def device_ms(self):
        return 0.25

    def device_mb(self):
        return 3.0


class Program:
    """A tensor is the text of an expression: an input `x[0]`, a weight `w[0]` or a step's `v[0]`."""

    def __init__(self, names):
        self.names, self.steps, self.weights = names, [], []
        self.inputs = [f"x[{number}]" for number in range(len(names))]

    def constant(self, array):
        self.weights.append(array)
        return f"w[{len(self.weights) - 1}]"

    def emit(self, op, text):
        self.steps.append((op, text))
        return f"v[{len(self.steps) - 1}]"

    def walk(self, graph):
        """`lower` needs fixed sizes, so a dynamic build takes only the operators that need none."""
        values = dict(zip(graph.inputs, self.inputs))
        values |= {w: self.constant(w.const_value.numpy()) for w in graph.initializers.values()}
        for node in graph:
            if node.op_type not in ANY_SHAPE:
                raise Unsupported(f"{node.op_type} needs fixed sizes")
            text = ANY_SHAPE[node.op_type].format(*(values[value] for value in node.inputs))
            values[node.outputs[0]] = self.emit(node.op_type, text)
        return [values[value] for value in graph.outputs]

    def rules(self):
        from shapebench.lowering import Node, Window, plain, variadic

        emit = self.emit

        def average_pool(node: Node):
            window: Window = node.window()
            padded = emit("Pad", f"np.pad({node[0]}, {[(0, 0), (0, 0), *window.pads]})")
            taps = []
            for tap in np.ndindex(*window.kernel):
                axes = zip(tap, window.dilations, window.strides, node.shape[2:])
                cuts = (f"{t * d}:{t * d + s * (n - 1) + 1}:{s}" for t, d, s, n in axes)
                taps.append(f"{padded}[:, :, {', '.join(cuts)}]")
            counts = node.constant(window.counts(with_pads=bool(node["count_include_pad"])))
            return emit("AveragePool", f"sum([{', '.join(taps)}]) / {counts}")

        def pad(node):
            if node["mode"] != "constant":
                raise node.refuse(f"the mode {node['mode']}")
            fill = node[2] or node.constant(0, dtype=node.dtype_of(0))
            return emit("Pad", f"np.pad({node[0]}, {node.paddings()}, constant_values={fill})")

        def gather(node):
            known, size = node.known(1), node.shape_of(0)[node["axis"]]
            indices = node[1] if known is None else node.constant(known % size, known.dtype)
            return emit("Gather", f"np.take({node[0]}, {indices}, {node['axis']})")

        def split(node):
            axis = node["axis"]
            sizes = node.numbers(1) or [shape[axis] for shape in node.shapes]
            ends = np.cumsum(sizes).tolist()
            return [
                emit("Split", f"np.take({node[0]}, np.arange({end - size}, {end}), {axis})")
                for size, end in zip(sizes, ends)
            ]

        def choose(node):
            pairs = zip(node.branch("then_branch")(), node.branch("else_branch")())
            return [emit("If", f"{yes} if {node[0]} else {no}") for yes, no in pairs]

        def concat(node):
            return emit("Concat", f"np.concatenate([{', '.join(node.operands())}], {node['axis']})")

        def reduce_sum(node):
            keep = bool(node["keepdims"])
            return emit("ReduceSum", f"np.sum({node[0]}, {tuple(node.axes())}, keepdims={keep})")

        for op, text in ANY_SHAPE.items():
            yield op, plain(lambda *operands, op=op, text=text: emit(op, text.format(*operands)))
        yield "Sum", variadic(lambda a, b: emit("Add", f"{a} + {b}"))
        yield "Cast", lambda node: emit("Cast", f"{node[0]}.astype('{node.dtype.name}')")
        yield "Reshape", lambda node: emit("Reshape", f"{node[0]}.reshape({node.shape})")
        yield "Slice", lambda node: emit("Slice", f"{node[0]}[np.ix_(*{node.slices()})]")
        yield from {"AveragePool": average_pool, "Pad": pad, "Gather": gather}.items()
        yield from {"Split": split, "If": choose, "Concat": concat, "ReduceSum": reduce_sum}.items()
