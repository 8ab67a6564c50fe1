import json
import re

import numpy as np
import onnx
import pytest

import decoders
import shapebench
from decoders import generate, plain_greedy
from shapebench.artifacts.builder import build_artifact
from shapebench.results.formats.csv import comma_separated
from shapebench.results.formats.html.page import html
from tiny import cli, statuses

ALL_OK = {f"onnxruntime {build}": "ok" for build in ("original", "dynamic", "static")}


@pytest.fixture
def model(tmp_path):
    return decoders.decoder(tmp_path / "model.onnx")


def texts(result):
    found = result.workloads[0].generation
    return found.prompts[0], found.tokens[0]


def test_the_sample_gets_a_table_that_fits(tmp_path):
    words = "generate sample:decoder -b onnxruntime --prompt-tokens 4,150 --new-tokens 20 -v"
    ran = cli(*words.split(), "--launches", 2, "--threads", 1, "--json", tmp_path / "out.json")
    assert ran.returncode == 0, ran.stderr
    assert "past_key_values.0.key from present.0.key, and 3 more" in " ".join(ran.stdout.split())
    short = cli("report", tmp_path / "out.json").stdout
    assert max(map(len, short.splitlines())) <= 80
    assert "tokens" in short and "Wiring" not in short

    result = shapebench.Result.read(tmp_path / "out.json")
    assert [each.id for each in result.workloads] == ["prompt=4 new=20", "prompt=150 new=20"]
    assert result.workloads[0].generation.cache_sizes == [64, 192]
    assert [row.status for row in result.rows] == ["ok"] * 6
    for row in result.rows[3:]:
        found = row.generation
        assert found.agreement == 1 and found.kl < 1e-6
        assert found.tokens_per_s == pytest.approx(1e3 / row.latency_ms.mean)
        assert found.first_token_ms > 0 and found.bandwidth_share > 0
        depths = [each.depth for each in found.by_depth]
        assert 151 <= depths[0] < depths[-1] <= 169
        assert sum(block.count for block in row.launches[0].blocks) % 19 == 0
    assert "Speed against depth" in html([result])
    assert "generation_tokens_per_s" in comma_separated([result])


@pytest.mark.parametrize(
    "form",
    [
        {"window": 7},
        {"positions": "mask"},
        {"positions": "shape"},
        {"positions": "shape", "mask": False},
    ],
    ids=str,
)
def test_a_static_cache_is_right_however_positions_are_told(form, tmp_path):
    model, out = decoders.decoder(tmp_path / "model.onnx", **form), tmp_path / "out"
    result = generate(model, build="static", prompt_tokens=9, cache_size="12,40", chunk=4, out=out)
    assert statuses(result) == {"onnxruntime static": "ok"}
    prompt, tokens = texts(result)
    assert tokens == plain_greedy(model, prompt, 6)
    with shapebench.load(out) as kept:
        for ids in ([3], prompt, prompt * 3):
            count = 40 - len(ids)
            assert list(kept.generate(ids, count)) == plain_greedy(model, ids, count)


def test_a_static_step_holds_tied_weights_once_and_needs_no_guard_against_nan(tmp_path):
    model, out = decoders.decoder(tmp_path / "model.onnx", torch=True), tmp_path / "out"
    assert statuses(generate(model, build="static", cache_size=40, out=out)) == {
        "onnxruntime static": "ok"
    }
    step = onnx.load(out / "step-40/files/model.onnx", load_external_data=False).graph
    assert "IsNaN" not in {node.op_type for node in step.node}
    tables = [list(each.dims) for each in step.initializer if decoders.VOCABULARY in each.dims]
    assert tables == [[decoders.VOCABULARY, decoders.WIDTH]]


@pytest.mark.usefixtures("plugins")
def test_a_plugin_is_given_the_export_and_nothing_that_lies_beside_it(model, monkeypatch):
    def recorded(pool, cache, backend, job, graph_hash):
        seen.append([path.name for path in job.model.parent.iterdir()])
        return build_artifact(pool, cache, backend, job, graph_hash)

    seen = []
    model.with_name("private.txt").touch()
    monkeypatch.setattr("shapebench.experiment.build.build_artifact", recorded)
    result = generate(model, "own-buffers", build="original")
    assert (seen, statuses(result)) == ([["model.onnx"]], {"own-buffers original": "ok"})


def test_a_model_that_counts_slots_gets_no_static_row(tmp_path):
    result = generate(decoders.decoder(tmp_path / "model.onnx", "sine"))
    assert statuses(result) == ALL_OK | {"onnxruntime static": "unsupported"}
    assert "other logits on a padded cache" in result.rows[-1].problem
    assert not result.failures


