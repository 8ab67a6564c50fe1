import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import decoders
import shapebench
from shapebench.config.generation import GenerationConfig
from shapebench.deploy.generation.caches import SharedBuffer, StaticCache
from shapebench.deploy.generation.wiring import CacheTensor
from shapebench.experiment.generation.ladder import choose_ladder
from shapebench.inputs.decoders.export import find_export


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    model = decoders.decoder(folder / "model.onnx")
    tokens = decoders.plain_greedy(model, [1, 2, 3], 8)
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [tokens[4], 999]}))
    out = tmp_path_factory.mktemp("kept") / "out"
    decoders.generate(folder, build="static", prompt_tokens=3, cache_size=32, out=out)
    return out, tokens


def test_it_stops_at_the_end_of_text_unless_told_not_to(kept):
    folder, tokens = kept
    with shapebench.load(folder) as model:
        assert list(model.generate([1, 2, 3], 8)) == tokens[: tokens.index(tokens[4]) + 1]
        assert list(model.generate(np.array([1, 2, 3]), max_new_tokens=8, stop=())) == tokens
        assert list(model.generate([1], 0)) == []


@pytest.mark.parametrize(
    ("ids", "count", "said"),
    [
        ([1] * 30, 3, "come to 33, and the cache holds 32"),
        ([50], 1, "not in the model's vocabulary of 50"),
        ([-1], 1, "not in the model's vocabulary"),
        ([], 1, "the prompt is empty"),
        ([[1], [2, 3]], 1, "not a list of token ids"),
        ("Once upon", 1, "not a list of token ids"),
        ([1], -1, "max_new_tokens is -1"),
    ],
)
def test_a_bad_request_is_refused_before_any_token(kept, ids, count, said):
    with shapebench.load(kept[0]) as model, pytest.raises(shapebench.Error, match=said):
        model.generate(ids, count)


@pytest.mark.parametrize(
    ("part", "changes", "said"),
    [
        ("wiring", {"tokens": "other"}, "does not match its graphs"),
        ("wiring", {"cache": []}, "does not match its graphs"),
        (None, {"cache_size": 99}, "does not match its graphs"),
        (None, {"parts": 3}, "cannot be read"),
        (None, {"generator_version": 2}, "newer shapebench"),
    ],
)
def test_a_damaged_one_is_refused(kept, part, changes, said, tmp_path):
    file = shutil.copytree(kept[0], tmp_path / "copy") / "generator.json"
    fields = json.loads(file.read_text())
    fields.get(part, fields).update(changes)
    file.write_text(json.dumps(fields))
    with pytest.raises(shapebench.Error, match=said):
        shapebench.load(file.parent)


def test_it_needs_only_numpy_and_the_runtime(kept):
    program = (
        "import sys, shapebench; print(*shapebench.load(sys.argv[1]).generate([1, 2, 3], 1));"
        "assert not {'onnx', 'onnx_ir', 'pydantic', 'tokenizers', 'sympy'} & set(sys.modules)"
    )
    assert int(subprocess.check_output([sys.executable, "-c", program, kept[0]])) == kept[1][0]


def test_its_graphs_share_their_weights(kept):
    chunk, step = (
        {p.stat().st_ino for p in kept[0].glob(f"{n}-*/files/*")} for n in ("chunk", "step")
    )
    assert chunk & step


@given(
    st.lists(st.tuples(st.integers(1, 4), st.integers(0, 3)), max_size=10), st.sampled_from([1, 2])
)
def test_a_static_cache_ends_with_what_was_appended(steps, axis):
    tensor = CacheTensor("past", "present", "float32", (3, 0, 2) if axis == 1 else (3, 2, 0), axis)
    cache, whole = StaticCache([tensor], 48), np.zeros(tensor.shape, np.float32)
    for _ in range(2):
        cache.clear()
        whole = whole.take([], axis)
        for count, spare in steps:
            held = cache.feeds(count, cache.length + spare)["past"]
            assert held.flags.c_contiguous and held.shape[axis] == cache.length + spare
            np.testing.assert_array_equal(held.take(range(spare, held.shape[axis]), axis), whole)
            new = np.random.default_rng(cache.length).random(tensor.holding(4), np.float32)
            cache.append({"present": new}, count)
            whole = np.concatenate([whole, new.take(range(count), axis)], axis)


def test_a_shared_buffer_keeps_its_tokens_when_it_grows():
    cache = SharedBuffer([CacheTensor("past", "present", "float32", (2, 0), 1)])
    cache.clear()
    for number in range(600):
        buffer = cache.feeds(1, None)["past"]
        buffer[:, number] = number
        cache.append({"present": buffer}, 1)
    assert buffer[1, :600].tolist() == list(range(600))


@pytest.mark.parametrize(
    ("spans", "most", "is_kept", "sizes", "chunk"),
    [
        ([(128, 192), (1024, 1088)], 8192, False, (192, 1088), 128),
        ([(5, 69)], 8192, False, (128,), 16),
        ([(5, 69)], 8192, True, (128, 1024), 16),
        ([(1, 65)], 448, True, (128, 448), 16),
        ([(8, 1032)], None, False, (576, 1088), 16),
        ([(100, 164), (400, 464), (800, 864)], None, True, (192, 512, 1024), 128),
        ([(960, 1024)], 1024, False, (1024,), 128),
        ([(100, 164), (150, 214)], None, False, (256,), 128),
    ],
)
def test_the_ladder(spans, most, is_kept, sizes, chunk):
    ladder = choose_ladder(spans, GenerationConfig(), most, is_kept)
    assert (ladder.sizes, ladder.chunk) == (sizes, chunk)
    assert all(part.slots + part.tokens <= (most or 9999) for part in ladder.parts())


@pytest.mark.parametrize(
    ("files", "named", "parts"),
    [
        ("onnx/model.onnx onnx/model_q4.onnx", "", "model.onnx"),
        ("onnx/model.onnx onnx/model_q4.onnx", "onnx/model_q4.onnx", "model_q4.onnx"),
        ("onnx/mine.onnx", "onnx", "mine.onnx"),
        (
            "encoder_model.onnx decoder_model.onnx decoder_with_past_model.onnx",
            "decoder_model.onnx",
            "encoder_model.onnx decoder_model.onnx decoder_with_past_model.onnx",
        ),
        (
            "encoder_model.onnx decoder_model.onnx decoder_model_merged_q4.onnx",
            "decoder_model_merged_q4.onnx",
            "encoder_model.onnx decoder_model_merged_q4.onnx",
        ),
    ],
)
def test_the_files_of_an_export(files, named, parts, tmp_path):
    for file in files.split():
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).touch()
    (tmp_path / "config.json").write_text('{"text_config": {"n_positions": 7}}')
    export = find_export(str(tmp_path / named), str, print)
    assert [Path(path).name for path in export.parts.values()] == parts.split()
    assert export.settings["n_positions"] == 7
