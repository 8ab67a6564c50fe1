"""Tiny decoders in the forms that exporters write, and a plain greedy loop over any of them."""

import json

import numpy as np
import onnx
from onnx import helper

import shapebench
from shapebench_models.builder import Builder, port
from shapebench_onnxruntime.runtime import import_runtime

HEADS, GROUPS, SIZE, VOCABULARY, POSITIONS = 4, 2, 16, 50, 160
WIDTH = HEADS * SIZE
KINDS = ("key", "value")
FLOAT, INT = np.float32, np.int64


def generate(model, *backends, **keywords):
    """The least that still goes through every step."""
    defaults = {"launches": 1, "threads": 1, "new_tokens": 6}
    return shapebench.generate(model, backend=backends or "onnxruntime", **defaults | keywords)


def decoder(
    path, positions="input", mask=True, window=None, cached=True, cross=False, gain=1, torch=False
):
    """`positions` are an `input`, the `mask`'s sum, the cache's `shape`, or a `sine` of that.

    As `torch` exports it, it has tied embeddings, and guards its attention against NaN.
    """
    g, middle = Builder(), ".decoder" * cross
    inputs = [port("input_ids", INT, "batch", "new")]
    outputs = [port("logits", FLOAT, "batch", "new", VOCABULARY)]
    past = g.size(f"past_key_values.0{middle}.key", 2) if cached else g.ints(0)
    total = g.op("Add", past, g.size("input_ids", 1))
    places = g.op("Range", past, total, g.ints(1))
    x = g.op("Gather", table := g.random(VOCABULARY, WIDTH, deviation=1), "input_ids")
    x = g.op("Add", x, _positions(g, positions, places))
    inputs += [port("position_ids", INT, "batch", "new")] * (positions == "input")

    back = g.op(
        "Sub", g.op("Unsqueeze", places, g.ints([1])), g.op("Range", g.ints(0), total, g.ints(1))
    )
    seen = g.op("And", g.op("Greater", back, g.ints(-1)), g.op("Less", back, g.ints(window or 999)))
    if mask:
        inputs.append(port("attention_mask", INT, "batch", "past + new"))
        real = g.op("Cast", "attention_mask", to=onnx.TensorProto.BOOL)
        seen = g.op("And", seen, g.op("Unsqueeze", real, g.ints([1, 2])))
    entries = []
    for kind in KINDS:
        name, new = f"0{middle}.{kind}", _heads(g, x, GROUPS)
        parts = [f"past_key_values.{name}"] * cached + [new]
        entries.append(g.op("Concat", *parts, axis=2, to_name=f"present.{name}"))
        inputs += [_cache(f"past_key_values.{name}", "past")] * cached
        outputs.append(_cache(f"present.{name}", "total"))
    x = _attend(g, x, *entries, g.op("Where", seen, g.constant(0), g.constant(-1e30)), torch)

    if cross:
        entries = [f"{'past_key_values' if cached else 'present'}.0.encoder.{k}" for k in KINDS]
        (inputs if cached else outputs).extend(_cache(name, "source") for name in entries)
        for name in entries:  # Both decoders draw these weights, so that their later ones agree.
            made = _heads(g, x if cached else "encoder_hidden_states", GROUPS)
            g.op("Identity", made, to_name="" if cached else name)
        inputs += [port("encoder_hidden_states", FLOAT, "batch", "source", WIDTH)] * (not cached)
        x = _attend(g, x, *entries, g.constant(0))
    head = g.op("Transpose", table) if torch else g.random(WIDTH, VOCABULARY, deviation=0.3)
    scores = g.op("MatMul", x, head)
    g.op("Mul", scores, g.constant(gain), to_name="logits")
    return _save(g.model("decoder", inputs, outputs), path)


