"""One node of each form of ONNX Runtime's fused operators, with inputs."""

from dataclasses import dataclass, field

import ml_dtypes
import numpy as np
import onnx
from onnx import helper

from graphs import fixed, noise, parse, run, saved
from shapebench.backend import BuildJob, Resources
from shapebench.graph.interface import input_specs, output_specs
from shapebench.graph.load import load
from shapebench.graph.passes.lower_fused import OPERATORS


@dataclass
class Case:
    text: str
    """Every output that starts with `y` is one of the graph."""
    feeds: dict
    weights: dict = field(default_factory=dict)

    def model(self, opset=17):
        text = self.text.replace("ms.", "com.microsoft.")
        model = parse(f"g () => () {{ {text} }}", opset, 10, **self.weights)
        for name, array in self.feeds.items():
            kind = helper.np_dtype_to_tensor_dtype(array.dtype)
            model.graph.input.append(helper.make_tensor_value_info(name, kind, array.shape))
        real = next((a.dtype for a in self.feeds.values() if a.dtype.kind == "f"), np.dtype("f4"))
        for name in (name for node in model.graph.node for name in node.output if name[:1] == "y"):
            kind = (
                onnx.TensorProto.INT32
                if name == "y_count"
                else helper.np_dtype_to_tensor_dtype(real)
            )
            model.graph.output.append(helper.make_tensor_value_info(name, kind, None))
        return model

    def check_on(self, backend, folder, opset=21):
        """Assert that the backend, on the graph that it is given, agrees with ONNX Runtime."""
        outcome = fixed(self.model(opset), lower=OPERATORS - backend.fused_operators)
        graph = load(path := saved(outcome.model, folder))
        (built := folder / "built").mkdir()
        backend.build(BuildJob(path, input_specs(graph), output_specs(graph)), built)
        results = backend.load(built, Resources()).run(self.feeds)
        for got, want in zip(results, run(outcome.original, self.feeds).values(), strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)


def int32(*values):
    return np.array(values, np.int32)


def draw(dtype, low, high, *shape):
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def group_query(
    attributes="", more="", new=1, past=5, filled=(6, 6), total=None, packed=False, **feeds
):
    batch, total = len(filled), past + new if total is None else total
    tokens = {"q": noise(batch, new, 128 if packed else 64)}
    if not packed:
        tokens |= {"k": noise(batch, new, 32), "v": noise(batch, new, 32, seed=1)}
    cache = {"pk": noise(batch, 2, past, 16), "pv": noise(batch, 2, past, 16, seed=1)}
    angles = 3 * noise(32, 8)
    tables = {"cos": np.cos(angles), "sin": np.sin(angles)} if "cos" in more else {}
    return Case(
        f"y, yk, yv = ms.GroupQueryAttention<num_heads = 4, kv_num_heads = 2{attributes}>"
        f"({'q, , ' if packed else 'q, k, v'}, pk, pv, last, total{more})",
        tokens | cache | {"last": int32(*filled) - 1} | feeds,
        tables | {"total": np.array(total, np.int32)},
    )


def attention(attributes="", more="", outputs="y", width=48, **feeds):
    return Case(
        f"{outputs} = ms.Attention<num_heads = 2{attributes}>(x, w, b{more})",
        {"x": noise(2, 3, 16)} | feeds,
        {"w": noise(16, width) / 4, "b": noise(width)},
    )


def multi_head(attributes="", more="", outputs="y", **feeds):
    return Case(
        f"{outputs} = ms.MultiHeadAttention<num_heads = 2{attributes}>(q, k, v{more})",
        {name: noise(2, 3, 16, seed=seed) for seed, name in enumerate("qkv")} | feeds,
    )


def rotary(attributes="", shape=(2, 3, 32), pairs=4, at=((4, 5, 6), (0, 2, 1))):
    return Case(
        f"y = ms.RotaryEmbedding{attributes}(x, at, cos, sin)",
        {"x": noise(*shape), "at": np.array(at)},
        {"cos": np.cos(noise(9, pairs)), "sin": np.sin(noise(9, pairs))},
    )


