"""A BERT-style encoder, with the shape arithmetic that PyTorch's exporter emits."""

import math

import numpy as np
import onnx

from shapebench_models.builder import Builder, port

LAYERS, HEADS, WIDTH, HIDDEN = 2, 4, 192, 768
VOCABULARY, POSITIONS = 2000, 512


def build() -> onnx.ModelProto:
    g = Builder()
    x = _embed(g, "input_ids")
    mask = g.op("Cast", "attention_mask", to=onnx.TensorProto.FLOAT)
    hidden_keys = g.op("Sub", g.constant(1), g.op("Unsqueeze", mask, g.ints([1, 2])))
    bias = g.op("Mul", hidden_keys, g.constant(-10000))
    for _ in range(LAYERS):
        x = _normalize(g, g.op("Add", x, _attend(g, x, bias)))
        x = _normalize(g, g.op("Add", x, _feed_forward(g, x)))
    g.op("Identity", x, to_name="last_hidden_state")
    return g.model(
        "encoder",
        [port(name, np.int64, "batch", "seq") for name in ("input_ids", "attention_mask")],
        [port("last_hidden_state", np.float32, "batch", "seq", WIDTH)],
    )


def _embed(g: Builder, ids: str) -> str:
    words = g.op("Gather", g.random(VOCABULARY, WIDTH, deviation=1), ids)
    length = g.op("Unsqueeze", g.size(ids, 1), g.ints([0]))
    positions = g.op("Slice", g.ints([range(POSITIONS)]), g.ints([0]), length, g.ints([1]))
    places = g.op("Gather", g.random(POSITIONS, WIDTH, deviation=0.5), positions)
    return _normalize(g, g.op("Add", words, places))


def _attend(g: Builder, x: str, bias: str) -> str:
    def heads(*order: int) -> str:
        split = _view(g, g.linear(x, WIDTH, WIDTH), HEADS, WIDTH // HEADS)
        return g.op("Transpose", split, perm=order)

    scores = g.op("MatMul", heads(0, 2, 1, 3), heads(0, 2, 3, 1))
    scores = g.op("Add", g.op("Div", scores, g.constant(math.sqrt(WIDTH // HEADS))), bias)
    mixed = g.op("MatMul", g.op("Softmax", scores, axis=-1), heads(0, 2, 1, 3))
    return g.linear(_view(g, g.op("Transpose", mixed, perm=(0, 2, 1, 3)), WIDTH), WIDTH, WIDTH)


def _view(g: Builder, x: str, *tail: int) -> str:
    """`x.view(x.size(0), x.size(1), *tail)`"""
    head = [g.op("Unsqueeze", g.size(x, axis), g.ints([0])) for axis in (0, 1)]
    return g.op("Reshape", x, g.op("Concat", *head, *(g.ints([n]) for n in tail), axis=0))


def _feed_forward(g: Builder, x: str) -> str:
    x = g.linear(x, WIDTH, HIDDEN)
    gate = g.op("Add", g.op("Erf", g.op("Div", x, g.constant(math.sqrt(2)))), g.constant(1))
    return g.linear(g.op("Mul", g.op("Mul", x, gate), g.constant(0.5)), HIDDEN, WIDTH)


def _normalize(g: Builder, x: str) -> str:
    return g.op("LayerNormalization", x, g.random(WIDTH, mean=1), g.random(WIDTH), axis=-1)
