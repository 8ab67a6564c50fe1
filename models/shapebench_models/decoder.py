"""A small decoder with grouped heads and a cache, wired as Optimum exports one."""

import math

import numpy as np
import onnx

from shapebench_models.builder import Builder, port

LAYERS, HEADS, GROUPS, SIZE, HIDDEN = 2, 4, 2, 32, 256
WIDTH = HEADS * SIZE
VOCABULARY, POSITIONS = 1000, 2048
CACHE = [f"{layer}.{kind}" for layer in range(LAYERS) for kind in ("key", "value")]


def build() -> onnx.ModelProto:
    g = Builder()
    words = g.op("Gather", g.random(VOCABULARY, WIDTH, deviation=1), "input_ids")
    x = g.op("Add", words, g.op("Gather", g.random(POSITIONS, WIDTH, deviation=1), "position_ids"))
    bias = _bias(g)
    for layer in range(LAYERS):
        x = g.op("Add", x, _attend(g, _normalize(g, x), bias, layer))
        hidden = g.linear(_normalize(g, x), WIDTH, HIDDEN)
        x = g.op("Add", x, g.linear(g.op("Mul", hidden, g.op("Sigmoid", hidden)), HIDDEN, WIDTH))
    g.op("MatMul", _normalize(g, x), g.random(WIDTH, VOCABULARY, deviation=0.3), to_name="logits")

    def cache(name: str, tokens: str) -> list[onnx.ValueInfoProto]:
        return [port(f"{name}.{n}", np.float32, "batch", GROUPS, tokens, SIZE) for n in CACHE]

    inputs = [
        port("input_ids", np.int64, "batch", "seq"),
        port("attention_mask", np.int64, "batch", "past + seq"),
        port("position_ids", np.int64, "batch", "seq"),
        *cache("past_key_values", "past"),
    ]
    logits = port("logits", np.float32, "batch", "seq", VOCABULARY)
    return g.model("decoder", inputs, [logits, *cache("present", "past + seq")])


def _bias(g: Builder) -> str:
    """What hides the padding, and each token from those before it."""
    past, total = g.size("past_key_values.0.key", 2), g.size("attention_mask", 1)
    queries = g.op("Unsqueeze", g.op("Range", past, total, g.ints(1)), g.ints([1]))
    earlier = g.op("LessOrEqual", g.op("Range", g.ints(0), total, g.ints(1)), queries)
    is_real = g.op("Cast", "attention_mask", to=onnx.TensorProto.BOOL)
    seen = g.op("And", earlier, g.op("Unsqueeze", is_real, g.ints([1, 2])))
    return g.op("Where", seen, g.constant(0), g.constant(np.finfo(np.float32).min))


def _attend(g: Builder, x: str, bias: str, layer: int) -> str:
    def heads(count: int) -> str:
        split = g.op("Reshape", g.linear(x, WIDTH, count * SIZE), g.ints([0, 0, count, SIZE]))
        return g.op("Transpose", split, perm=(0, 2, 1, 3))

    def cached(kind: str) -> str:
        past, present = (f"{name}.{layer}.{kind}" for name in ("past_key_values", "present"))
        whole = g.op("Concat", past, heads(GROUPS), axis=2, to_name=present)
        times = g.ints([1, 1, HEADS // GROUPS, 1, 1])
        repeated = g.op("Expand", g.op("Unsqueeze", whole, g.ints([2])), times)
        return g.op("Reshape", repeated, g.ints([0, HEADS, -1, SIZE]))

    keys = g.op("Transpose", cached("key"), perm=(0, 1, 3, 2))
    scores = g.op("MatMul", heads(HEADS), g.op("Mul", keys, g.constant(1 / math.sqrt(SIZE))))
    mixed = g.op("MatMul", g.op("Softmax", g.op("Add", scores, bias), axis=-1), cached("value"))
    joined = g.op("Reshape", g.op("Transpose", mixed, perm=(0, 2, 1, 3)), g.ints([0, 0, WIDTH]))
    return g.linear(joined, WIDTH, WIDTH)


def _normalize(g: Builder, x: str) -> str:
    return g.op("LayerNormalization", x, g.random(WIDTH, mean=1), g.random(WIDTH), axis=-1)