@pytest.mark.parametrize("build", ["original", "dynamic", "static"])
def test_group_query_attention(build, tmp_path):
    folder, out = decoders.genai(tmp_path / "genai"), tmp_path / "out"
    result = generate(folder, build=build, prompt_tokens=20, out=out)
    assert statuses(result) == {f"onnxruntime {build}": "ok"}
    assert json.loads((out / "generator.json").read_text())["in_place"] == (build != "static")
    want = [plain_greedy(folder / "model.onnx", ids, 140) for ids in ([1, 2], [5] * 20)]
    (folder / "model.onnx").unlink()
    with shapebench.load(out) as kept:
        side_by_side = zip(kept.generate([1, 2], 140), kept.generate([5] * 20, 140), strict=True)
        assert list(map(list, zip(*side_by_side, strict=True))) == want


@pytest.mark.parametrize("merged", [False, True])
def test_an_encoder_with_a_decoder(merged, tmp_path):
    folder, out = decoders.with_encoder(tmp_path / "speech"), tmp_path / "out"
    features = np.random.default_rng(0).standard_normal((1, 12, decoders.WIDTH), np.float32)
    np.savez(tmp_path / "in.npz", input_features=features)
    encoder = decoders.import_runtime().InferenceSession(folder / "encoder_model.onnx")
    (encoded,) = encoder.run(None, {"input_features": features})
    want = plain_greedy(folder / "decoder_model.onnx", [1], 6, encoder_hidden_states=encoded)

    given = decoders.merge(folder) if merged else folder
    result = generate(given, inputs=tmp_path / "in.npz", out=out, cache_size=32)
    assert statuses(result) == ALL_OK
    assert texts(result) == ([1], want)
    with shapebench.load(out) as kept:
        assert list(kept.generate([1], 6, inputs={"input_features": features})) == want
        with pytest.raises(shapebench.Error, match="no value was given for input_features"):
            kept.generate([1])


def test_an_encoder_of_text_takes_the_prompt(tmp_path):
    folder = decoders.with_tokenizer(decoders.with_encoder(tmp_path / "t5", text=True))
    result = generate(folder, prompt="w4 w5 w6 w7 w8")
    assert statuses(result) == ALL_OK
    prompt, tokens = texts(result)
    assert prompt == [4, 5, 6, 7, 8]
    assert result.workloads[0].generation.texts == [" ".join(f"w{n}" for n in tokens)]


def test_several_prompts_are_one_workload(model, tmp_path):
    decoders.with_tokenizer(tmp_path)
    (tmp_path / "prompts.txt").write_bytes("w1 w2\r\n\r\nw3 w4 w5 w6\r\n".encode("utf-16"))
    result = generate(tmp_path, prompts=tmp_path / "prompts.txt", build="original")
    (workload,) = result.workloads
    assert workload.generation.prompts == [[1, 2], [3, 4, 5, 6]]
    assert workload.generation.tokens == [plain_greedy(model, p, 6) for p in ([1, 2], [3, 4, 5, 6])]


def test_a_plugin_needs_no_method_for_state_and_a_wrong_one_is_caught(model, plugins, tmp_path):
    result = generate(
        model, "own-buffers", "faulty:fault=mask", build="dynamic,static", out=tmp_path / "out"
    )
    assert statuses(result) == {
        "own-buffers dynamic": "ok",
        "own-buffers static": "ok",
        "faulty:fault=mask dynamic": "ok",
        "faulty:fault=mask static": "mismatch",
    }
    assert result.rows[-1].generation.kl > 1e-3
    assert result.outcome == "failed" and result.kept != result.rows[-1].id


def test_int4_is_judged_against_the_original(model):
    result = generate(model, build="static", precision="int4", min_agreement=1, new_tokens=100)
    exact, lossy = result.rows
    assert (lossy.status, lossy.precision, lossy.lossy) == ("ok", "int4", True)
    assert exact.generation.kl < 1e-6 < lossy.generation.kl
    assert 0.5 < lossy.generation.agreement < 1
    assert [each.kind for each in result.findings if each.level == "failure"] == ["quality_too_low"]


@pytest.mark.parametrize(("gain", "passes"), [(1, True), (1.05, False)])
def test_a_gate_compares_logits_and_first_tokens(model, gain, passes, tmp_path):
    new = decoders.decoder(tmp_path / "new.onnx", gain=gain)
    result = generate(
        new, baseline=model, build="original", fail_on="outputs", out=tmp_path / "out"
    )
    assert (result.outcome == "passed") == (tmp_path / "out").exists() == passes
    assert any(each.subject.endswith("(first token)") for each in result.changes)