def with_encoder(folder, text=False):
    """As Optimum exports Whisper, or with `text` T5: the decoder has no mask and no positions."""
    folder.mkdir()
    g = Builder()
    if text:
        given = port("input_ids", INT, "batch", "source")
        x = g.op("Gather", g.random(VOCABULARY, WIDTH, deviation=1), "input_ids")
    else:
        given, x = port("input_features", FLOAT, "batch", 12, WIDTH), "input_features"
    g.op("Tanh", g.linear(x, WIDTH, WIDTH), to_name="last_hidden_state")
    made = port("last_hidden_state", FLOAT, "batch", "source" if text else 12, WIDTH)
    _save(g.model("encoder", [given], [made]), folder / "encoder_model.onnx")
    for name, cached in (("decoder_model", False), ("decoder_with_past_model", True)):
        decoder(folder / f"{name}.onnx", "shape", mask=False, cached=cached, cross=True)
    settings = {"decoder_start_token_id": 1, "max_target_positions": POSITIONS}
    (folder / "config.json").write_text(json.dumps(settings))
    return folder


def merge(folder):
    """Puts the two decoders into one that branches on a flag."""
    files = [folder / f"{name}.onnx" for name in ("decoder_model", "decoder_with_past_model")]
    first, later = (onnx.load(file).graph for file in files)
    inputs = {each.name: each for each in (*first.input, *later.input)}
    outputs = list(first.output)
    for output in outputs[len(later.output) :]:
        empty = onnx.numpy_helper.from_array(np.zeros((0, GROUPS, 1, SIZE), FLOAT))
        later.node.append(helper.make_node("Constant", [], [output.name], value=empty))
        later.output.append(helper.make_tensor_value_info(output.name, 1, None))

    def branch(graph, prefix):
        inner = helper.make_graph(graph.node, prefix, [], graph.output, graph.initializer)
        inner = onnx.compose.add_prefix_graph(inner, prefix)
        for node in inner.node:
            node.input[:] = [
                n.removeprefix(prefix) if n.removeprefix(prefix) in inputs else n
                for n in node.input
            ]
        return inner

    bodies = {"then_branch": branch(later, "later/"), "else_branch": branch(first, "first/")}
    choice = helper.make_node("If", ["use_cache_branch"], [each.name for each in outputs], **bodies)
    g = Builder()
    g._nodes = [choice]
    ports = [*inputs.values(), port("use_cache_branch", np.bool_, 1)]
    _save(g.model("merged", ports, outputs), folder / "decoder_model_merged.onnx")
    for file in files:
        file.unlink()
    return folder


