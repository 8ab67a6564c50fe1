"""Tuning-free CPU schedules."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import tvm
import tvm_ffi
from numpy.typing import NDArray
from tvm import relax, s_tir, te, tirx, topi
from tvm.relax.backend.cpu_generic import pipeline as stock
from tvm.relax.frontend.onnx.onnx_frontend import ONNXGraphImporter
from tvm.target import Target, codegen

Array = NDArray[Any]
Expr = Any  # TVM ships no usable types for its expressions, blocks and loops.
Attrs = dict[str, Any]
R = relax.op

FUSE_EPILOGUE = {"op_pattern": 4}  # kOutEWiseFusable: FuseOps appends elementwise consumers.
FUSE_PRODUCERS = {"op_pattern": 2}  # kInjective
FUSE_NOTHING = {"op_pattern": 8}  # kOpaque


@dataclass(frozen=True)
class Machine:
    target: Target
    lanes: int  # float32 values in a vector register
    registers: int

    @staticmethod
    def detect(cpu: str | None = None) -> Machine:
        target = Target({"kind": "llvm", "mcpu": cpu or codegen.llvm_get_system_cpu()})
        # Not llvm_get_vector_width: it answers 512 for a haswell target on an AVX-512 host.
        for feature, lanes, registers in [("avx512f", 16, 32), ("avx", 8, 16), ("neon", 4, 32)]:
            if codegen.target_has_features(feature, target):
                return Machine(target, lanes, registers)
        return Machine(target, 4, 16)

    def tile(self, m: Expr, n: Expr) -> tuple[int, int]:
        """The (rows, columns) of the register tile that wastes least on an m x n result."""

        def padding(size: Expr, step: int) -> float:
            known = static(size)
            return 1.0 if not known else math.ceil(known / step) * step / known

        def cost(shape: tuple[int, int]) -> float:
            rows, vectors = shape
            fmas, loads = rows * vectors, rows + vectors
            cycles = max(fmas, loads, 8) + 0.25 * loads  # 8 chains hide an FMA's latency.
            return cycles / fmas * padding(m, rows) * padding(n, vectors * self.lanes)

        shapes = itertools.product(range(1, 9), range(1, 5))
        rows, vectors = min((s for s in shapes if (s[0] + 1) * s[1] < self.registers), key=cost)
        return rows, vectors * self.lanes


def static(size: Expr) -> int | None:
    return int(size) if isinstance(size, int | tirx.IntImm) else None


def constant(value: Expr) -> Array | None:
    return value.value.numpy() if isinstance(value, tvm.ir.GenericConst) else None


def dims(value: Expr) -> list[Expr]:
    return [d if static(d) is None else int(d) for d in value.ty.shape]


# Tensor expressions


def contraction(
    shape: Sequence[Expr],
    tile: tuple[int, int],
    extents: Sequence[Expr],
    term: Callable[..., Expr],
    reducer: Callable[..., Expr] = te.sum,
) -> te.Tensor:
    """out[*batch, m, n] = reduce of term(batch, m, n // columns, n % columns, ks) over ks.

    Every tile is whole, so the inner loop has no tail: rows past the end repeat the last row,
    and columns past the end read the packed operand's padding.
    """
    *batch, m, n = shape
    rows, columns = tile
    ks = [te.reduce_axis((0, e), f"k{i}") for i, e in enumerate(extents)]

    def accumulate(*index: Expr) -> Expr:
        *b, row_tile, panel, i, j = index
        row = clamp(row_tile * rows + i, m, rows)
        return reducer(term(b, row, panel, j, [k.var for k in ks]), axis=ks)

    # Not (m + rows - 1) // rows: with a symbolic m, TVM cannot prove that this covers the result.
    tiled = [*batch, (m - 1) // rows + 1, (n - 1) // columns + 1, rows, columns]
    acc = te.compute([wide(d) for d in tiled], accumulate, name="tile")

    def untile(*i: Expr) -> Expr:
        return acc(*i[:-2], i[-2] // rows, i[-1] // columns, i[-2] % rows, i[-1] % columns)

    return te.compute([wide(d) for d in shape], untile, name="untile")


def clamp(index: Expr, size: Expr, step: int) -> Expr:
    """Keep an index from tiles of `step` below `size`. A needless `min` would stop vector loads."""
    return index if static(size) and int(size) % step == 0 else tirx.min(index, size - 1)


def wide(size: Expr) -> Expr:
    return tirx.IntImm("int64", size) if isinstance(size, int) else size


def pack_constant(weights: Array, columns: int) -> Expr:
    """[..., K, N] -> [..., panels, K, columns], zero padded."""
    padded = np.pad(weights, [(0, 0)] * (weights.ndim - 1) + [(0, -weights.shape[-1] % columns)])
    panels = padded.reshape(*weights.shape[:-1], -1, columns)
    return relax.const(np.ascontiguousarray(panels.swapaxes(-2, -3)))


def pack(b: te.Tensor, columns: int) -> te.Tensor:
    """`pack_constant` at run time. The padding repeats the last column."""
    *batch, k, n = b.shape

    def element(*i: Expr) -> Expr:
        return b(*i[:-3], i[-2], clamp(i[-3] * columns + i[-1], n, columns))

    return te.compute([*batch, (n + columns - 1) // columns, k, wide(columns)], element, "pack")


def matmul(a: te.Tensor, b: te.Tensor, shape: Sequence[Expr], tile: tuple[int, int]) -> te.Tensor:
    def broadcast(index: Sequence[Expr], sizes: Sequence[Expr]) -> list[Expr]:
        own = index[len(index) - len(sizes) :]
        return [0 if static(s) == 1 else i for i, s in zip(own, sizes, strict=True)]

    def term(batch: Expr, row: Expr, panel: Expr, j: Expr, k: Expr) -> Expr:
        left = a(*broadcast(batch, list(a.shape)[:-2]), row, k[0])
        return left * b(*broadcast(batch, list(b.shape)[:-3]), panel, k[0], j).astype(a.dtype)

    return contraction(shape, tile, [a.shape[-1]], term)


def unravel(flat: Expr, sizes: Sequence[int]) -> list[Expr]:
    index = [flat // math.prod(sizes[i + 1 :]) for i in range(len(sizes))]
    return index[:1] + [i % s for i, s in zip(index[1:], sizes[1:], strict=True)]


def ravel(index: Sequence[Expr], sizes: Sequence[int]) -> Expr:
    return sum(i * math.prod(sizes[axis + 1 :]) for axis, i in enumerate(index))


@dataclass(frozen=True)
class Window:
    """A sliding window over an image stored as [batch, pixels, channels]."""

    size: list[int]
    kernel: list[int]
    strides: list[int]
    dilations: list[int]
    pads: list[int]

    @staticmethod
    def of(size: list[int], kernel: Sequence[int], attrs: Attrs) -> Window:
        ones = [1] * len(size)
        strides, dilations = attrs.get("strides", ones), attrs.get("dilations", ones)
        pads = attrs.get("pads", [0] * 2 * len(size))
        return Window(size, list(kernel), list(strides), list(dilations), list(pads))

    @property
    def padded(self) -> list[int]:
        return [s + sum(self.pads[i :: len(self.size)]) for i, s in enumerate(self.size)]

    @property
    def out(self) -> list[int]:
        axes = zip(self.padded, self.kernel, self.strides, self.dilations, strict=True)
        return [(p - (k - 1) * d - 1) // s + 1 for p, k, s, d in axes]

    def pixel(self, row: Expr, taps: Sequence[Expr]) -> Expr:
        """The padded input pixel that output pixel `row` reads at `taps`."""
        if self.out == self.padded:
            return row
        offset = ravel([t * d for t, d in zip(taps, self.dilations, strict=True)], self.padded)
        corner = [o * s for o, s in zip(unravel(row, self.out), self.strides, strict=True)]
        return ravel(corner, self.padded) + offset

    def pad(self, x: te.Tensor, channels: int, fill: float) -> te.Tensor:
        def element(b: Expr, pixel: Expr, c: Expr) -> Expr:
            at = [i - p for i, p in zip(unravel(pixel, self.padded), self.pads, strict=False)]
            inside = [tirx.all(i >= 0, i < s) for i, s in zip(at, self.size, strict=True)]
            value = x[b, ravel(at, self.size), clamp(c, x.shape[2], channels)]
            return tirx.if_then_else(tirx.all(*inside), value, tirx.const(fill, x.dtype))

        shape = [x.shape[0], wide(math.prod(self.padded)), wide(channels)]
        return te.compute(shape, element, name="pad")


# Import

ELEMENTWISE = {"Add", "Sub", "Mul", "Div", "Relu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish"}
ELEMENTWISE |= {"LeakyRelu", "Tanh", "Erf", "Exp", "Sqrt", "Pow", "Max", "Min"}
# Left to the generic rules, these are scheduled without error but run far too slowly.
HEAVY = {"MatMul", "MatMulInteger", "Gemm", "Einsum", "Attention", "Conv", "ConvTranspose"}


class Importer(ONNXGraphImporter):  # type: ignore[misc]
    """TVM's importer, with `on_<Op>` overrides. An override returns None to decline.

    An image operator returns its result transposed back to channels-first and remembers the
    channels-last twin. Consumers that can use the twin do, and the transposes die as dead code.
    """

    def __init__(self, machine: Machine) -> None:
        super().__init__({}, "float32")
        self.machine = machine
        self.twins: dict[Expr, Expr] = {}
        self.declined: list[str] = []

    def _convert_operator(self, op: str, inputs: Expr, attrs: Attrs, opset: int) -> Expr:
        result = self.elementwise_on_twins(op, inputs, attrs) if op in ELEMENTWISE else None
        return self.convert(op, inputs, attrs) if result is None else result

    def _convert_subgraph(self, bb: relax.BlockBuilder, graph: onnx.GraphProto) -> Expr:
        """Keep a branch's work inside the branch. The stock importer hoists it out of the If."""
        bb._begin_binding_block()
        result = bb.emit(super()._convert_subgraph(bb, graph))
        return relax.SeqExpr([bb._end_block()], result)

    def convert(self, op: str, inputs: Expr, attrs: Attrs) -> Expr:
        override = getattr(self, f"on_{op}", None)
        result = override(inputs, attrs) if override else None
        if result is None:
            if op in HEAVY:
                self.declined.append(op)
            return super()._convert_operator(op, inputs, attrs, self.opset)
        return self.bb.normalize(result)

    def kernel(self, name: str, fusion: Attrs, body: Callable[..., Expr], *args: Expr) -> Expr:
        return self.bb.emit_te(body, *args, primfunc_name_hint=name, primfunc_attrs=fusion)

    def channels_last(self, x: Expr) -> Expr:
        if x not in self.twins:
            n, c, *size = dims(x)
            return self.bb.emit(R.permute_dims(R.reshape(x, [n, c, math.prod(size)]), [0, 2, 1]))
        return self.twins[x]

    def channels_first(self, twin: Expr, size: Sequence[int]) -> Expr:
        n, _, c = dims(twin)
        x = self.bb.emit(R.reshape(R.permute_dims(twin, [0, 2, 1]), [n, c, *size]))
        self.twins[x] = twin
        return x

    def elementwise_on_twins(self, op: str, inputs: Expr, attrs: Attrs) -> Expr:
        images = [x for x in inputs if x in self.twins]
        if not images:
            return None
        size = max((dims(x)[2:] for x in images), key=math.prod)
        rank = len(size) + 2
        operands: list[Expr] = []
        for x in inputs:
            value = constant(x)
            if x is None:
                operands.append(x)
            elif value is not None and value.size == 1 and value.ndim <= rank:
                operands.append(relax.const(value.reshape(())))
            elif value is not None and value.ndim in (rank - 1, rank):
                if value.size != value.shape[1 - rank]:
                    return None
                operands.append(relax.const(value.reshape(-1)))
            elif x in self.twins and dims(x)[2:] in (size, [1] * len(size)):
                operands.append(self.twins[x])
            else:
                return None
        twin = self.bb.emit(self.convert(op, type(inputs)(operands), attrs))
        return self.channels_first(twin, size)

    def product(self, a: Expr, b: Expr) -> Expr:
        if min(a.ty.ndim, b.ty.ndim) < 2 or a.ty.shape is None or b.ty.shape is None:
            return None
        shape = dims(self.bb.normalize(R.matmul(a, b, out_dtype=a.ty.dtype.dtype)))
        tile = self.machine.tile(*shape[-2:])
        if (weights := constant(b)) is not None:
            packed = pack_constant(weights, tile[1])
        else:
            packed = self.kernel("pack", FUSE_PRODUCERS, pack, b, tile[1])
        return self.kernel("matmul", FUSE_EPILOGUE, matmul, a, packed, shape, tile)

    def on_MatMul(self, inputs: Expr, attrs: Attrs) -> Expr:
        return self.product(inputs[0], inputs[1])

    def on_Gemm(self, inputs: Expr, attrs: Attrs) -> Expr:
        weights = constant(inputs[1])
        if weights is None or attrs.get("transA") or attrs.get("beta", 1.0) != 1.0:
            return None
        weights = (weights.T if attrs.get("transB") else weights) * attrs.get("alpha", 1.0)
        y = self.product(inputs[0], relax.const(weights))
        return y if inputs[2] is None else R.add(y, inputs[2])

    def on_MatMulInteger(self, inputs: Expr, attrs: Attrs) -> Expr:
        """Exact, in int32 lanes. It does not use the CPU's 8-bit dot products."""
        weights, zero = constant(inputs[1]), 0 if inputs[3] is None else constant(inputs[3])
        if weights is None or zero is None or inputs[2] is None or inputs[2].ty.ndim:
            return None
        a = self.bb.emit(R.subtract(R.astype(inputs[0], "int32"), R.astype(inputs[2], "int32")))
        return self.product(a, relax.const(weights.astype("int16") - zero))

    def window(self, x: Expr, kernel: Sequence[int], attrs: Attrs) -> Window | None:
        explicit = attrs.get("auto_pad", b"NOTSET") in (b"NOTSET", b"VALID")
        if not explicit or attrs.get("ceil_mode") or None in map(static, dims(x)[1:]):
            return None
        return Window.of(dims(x)[2:], kernel, attrs)

    def padded(self, x: Expr, window: Window, channels: int, fill: float = 0.0) -> Expr:
        twin = self.channels_last(x)
        if not any(window.pads) and channels == dims(x)[1]:
            return twin
        return self.kernel("pad", FUSE_NOTHING, window.pad, twin, channels, fill)

    def on_Conv(self, inputs: Expr, attrs: Attrs) -> Expr:
        x, weights, groups = inputs[0], constant(inputs[1]), attrs.get("group", 1)
        if weights is None or (window := self.window(x, weights.shape[2:], attrs)) is None:
            return None
        filters, depth, *kernel = weights.shape
        depthwise = depth == 1 and groups == filters
        pixels = math.prod(window.out)
        tile = self.machine.tile(pixels, filters if depthwise else filters // groups)
        columns = tile[1]
        if groups > 1 and not depthwise and filters // groups % columns:
            return None  # A panel would straddle two groups.

        def body(image: te.Tensor, w: te.Tensor) -> te.Tensor:
            def term(b: Expr, row: Expr, panel: Expr, j: Expr, k: Expr) -> Expr:
                group = panel * columns // (filters // groups) if groups > 1 else 0
                channel = panel * columns + j if depthwise else group * depth + k[-1]
                value = image[b[0], window.pixel(row, k[:-1]), channel]
                return value * w[panel, ravel(k, [*kernel, depth]), j]

            return contraction([image.shape[0], pixels, filters], tile, [*kernel, depth], term)

        channels = filters + -filters % columns if depthwise else depth * groups
        packed = pack_constant(np.moveaxis(weights, 1, -1).reshape(filters, -1).T, columns)
        name = "depthwise" if depthwise else "conv"
        y = self.kernel(name, FUSE_EPILOGUE, body, self.padded(x, window, channels), packed)
        if inputs[2] is not None:
            y = self.bb.emit(R.add(y, inputs[2]))
        return self.channels_first(y, window.out)

    def pool(self, x: Expr, attrs: Attrs, reducer: Callable[..., Expr], fill: float) -> Expr:
        window = self.window(x, attrs["kernel_shape"], attrs)
        if window is None or attrs["tvm_custom"]["num_outputs"] > 1:
            return None
        pixels, channels = math.prod(window.out), dims(x)[1]
        tile = self.machine.tile(pixels, channels)
        scale = 1 / math.prod(window.kernel) if reducer is te.sum else 1.0

        def body(image: te.Tensor) -> te.Tensor:
            def term(b: Expr, row: Expr, panel: Expr, j: Expr, k: Expr) -> Expr:
                return image[b[0], window.pixel(row, k), panel * tile[1] + j] * scale

            shape = [image.shape[0], pixels, channels]
            return contraction(shape, tile, window.kernel, term, reducer)

        image = self.padded(x, window, channels + -channels % tile[1], fill)
        return self.channels_first(self.kernel("pool", FUSE_EPILOGUE, body, image), window.out)

    def on_MaxPool(self, inputs: Expr, attrs: Attrs) -> Expr:
        return self.pool(inputs[0], attrs, te.max, -math.inf)

    def on_AveragePool(self, inputs: Expr, attrs: Attrs) -> Expr:
        if any(attrs.get("pads", ())) and not attrs.get("count_include_pad"):
            return None
        return self.pool(inputs[0], attrs, te.sum, 0.0)

    def on_GlobalAveragePool(self, inputs: Expr, attrs: Attrs) -> Expr:
        return self.global_pool(inputs[0], R.mean)

    def on_GlobalMaxPool(self, inputs: Expr, attrs: Attrs) -> Expr:
        return self.global_pool(inputs[0], R.max)

    def global_pool(self, x: Expr, reduce: Callable[..., Expr]) -> Expr:
        if x not in self.twins:
            return None
        twin = self.bb.emit(reduce(self.twins[x], axis=1, keepdims=True))
        return self.channels_first(twin, [1] * (x.ty.ndim - 2))

    def on_Squeeze(self, inputs: Expr, attrs: Attrs) -> Expr:
        """Dropping a spatial axis of size 1 keeps the twin."""
        axes = attrs.get("axes", constant(inputs[1]))
        if inputs[0] not in self.twins or axes is None or min(axes) < 2:
            return None
        size = [d for axis, d in enumerate(dims(inputs[0])) if axis >= 2 and axis not in axes]
        return self.channels_first(self.twins[inputs[0]], size) if size else None

    def fast(self, function: Callable[..., Expr], x: Expr) -> Expr:
        """A polynomial that vectorizes, in place of a scalar libm call."""
        if x.ty.dtype.dtype != "float32" or constant(x) is not None:
            return None
        return self.bb.emit_te(function, self.bb.normalize(x))

    def on_Erf(self, inputs: Expr, attrs: Attrs) -> Expr:
        return self.fast(topi.fast_erf, inputs[0])

    def on_Tanh(self, inputs: Expr, attrs: Attrs) -> Expr:
        return self.fast(topi.fast_tanh, inputs[0])

    def on_Exp(self, inputs: Expr, attrs: Attrs) -> Expr:
        return self.fast(topi.fast_exp, inputs[0])

    def on_Sigmoid(self, inputs: Expr, attrs: Attrs) -> Expr:
        e, one = self.fast(topi.fast_exp, self.bb.emit(R.negative(inputs[0]))), relax.const(1.0)
        return None if e is None else R.divide(one, R.add(one, e))

    def on_Softmax(self, inputs: Expr, attrs: Attrs) -> Expr:
        x = inputs[0]
        if attrs.get("axis", -1 if self.opset >= 13 else 1) not in (-1, x.ty.ndim - 1):
            return None
        e = self.fast(topi.fast_exp, self.bb.emit(R.subtract(x, R.max(x, -1, keepdims=True))))
        return None if e is None else R.divide(e, R.sum(e, -1, keepdims=True))

    def on_LayerNormalization(self, inputs: Expr, attrs: Attrs) -> Expr:
        x = inputs[0]
        if attrs.get("axis", -1) not in (-1, x.ty.ndim - 1) or inputs[2] is None:
            return None
        if attrs["tvm_custom"]["num_outputs"] > 1:
            return None
        centred = self.bb.emit(R.subtract(x, R.mean(x, -1, keepdims=True)))
        variance = R.mean(R.multiply(centred, centred), -1, keepdims=True)
        epsilon = relax.const(attrs.get("epsilon", 1e-5), x.ty.dtype.dtype)
        return R.add(R.multiply(centred / R.sqrt(variance + epsilon), inputs[1]), inputs[2])

    def on_Pow(self, inputs: Expr, attrs: Attrs) -> Expr:
        power = constant(inputs[1])
        if power is None or power.ndim or power.item() not in (2, 3):
            return None
        return functools.reduce(R.multiply, [inputs[0]] * int(power))

    def on_Max(self, inputs: Expr, attrs: Attrs) -> Expr:
        return functools.reduce(R.maximum, list(inputs))  # The stock one stacks, then reduces.

    def on_Min(self, inputs: Expr, attrs: Attrs) -> Expr:
        return functools.reduce(R.minimum, list(inputs))

    def on_Clip(self, inputs: Expr, attrs: Attrs) -> Expr:
        low, high = constant(inputs[1]), constant(inputs[2])
        if low is None or high is None or np.isnan(low + high):
            return None
        return R.minimum(R.maximum(inputs[0], inputs[1]), inputs[2])

    def on_Gather(self, inputs: Expr, attrs: Attrs) -> Expr:
        """`wrap` handles negative indices and, unlike the stock mode, never reads out of bounds."""
        if constant(inputs[0]) is None or constant(inputs[1]) is not None:
            return None
        if not isinstance(inputs[1].ty, relax.TensorType):
            return None
        return R.take(inputs[0], inputs[1], attrs.get("axis", 0), mode="wrap")


def unroll_lstms(model: onnx.ModelProto) -> None:
    """Rewrite each forward, default-activation LSTM of known length as Gemms. Opset 13 and up."""
    graph = model.graph
    if not any(node.op_type == "LSTM" for node in graph.node):
        return
    inferred = onnx.shape_inference.infer_shapes(model).graph
    shapes = {v.name: v.type.tensor_type.shape for v in [*inferred.value_info, *inferred.input]}
    weights = {t.name: t for t in graph.initializer}
    nodes: list[onnx.NodeProto] = []
    names = (f"lstm/{i}" for i in itertools.count())

    def const(value: Array) -> str:
        graph.initializer.append(onnx.numpy_helper.from_array(value, next(names)))
        return str(graph.initializer[-1].name)

    def op(kind: str, *inputs: str, **attrs: Any) -> str:
        nodes.append(onnx.helper.make_node(kind, inputs, [next(names)], **attrs))
        return str(nodes[-1].output[0])

    for node in graph.node:
        plain = node.op_type == "LSTM" and {a.name for a in node.attribute} == {"hidden_size"}
        if not plain or len(node.input) != 7 or node.input[4]:
            nodes.append(node)
            continue
        x, *parameters, _, h, c = node.input
        w, r, bias = (onnx.numpy_helper.to_array(weights[name])[0] for name in parameters)
        w_in, w_hidden, b = const(w), const(r), const(bias.reshape(2, -1).sum(0))
        first, size = const(np.array([0])), r.shape[1]
        h, c, states = op("Squeeze", h, first), op("Squeeze", c, first), []
        for t in range(shapes[x].dim[0].dim_value):
            gates = op("Gemm", op("Gather", x, const(np.array(t))), w_in, b, transB=1)
            gates = op("Gemm", h, w_hidden, gates, transB=1)
            edges = [const(np.array([size * k])) for k in range(5)]
            axis = const(np.array([1]))
            i, o, f, g = (op("Slice", gates, *pair, axis) for pair in itertools.pairwise(edges))
            kept = op("Mul", op("Sigmoid", f), c)
            c = op("Add", kept, op("Mul", op("Sigmoid", i), op("Tanh", g)))
            h = op("Mul", op("Sigmoid", o), op("Tanh", c))
            states.append(op("Unsqueeze", h, const(np.array([0, 1]))))
        results = [op("Concat", *states, axis=0), *(op("Unsqueeze", s, first) for s in (h, c))]
        for result, name in zip(results, node.output, strict=False):
            if name:
                nodes.append(onnx.helper.make_node("Identity", [result], [name]))
    graph.CopyFrom(
        onnx.helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    )


# Schedules


def is_reduction(sch: s_tir.Schedule, block: Expr) -> bool:
    return any(v.iter_type == tirx.IterVar.CommReduce for v in sch.get(block).iter_vars)


def extent(sch: s_tir.Schedule, loop: Expr) -> int | None:
    return static(sch.get(loop).extent)


def blocks_of(sch: s_tir.Schedule) -> list[Expr]:
    return list(sch.get_child_blocks(sch.get_sblock("root")))


def inline_elementwise(sch: s_tir.Schedule) -> None:
    for block in blocks_of(sch):
        if not is_reduction(sch, block) and sch.get_consumers(block):
            sch.compute_inline(block)


def parallelize(sch: s_tir.Schedule, loops: Sequence[Expr], work: float) -> None:
    """Share out the outer loops, stopping early so that inner ones need no division."""
    if not loops or work < 32768:
        return
    count, tasks = 0, 1
    while count < len(loops) and tasks < 64:
        count, tasks = count + 1, tasks * (extent(sch, loops[count]) or 8)
    sch.parallel(sch.fuse(*loops[:count]))


def work_of(sch: s_tir.Schedule, block: Expr) -> float:
    return math.prod(extent(sch, loop) or 256 for loop in sch.get_loops(block))


def schedule_contraction(sch: s_tir.Schedule, acc: Expr, machine: Machine) -> None:
    """One register tile at a time, with the epilogue applied as the tile is stored."""
    (out,) = sch.get_consumers(acc)
    work, axes = work_of(sch, acc), sch.get(acc).iter_vars
    spatial = [static(v.dom.extent) or 64 for v in axes if v.iter_type == tirx.IterVar.DataPar]
    depth = len(axes) - len(spatial)
    row_tiles, panels, rows, columns = spatial[-4:]
    *batch, m, n = sch.get_loops(out)
    whole = extent(sch, n) == panels * columns
    m_outer, m_inner = sch.split(m, [None, rows])
    n_outer, n_inner = sch.split(n, [None, columns])
    # Keep the smaller operand in cache and stream the larger one past it once.
    outer = [m_outer, n_outer] if row_tiles * rows > panels * columns else [n_outer, m_outer]
    sch.reorder(*outer, m_inner, n_inner)
    sch.compute_at(acc, outer[1], preserve_unit_loops=True)
    sch.set_scope(acc, 0, "local")
    i, j, *ks = sch.get_loops(acc)[-depth - 2 :]
    vectors, lanes = sch.split(j, [None, machine.lanes])
    sch.reorder(*ks, i, vectors, lanes)
    sch.unroll(i)
    sch.unroll(vectors)
    sch.vectorize(lanes)
    if whole:
        sch.vectorize(n_inner)
    parallelize(sch, [*batch, *outer], work / machine.lanes)
    sch.decompose_reduction(acc, ks[0])


def schedule_elementwise(sch: s_tir.Schedule, block: Expr, machine: Machine) -> None:
    """A width that leaves a tail is left to LLVM's vectorizer: TVM's would go scalar."""
    work = work_of(sch, block)
    loops = list(sch.get_loops(block))
    while loops and extent(sch, loops[-1]) == 1:
        loops.pop()
    if not loops:
        return
    if (extent(sch, loops[-1]) or 1) % machine.lanes == 0:
        sch.vectorize(sch.split(loops[-1], [None, machine.lanes])[1])
    parallelize(sch, loops[:-1], work)


def schedule_reduction(sch: s_tir.Schedule, block: Expr, machine: Machine) -> None:
    work, statement = work_of(sch, block), sch.get(block)
    pairs = list(zip(sch.get_loops(block), statement.iter_vars, strict=True))
    spatial = [loop for loop, v in pairs if v.iter_type == tirx.IterVar.DataPar]
    reduced = [loop for loop, v in pairs if v.iter_type == tirx.IterVar.CommReduce]
    if not reduced:
        return
    reducing = [v for v in statement.iter_vars if v.iter_type == tirx.IterVar.CommReduce]
    innermost = [r.region[-1].min for r in statement.reads if len(r.region)]
    along_rows = any(v.var.same_as(i) for v in reducing for i in innermost)
    if spatial and not along_rows:  # Neighbouring outputs read neighbouring inputs.
        sch.reorder(*spatial[:-1], *reduced, spatial[-1])
        if (extent(sch, spatial[-1]) or 1) % machine.lanes == 0:
            sch.vectorize(sch.split(spatial[-1], [None, machine.lanes])[1])
        parallelize(sch, spatial[:-1], work)
        sch.decompose_reduction(block, reduced[0])
        return
    length = extent(sch, reduced[-1])
    if length is not None and length < 2 * machine.lanes:
        parallelize(sch, spatial, work)
        return
    # One partial result per lane, then a short scalar sum.
    _, lanes = sch.split(reduced[-1], [None, machine.lanes])
    first = len(statement.writes[0].region)
    partial = sch.rfactor(lanes, factor_axis=first)
    loops = sch.get_loops(partial)
    if length is not None and length % machine.lanes == 0:
        sch.vectorize(loops[-1])
    parallelize(sch, loops[:first], work)
    sch.decompose_reduction(partial, loops[first])


def schedule(function: tirx.PrimFunc, machine: Machine) -> tirx.PrimFunc:
    sch = s_tir.Schedule(function)
    inline_elementwise(sch)
    blocks = blocks_of(sch)
    if sch.get(blocks[0]).name_hint == "tile":
        schedule_contraction(sch, blocks[0], machine)
    else:
        for block in blocks:
            rule = schedule_reduction if is_reduction(sch, block) else schedule_elementwise
            rule(sch, block, machine)
    return sch.mod["main"]


def lift_weights(mod: tvm.IRModule) -> list[Array]:
    """Turn main's large constants into trailing parameters, which a loader can memory-map."""
    lifted: dict[Expr, relax.Var] = {}

    def lift(value: Expr) -> Expr:
        if not isinstance(value.ty, relax.TensorType) or math.prod(dims(value)) < 4096:
            return value
        return lifted.setdefault(value, relax.Var(f"weight{len(lifted)}", value.ty))

    main = mod["main"]
    body = tvm_ffi.structural_map(main.body, (tvm.ir.GenericConst, lift))
    parameters = [*main.params, *lifted.values()]
    mod["main"] = relax.Function(parameters, body, main.ret_ty, main.is_pure, main.attrs)
    return [value.value.numpy() for value in lifted]


def apply(mod: tvm.IRModule, *passes: Expr) -> tvm.IRModule:
    return functools.reduce(lambda result, step: step(result), passes, mod)


def build(model: onnx.ModelProto, machine: Machine) -> tuple[Any, list[Array], list[str]]:
    """The executable, the weights that follow its inputs, and what got no fast kernel."""
    opset = next(o.version for o in model.opset_import if o.domain in ("", "ai.onnx"))
    unroll_lstms(model)
    target, prune = machine.target, relax.transform.DeadCodeElimination()
    importer, fallbacks = Importer(machine), []
    with target:
        mod = apply(
            importer.from_onnx(model.graph, opset),
            relax.transform.ConvertToDataflow(),  # Or a graph with an If never fuses.
            relax.transform.CanonicalizeBindings(),
            prune,
            *stock.library_dispatch_passes(target),
            *stock.legalize_passes(target),
            prune,
        )
        weights = lift_weights(mod)
        # Before scheduling, while a reshape still looks like one and can become a view.
        mod = apply(mod, *stock.dataflow_lower_passes(target), prune)
        for name, function in list(mod.functions_items()):
            if isinstance(function, tirx.PrimFunc):
                try:
                    mod[name] = schedule(function, machine)
                except (RuntimeError, ValueError):  # ScheduleError is a RuntimeError.
                    fallbacks.append(name.name_hint)
        mod = apply(mod, *stock.finalize_passes(target))
    return relax.build(mod, target, relax_pipeline=None), weights, importer.declined + fallbacks