def n_bits(bits=4, depth=96, columns=10, more="", **weights):
    blocks = -(-depth // 32)
    packed = draw(np.uint8, 0, 256, columns, blocks, 4 * bits)
    return Case(
        f"y = ms.MatMulNBits<K = {depth}, N = {columns}, bits = {bits}, block_size = 32>"
        f"(x, w, s{more})",
        {"x": noise(2, 3, depth)},
        {"w": packed, "s": noise(columns, blocks) / 2**bits} | weights,
    )


def bnb4(kind):
    return Case(
        f"y = ms.MatMulBnb4<K = 24, N = 5, block_size = 16, quant_type = {kind}>(x, w, s)",
        {"x": noise(2, 3, 24)},
        {"w": draw(np.uint8, 0, 256, 60), "s": noise(8)},
    )


def embedding(table, attributes="", **zeros):
    return Case(
        f"y = ms.GatherBlockQuantized<block_size = 16{attributes}>(w, at, s{', z' * len(zeros)})",
        {"at": np.array([[4, 0, 2], [1, 1, 3]])},
        {"w": table, "s": noise(5, 4), **zeros},
    )


X, NORM = {"x": 2 * noise(2, 3, 16)}, {"g": noise(16), "b": noise(16, seed=1)}
SKIP, BIAS = X | {"skip": noise(2, 3, 16, seed=1)}, {"c": noise(16, seed=2)}
IDS = {"ids": int32([1, 4, 2], [0, 3, 3])}
TABLES = {"words": noise(5, 16), "places": noise(7, 16)} | NORM
ROTARY, MASK = (", do_rotary = 1", ", cos, sin"), int32([1, 1, 0], [0, 1, 1])
BYTES = {"w": draw(np.int8, -60, 60, 16, 48), "s": abs(noise(48)) / 200, "b": noise(48)}
STEP = {"step": np.array(0.02, np.float32), "zero": np.array(120, np.uint8)}
LEVELS = {"x": draw(np.uint8, 0, 256, 2, 3, 16)}

CASES = {
    "gelu": Case("y = ms.Gelu(x)", X),
    "bias gelu": Case("y = ms.BiasGelu(x, c)", X, BIAS),
    "fast gelu": Case("y = ms.FastGelu(x, c)", X, BIAS),
    "quick gelu": Case("y = ms.QuickGelu(x) y2 = ms.QuickGelu<alpha = 1.0>(x)", X),
    "rms norm": Case("y = SimplifiedLayerNormalization<epsilon = 0.1>(x, g)", X, NORM),
    "rms norm of two axes": Case(
        "y = SimplifiedLayerNormalization<axis = 1>(x, g)", X, {"g": noise(3, 16)}
    ),
    "skip norm": Case(
        "y, , , y2 = ms.SkipLayerNormalization<epsilon = 0.1>(x, skip, g, b, c)", SKIP, NORM | BIAS
    ),
    "skip norm, broadcast": Case(
        "y = ms.SkipLayerNormalization(x, skip, g)", X | {"skip": noise(3, 16)}, NORM
    ),
    "skip rms norm": Case(
        "y, , , y2 = ms.SkipSimplifiedLayerNormalization(x, skip, g, c)", SKIP, NORM | BIAS
    ),
    "embed norm": Case(
        "y, y_count, y2 = ms.EmbedLayerNormalization(ids, kinds, words, places, types, g, b, m)",
        IDS | {"kinds": MASK[::-1].copy(), "m": int32([1, 1, 1], [1, 0, 0])},
        TABLES | {"types": noise(2, 16)},
    ),
    "embed norm at positions": Case(
        "y, y_count = ms.EmbedLayerNormalization(ids, , words, places, , g, b, , at)",
        IDS | {"at": int32([6, 2, 3])},
        TABLES,
    ),
    "embed norm of bytes": Case(
        "y, y_count = ms.QEmbedLayerNormalization(ids, m, words, places, words, g, b, m,"
        " step, other, step, other, step, zero, zero, low, low, zero)",
        IDS | {"m": MASK},
        {name: draw(np.uint8, 0, 256, *each.shape) for name, each in TABLES.items()}
        | {"other": np.array(0.01, np.float32), "low": np.array(90, np.uint8)}
        | STEP,
    ),
    "matmul": Case("y = ms.FusedMatMul<alpha = 0.5, transB = 1>(x, skip)", SKIP),
    "matmul, batches turned": Case(
        "y = ms.FusedMatMul<transA = 1, transBatchA = 1, transBatchB = 1>(a, b)",
        {"a": noise(5, 2, 3, 4), "b": noise(5, 2, 3, 6)},
    ),
    "gemm": Case(
        'y = ms.FusedGemm<transB = 1, activation = "LeakyRelu", activation_alpha = 0.3>(x, w, c)',
        {"x": noise(3, 5)},
        BIAS | {"w": noise(16, 5)},
    ),
    "conv": Case(
        'y = ms.FusedConv<activation = "Clip", activation_params = [0.0, 1.5], strides = [2, 2]>'
        "(x, w, c, z)",
        {"x": noise(1, 2, 7, 7), "z": noise(1, 16, 3, 3)},
        BIAS | {"w": noise(16, 2, 3, 3)},
    ),
    "dynamic int8": Case("y = ms.DynamicQuantizeMatMul(x, w, s, , b)", X, BYTES),
    "int8 to float": Case(
        "y = ms.MatMulIntegerToFloat(x, w, step, s, zero, , b)", LEVELS, BYTES | STEP
    ),
    "int8 attention": Case(
        "y = ms.QAttention<num_heads = 2>(x, w, b, step, s, m, zero)",
        LEVELS | {"m": MASK},
        BYTES | STEP,
    ),
    "attention": attention(", scale = 0.4"),
    "attention to ends": attention(more=", m", m=int32(2, 3)),
    "attention from starts": attention(more=", m", m=int32(2, 3, 0, 1)),
    "attention with flags": attention(", mask_filter_value = -2.0", ", m", m=MASK),
    "attention by pairs": attention(
        more=", m", m=draw(np.int32, 0, 2, 2, 3, 3) | np.eye(3, dtype=np.int32)
    ),
    "attention, other widths": attention(
        ", qkv_hidden_sizes = [8, 8, 12]", ", , , a", width=28, a=noise(1, 2, 3, 3)
    ),
    "attention with a cache": attention(
        ", unidirectional = 1",
        ", m, p",
        "y, yp",
        m=int32([0, 1, 1, 1, 1], [1] * 5),
        p=noise(2, 2, 2, 2, 8),
    ),
    "heads": multi_head(more=", b, m, a", b=noise(48), m=MASK, a=noise(2, 1, 3, 3)),
    "heads that start a cache": multi_head(", unidirectional = 1", ", b", "y, yk, yv", b=noise(48)),
    "heads, across": multi_head(more=", , m", k=noise(2, 5, 16), v=noise(2, 5, 24), m=int32(4, 2)),
    "heads, already split": multi_head(
        more=", b", k=noise(2, 2, 5, 8), v=noise(2, 2, 5, 8, seed=1), b=noise(48)
    ),
    "heads with a cache": multi_head(
        ", unidirectional = 1",
        ", b, , , pk, pv",
        "y, yk, yv",
        b=noise(48),
        pk=noise(2, 2, 4, 8),
        pv=noise(2, 2, 4, 8, seed=1),
    ),
    "rotary": rotary(),
    "rotary, interleaved": rotary("<interleaved = 1>", (2, 4, 3, 8)),
    "rotary, in part": rotary("<rotary_embedding_dim = 8, num_heads = 2>"),
    "rotary from an offset": rotary(at=[4]),
    "groups": group_query(),
    "groups without a cache": Case(
        "y, yk, yv = ms.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>"
        "(q, , , , , last, total)",
        {"q": noise(2, 3, 64), "last": int32(2, 1)},
        {"total": int32(3)},
    ),
    "groups, ragged": group_query(*ROTARY, filled=(6, 3)),
    "groups, packed": group_query(
        ", do_rotary = 1, rotary_interleaved = 1", ROTARY[1], packed=True
    ),
    "groups, empty cache": group_query(*ROTARY, new=4, past=0, filled=(4, 4)),
    "groups, padded prompt": group_query(*ROTARY, new=4, past=0, filled=(4, 2)),
    "groups, second prompt": group_query(*ROTARY, new=3, filled=(8,)),
    "groups, short second prompt": group_query(*ROTARY, new=3, filled=(4,)),
    "groups in a buffer": group_query(*ROTARY, past=9, filled=(4, 2), total=4),
    "groups, prompt in a buffer": group_query(*ROTARY, new=3, past=9, filled=(3, 3), total=3),
    "groups in a window": group_query(", local_window_size = 3", new=3, filled=(8,)),
    "groups in a window, padded": group_query(
        ", local_window_size = 2", new=6, past=0, filled=(6, 3)
    ),
    "groups, capped": group_query(", softcap = 0.7, scale = 0.5", ", , , , a", a=noise(2, 1, 1, 6)),
    "groups, smooth": group_query(", smooth_softmax = 1"),
    "groups with sinks": group_query(more=", , , , , sinks", sinks=noise(4)),
    "groups at positions": group_query(ROTARY[0], ", cos, sin, at", at=np.array([[9], [2]])),
    "groups, prompt at positions": group_query(
        ROTARY[0],
        ", cos, sin, at",
        new=3,
        past=0,
        filled=(3, 3),
        at=np.array([[4, 5, 9], [2, 1, 7]]),
    ),
    "4 bits": n_bits(),
    "4 bits, zero points": n_bits(
        depth=80, more=", z, , b", z=draw(np.uint8, 0, 256, 10, 2), b=noise(10)
    ),
    "4 bits, real zero points": n_bits(more=", z", z=8 + noise(10, 3)),
    "8 bits": n_bits(8, more=", z", z=draw(np.uint8, 0, 256, 10, 3)),
    "2 bits": n_bits(2),
    "fp4": bnb4(0),
    "nf4": bnb4(1),
    "table of bytes": embedding(draw(np.uint8, 0, 256, 5, 32)),
    "table of bytes, zero points": embedding(
        draw(np.uint8, 0, 256, 5, 32), z=draw(np.uint8, 0, 256, 5, 2)
    ),
    "table of 8 bits": embedding(draw(np.uint8, 0, 256, 5, 64), ", bits = 8"),
    "table of int4": embedding(draw(ml_dtypes.int4, -8, 8, 5, 56)),
    "table of int4, zero points": embedding(
        draw(ml_dtypes.int4, -8, 8, 5, 64), z=draw(ml_dtypes.int4, -8, 8, 5, 4)
    ),
    "table of uint4": embedding(draw(ml_dtypes.uint4, 0, 16, 5, 64)),
}
