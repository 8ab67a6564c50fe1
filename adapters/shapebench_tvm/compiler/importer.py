"""The walk over an ONNX graph that applies a rule to each node."""

from collections import ChainMap, Counter
from collections.abc import Sequence

import onnx_ir as ir
from tvm import tirx

from shapebench.backend import BuildJob, Unsupported
from shapebench_tvm import widening
from shapebench_tvm.compiler import dtypes
from shapebench_tvm.compiler.cpu_target import CpuTarget
from shapebench_tvm.compiler.operators import (
    activations,
    convolution,
    elementwise,
    expansion,
    fallback,
    indexing,
    matmul,
    norms,
    padding,
    pooling,
    quantized,
    recurrent,
    reductions,
    resize,
    scattering,
    shapes,
    softmax,
    sorting,
    sources,
)
from shapebench_tvm.compiler.operators.op import Op
from shapebench_tvm.compiler.tensors import maps, sizes
from shapebench_tvm.compiler.tensors.known import known
from shapebench_tvm.compiler.tensors.tensor import Constant, Node, Tensor, constant
from shapebench_tvm.compiler.tensors.tuples import Body, Branches, items

_FAMILIES = [activations, convolution, elementwise, indexing, matmul, norms, padding, pooling]
_FAMILIES += [quantized, recurrent, reductions, resize, scattering, shapes, softmax, sorting]
_FAMILIES += [sources]
RULES = {name: rule for family in _FAMILIES for name, rule in family.RULES.items()}


class Importer:
    """`inputs` and `body` are what the model takes and computes."""

    def __init__(self, model: ir.Model, job: BuildJob, cpu: CpuTarget) -> None:
        graph, self._cpu, self._opset = model.graph, cpu, model.opset_imports[""]
        if unknown := sorted({_name(n) for n in graph.all_nodes() if not self._is_known(n)}):
            cause = "there is no C for" if cpu.is_bare else "TVM cannot import"
            raise Unsupported(f"{cause} {', '.join(unknown)}")
        self.remarks = [*widening.of_halves(graph), *widening.of_quantized(graph)]
        self.fallbacks = Counter[str]()
        self.inputs = _inputs(graph, job)
        self._values = ChainMap[ir.Value, Tensor]()
        for value, x in zip(graph.inputs, self.inputs, strict=True):
            self._values[value] = maps.astype(x, dtypes.computed(value.dtype))
        self.body = self._walk(graph, is_main=True)
        for condition, problem in self.body.checks:
            if isinstance(condition, tirx.IntImm):  # It would fail at any size.
                raise Unsupported(problem)

    def _is_known(self, node: ir.Node) -> bool:
        if _name(node) in RULES or _name(node) == "If" or expansion.definition(node, self._opset):
            return True
        return not self._cpu.is_bare and fallback.is_importable(_name(node))

    def _walk(self, graph: ir.Graph, is_main: bool = False) -> Body:
        self._values = self._values.new_child()
        with sizes.collecting_checks() as checks:
            for node in graph:
                self._apply(node, self._opset)
        results = [self._result(value, is_main) for value in graph.outputs]
        self._values = self._values.parents
        return Body(results, checks)

    def _result(self, value: ir.Value, is_main: bool) -> Tensor:
        x = self._tensor(value)
        if is_main and value.dtype is not None:
            x = maps.astype(x, dtypes.stored(value.dtype))
        # A caller may write to a result, so none may be a constant itself.
        if not x.is_flat or isinstance(x.node, Constant):
            x = maps.copy(x)
        if (producer := value.producer()) is not None:
            _credit([x.node], producer.name or "")
        return x

    def _tensor(self, value: ir.Value) -> Tensor:
        if value not in self._values:
            assert value.const_value is not None
            dtype = dtypes.of_constant(value.const_value.dtype)
            self._values[value] = constant(value.const_value.numpy(), dtype)
        return self._values[value]

    def _apply(self, node: ir.Node, opset: int) -> None:
        inputs = [None if value is None else self._tensor(value) for value in node.inputs]
        op, kind = Op(node, inputs, opset, self._cpu), node.op_type
        rule = self._branches if kind == "If" else RULES.get(kind, self._by_definition)
        if (results := rule(op)) is not None:
            op.refuse_unread()
        elif self._cpu.is_bare or not fallback.is_importable(kind):
            raise op.refuse("a form that there is no kernel for")
        else:
            results = fallback.imported(op)
            self.fallbacks[kind] += 1
        results = [results] if isinstance(results, Tensor) else results
        _credit([x.node for x in results], op.node.name or "")
        for number, value in enumerate(op.node.outputs):
            if number < len(results):
                self._values[value] = results[number]
            elif value.uses() or value.is_graph_output():
                raise op.refuse(f"its output {number} in use")

    def _by_definition(self, op: Op) -> list[Tensor] | None:
        if (function := expansion.expanded(op)) is None:
            return None
        op.ignore(*op.node.attributes)  # They are in the definition.
        self._values.update((v, x) for v, x in zip(function.inputs, op.inputs, strict=False) if x)
        for node in function:
            self._apply(node, function.opset_imports.get("", op.opset))
        return [self._values[value] for value in function.outputs]

    def _branches(self, op: Op) -> list[Tensor]:
        graphs = [op.get("then_branch"), op.get("else_branch")]
        # Operators' definitions often branch on what is known.
        if (condition := known(op[0])) and sizes.is_fixed(*condition):
            taken = graphs[not condition[0]]
            for node in taken:
                self._apply(node, op.opset)
            return [self._tensor(value) for value in taken.outputs]
        then, otherwise = (self._walk(graph) for graph in graphs)
        for a, b in zip(then.results, otherwise.results, strict=True):
            if not sizes.same_shape(a.shape, b.shape):
                raise op.refuse("branches whose results differ in shape")
        used = [v for graph in graphs for node in graph.all_nodes() for v in node.inputs]
        captured = [self._values[value] for value in used if value in self._values]
        reads = (maps.flat(op[0]), *captured)
        whole = Branches(shape=(), dtype="", name="if", reads=reads, then=then, otherwise=otherwise)
        return items(whole, then.results)


def _name(node: ir.Node) -> str:
    return f"{node.domain}.{node.op_type}" if node.domain else node.op_type


def _inputs(graph: ir.Graph, job: BuildJob) -> list[Tensor]:
    symbols, inputs = dict[object, sizes.Size](), []
    for value, spec in zip(graph.inputs, job.inputs, strict=True):
        if spec.shape is None:
            raise Unsupported(f"the input {spec.name} has no known rank")
        shape, largest = [], job.ranges[spec.name][1] if spec.name in job.ranges else None
        for axis, size in enumerate(spec.shape):
            key = size or (spec.name, axis)
            if not isinstance(size, int) and key not in symbols:
                # Guesses of 1 would hide the order in which axes lie.
                typical = max(largest[axis] if largest else 0, 64 if axis else 2)
                symbols[key] = sizes.symbol(f"size{len(symbols)}", typical)
            shape.append(size if isinstance(size, int) else symbols[key])
        inputs.append(Node(shape=tuple(shape), dtype=dtypes.stored(value.dtype)).tensor)
    return inputs


def _credit(results: Sequence[Node], name: str) -> None:
    """Mark the nodes that a rule has just made with the name of its ONNX node."""
    stack = list(results)
    while stack:
        if (node := stack.pop()).origin is None:
            node.origin = name
            stack += [x.node for x in (*node.operands, *node.reads)]