def test_a_limit_that_nothing_declares_costs_only_the_static_row(tmp_path):
    model = decoders.decoder(tmp_path / "model.onnx", "shape")
    result = generate(model, prompt_tokens=130, quick=True)
    assert list(statuses(result).values()) == ["ok", "unsupported"]
    assert "does not run for 192 tokens; give a smaller --cache-size" in result.rows[1].problem
    with pytest.raises(shapebench.Error, match="tokens would take"):
        generate(model, cache_size=10**11)


def test_a_variant_must_have_room_and_is_kept_only_for_a_settled_gain(model, tmp_path):
    (short := tmp_path / "short").mkdir()
    decoders.decoder(short / "model.onnx", gain=2)
    (short / "config.json").write_text('{"n_positions": 48}')
    with pytest.raises(shapebench.Error, match="short has 48 positions"):
        generate(model, variant={"v": short}, prompt_tokens=60)
    result = generate(model, variant={"v": short}, build="original", out=tmp_path / "out")
    assert result.kept == result.rows[0].id


def test_fix_writes_the_step_alone(model, tmp_path):
    fixed = shapebench.fix(model, tmp_path / "step.onnx", cache_size=24)
    shapes = {spec.name: spec.shape for spec in (*fixed.inputs, *fixed.outputs)}
    assert shapes["past_key_values.0.key"] == (1, 2, 24, 16)
    assert shapes["present.0.key"] == (1, 2, 1, 16)
    assert fixed.status == "static" and fixed.verification.error < 1e-4
    nodes = onnx.load(fixed.path).graph.node
    readers = {node.op_type for node in nodes if any("past_key" in name for name in node.input)}
    assert readers == {"Transpose", "MatMul"}
    with pytest.raises(shapebench.Error, match="can have no static cache"):
        shapebench.fix(decoders.decoder(model, "sine"), tmp_path / "no.onnx", cache_size=24)


def renamed(model, **names):
    proto = onnx.load(model)
    for value in (*proto.graph.input, *proto.graph.output):
        value.name = names.get(value.name.replace(".", "_"), value.name)
    for node in proto.graph.node:
        for side in (node.input, node.output):
            side[:] = [names.get(name.replace(".", "_"), name) for name in side]
    onnx.save(proto, model)
    return model


def test_flags_mend_wiring_that_is_not_understood(model):
    renamed(model, present_0_key="k", present_0_value="v")
    with pytest.raises(shapebench.Error, match=r"(?s)has no cache.*--feed-back OUTPUT=INPUT"):
        generate(model)
    with pytest.raises(shapebench.Error, match=r"(?s)nothing feeds 'past_key_values.0.value'"):
        generate(model, feed_back="k=past_key_values.0.key")
    with pytest.raises(shapebench.Error, match="with its cache, the decoder gives other logits"):
        generate(model, feed_back="v=past_key_values.0.key,k=past_key_values.0.value")
    wires = {"k": "past_key_values.0.key", "v": "past_key_values.0.value"}
    assert generate(model, feed_back=wires, build="original").outcome == "passed"


@pytest.mark.parametrize(
    ("keywords", "said"),
    [
        ({"prompt_tokens": 60, "cache_size": 64}, "come to 66, and the cache holds 64.*size 66"),
        ({"prompt_tokens": 158}, "the model has 160 positions.*--prompt-tokens or --new-tokens"),
        ({"prompt_tokens": 10**12}, "the model has 160 positions"),
        ({"cache_size": 200}, "over the model's 160 positions"),
        ({"cache_size": 64, "chunk": 64}, "--chunk 64 leaves no room"),
        ({"prompt": "Once"}, "has no tokenizer.json.*--prompt-tokens"),
        ({"prompt": "Once", "prompt_tokens": 3}, "both give the prompt"),
        ({"new_tokens": 1}, "--new-tokens 1 is too small"),
        ({"inputs": "in.npz"}, "--inputs feeds an encoder"),
        ({"dim": "batch=4"}, "one text at a time"),
        ({"dim": "pest=4"}, "Did you mean 'past'"),
        ({"shape": "input_ids:1x9"}, "--shape is for an encoder"),
        ({"build": "statik"}, "Did you mean 'static'"),
        ({"precision": "int8"}, "converts to int4"),
    ],
)
def test_bad_input_is_told_with_the_flag_that_mends_it(model, keywords, said):
    with pytest.raises(shapebench.Error) as caught:
        generate(model, **keywords)
    assert re.search(said, caught.value.in_one_line())


@pytest.mark.parametrize(
    ("name", "text", "fault"),
    [
        ("p.jsonl", '"a"\n\n{', "line 3 is not JSON"),
        ("p.json", '["a", {}]', "item 2 has no prompt"),
    ],
)
def test_a_bad_prompt_is_named(name, text, fault, model):
    decoders.with_tokenizer(model.parent)
    (prompts := model.with_name(name)).write_text(text)
    with pytest.raises(shapebench.Error, match=fault):
        generate(model, prompts=prompts)