def genai(folder):
    """With GroupQueryAttention, and a size that only the config file has."""
    folder.mkdir()
    g = Builder()
    x = g.op("Gather", g.random(VOCABULARY, WIDTH, deviation=1), "input_ids")
    used = g.op("Sub", g.op("ReduceSum", "attention_mask", g.ints([1]), keepdims=0), g.ints(1))
    lengths = [g.op("Cast", each, to=6) for each in (used, g.size("attention_mask", 1))]
    angles = np.outer(np.arange(POSITIONS), 0.7 ** np.arange(SIZE // 2))
    pasts, presents = (
        [f"{name}.0.{kind}" for kind in KINDS] for name in ("past_key_values", "present")
    )
    packed = g.linear(x, WIDTH, (HEADS + 2 * GROUPS) * SIZE)
    operands = [
        packed,
        "",
        "",
        *pasts,
        *lengths,
        g.constant(np.cos(angles)),
        g.constant(np.sin(angles)),
    ]
    sizes = {"num_heads": HEADS, "kv_num_heads": GROUPS, "do_rotary": 1, "domain": "com.microsoft"}
    g._nodes.append(
        helper.make_node("GroupQueryAttention", operands, ["mixed", *presents], **sizes)
    )
    g.op("MatMul", g.op("Add", x, "mixed"), g.random(WIDTH, VOCABULARY), to_name="logits")
    inputs = [port("input_ids", INT, "batch", "new"), port("attention_mask", INT, "batch", "total")]
    inputs += [port(name, FLOAT, "batch", GROUPS, "past", "kv_cache_dim") for name in pasts]
    outputs = [port(name, FLOAT, "batch", GROUPS, "total", "kv_cache_dim") for name in presents]
    model = g.model("genai", inputs, [port("logits", FLOAT, "batch", "new", VOCABULARY), *outputs])
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    _save(model, folder / "model.onnx")
    settings = {"model": {"decoder": {"head_size": SIZE}}}
    (folder / "genai_config.json").write_text(json.dumps(settings))
    return folder


def with_tokenizer(folder):
    """Each of the words `w0` to `w49` is a token. It is saved to cut text off after three."""
    settings = {
        "version": "1.0",
        "added_tokens": [],
        "truncation": {
            "direction": "Right",
            "max_length": 3,
            "strategy": "LongestFirst",
            "stride": 0,
        },
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {
            "type": "WordLevel",
            "vocab": {f"w{n}": n for n in range(VOCABULARY)},
            "unk_token": "w0",
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(settings))
    return folder


def plain_greedy(file, ids, count, **constants):
    """With no cache: the whole text goes through the model for each token."""
    session, ids = import_runtime().InferenceSession(file), list(ids)
    for _ in range(count):
        feeds = {"input_ids": [ids], "attention_mask": [[1] * len(ids)], **constants}
        feeds["position_ids"] = [list(range(len(ids)))]
        for each in session.get_inputs():
            if each.name.startswith("past"):
                size = each.shape[3] if isinstance(each.shape[3], int) else SIZE
                feeds[each.name] = np.zeros((1, each.shape[1], 0, size), FLOAT)
        own = {each.name: np.asarray(feeds[each.name]) for each in session.get_inputs()}
        ids.append(int(session.run(["logits"], own)[0][0, -1].argmax()))
    return ids[-count:]


def _positions(g, kind, places):
    table = g.random(POSITIONS, WIDTH, deviation=1)
    if kind == "sine":
        angles = g.op("Unsqueeze", g.op("Cast", places, to=1), g.ints([1]))
        return g.op("Sin", g.op("Mul", angles, g.random(WIDTH, deviation=1)))
    if kind == "mask":
        counted = g.op("CumSum", "attention_mask", g.ints(1))
        places = g.op("Gather", g.op("Abs", g.op("Sub", counted, g.ints(1))), places, axis=1)
    return g.op("Gather", table, "position_ids" if kind == "input" else places)


def _heads(g, x, count):
    split = g.op("Reshape", g.linear(x, WIDTH, count * SIZE), g.ints([0, 0, count, SIZE]))
    return g.op("Transpose", split, perm=(0, 2, 1, 3))


def _attend(g, x, keys, values, bias, guarded=False):
    def repeated(cache):
        times = g.ints([1, 1, HEADS // GROUPS, 1, 1])
        whole = g.op("Expand", g.op("Unsqueeze", cache, g.ints([2])), times)
        return g.op("Reshape", whole, g.ints([0, HEADS, -1, SIZE]))

    turned = g.op("Div", g.op("Transpose", repeated(keys), perm=(0, 1, 3, 2)), g.constant(4))
    weights = g.op(
        "Softmax", g.op("Add", g.op("MatMul", _heads(g, x, HEADS), turned), bias), axis=-1
    )
    if guarded:
        weights = g.op("Where", g.op("IsNaN", weights), g.constant(0), weights)
    mixed = g.op("Transpose", g.op("MatMul", weights, repeated(values)), perm=(0, 2, 1, 3))
    return g.op("Add", x, g.linear(g.op("Reshape", mixed, g.ints([0, 0, WIDTH])), WIDTH, WIDTH))


def _cache(name, tokens):
    return port(name, FLOAT, "batch", GROUPS, tokens, SIZE)


def _save(model, path):
    onnx.save(model, path)
    return path


def check_kept_generators(backend, folder):
    """Two generations at once, on each build, against the plain loop."""
    export = genai(folder / "genai")
    want = [plain_greedy(export / "model.onnx", ids, 20) for ids in ([1, 2], [5] * 20)]
    for build in ("dynamic", "static"):
        result = generate(export, backend, build=build, cache_size=64, out=folder / build)
        assert [(row.status, row.generation.agreement) for row in result.rows] == [("ok", 1)]
        with shapebench.load(folder / build) as kept:
            side_by_side = zip(kept.generate([1, 2], 20), kept.generate([5] * 20, 20), strict=True)
            assert list(map(list, zip(*side_by_side, strict=True))) == want
