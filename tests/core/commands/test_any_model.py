"""A model that ONNX Runtime runs gets a table, and what we print can be pasted."""

import re
import shlex

import numpy as np
import onnx
import pytest

import shapebench
import tabular
import tiny
from graphs import noise
from shapebench.graph.rewriter import Rewriter
from shapebench.graph.shapes.sizes import CannotRun

OLD = "g (float[2, 3, 4] x) => (float[2, 3, 4] y) { y = Add <broadcast = 1, axis = 1> (x, w) }"
DECODER = """g (int64[batch, {now}] input_ids, float[batch, 1, past_length, 4] past_key,
    float[batch, "{total}"] attention_mask) => (float[batch, 1, ?, 4] y)
    <int64[1] one = {{1}}, int64[2] around = {{1, 3}}> {{
    e = Gather(table, input_ids)  k = Unsqueeze(e, one)  all = Concat <axis = 2> (past_key, k)
    m = Unsqueeze(attention_mask, around)  y = Mul(all, m) }}"""


def decoder(folder, total="total_length"):
    return tiny.save(
        folder / "d.onnx", DECODER.format(now="length", total=total), table=noise(9, 4)
    )


def printed(done):
    lines = re.findall(r"shapebench \w+ .*", done.stdout + done.stderr)
    assert lines, done.stdout + done.stderr
    return [shlex.split(line)[1:] for line in lines]


def test_an_opset_that_no_runtime_takes_gets_its_built_rows(tmp_path):
    path = tiny.save(tmp_path / "m.onnx", OLD, opset=6, w=(w := noise(3)))
    np.savez(tmp_path / "d.npz", x=(x := noise(2, 3, 4)), y=x + w[:, None])
    result = tiny.run(path, original=True, inputs=tmp_path / "d.npz")
    assert [row.status for row in result.rows] == ["unsupported", "ok"]
    assert any("from opset 6" in notice for notice in result.notes)


@pytest.mark.parametrize("fault", [CannotRun("Odd 'node' objects."), KeyError("odd")])
def test_a_fixer_that_fails_costs_only_the_rows_that_need_it(layer, monkeypatch, fault):
    def sweep(*_):
        raise fault

    monkeypatch.setattr(Rewriter, "sweep", sweep)
    original, static = tiny.run(layer, dim="seq=4", original=True).rows
    assert (original.status, static.status) == ("ok", "failed")
    assert "though the model runs" in static.problem and "odd" in static.problem.lower()


@pytest.mark.parametrize(
    ("total", "flags"),
    [
        ("total_length", []),
        ("total_length", ["--dim", "total_length=40"]),
        ("total_length", ["--dim", "length=3"]),
        ("past_length + 1", []),
    ],
)
def test_the_sizes_suggested_for_a_decoder_agree(tmp_path, total, flags):
    (words,) = printed(tiny.cli("fix", decoder(tmp_path, total), "-o", tmp_path / "f.onnx", *flags))
    done = tiny.cli(*words)
    assert (done.returncode, "warning" in done.stdout + done.stderr) == (0, False), done.stderr


def test_the_sizes_suggested_are_those_that_the_weights_need(tmp_path):
    text = """g (float[batch, features, frames] x) => (float[] y) {
        h = Conv <strides = [2], pads = [1, 1]> (x, w)  y = Add(h, positions) }"""
    model = tiny.save(tmp_path / "m.onnx", text, w=noise(4, 80, 3), positions=noise(4, 150))
    with pytest.raises(shapebench.Error, match="--dim features=80 --dim frames=300"):
        shapebench.fix(model, tmp_path / "f.onnx")


def test_kept_sizes_may_depend_on_each_other(tmp_path):
    fixed = shapebench.fix(
        decoder(tmp_path), tmp_path / "f.onnx", dim="length=1", keep="past_length,total_length"
    )
    assert (fixed.verification.input_sets > 3, fixed.warnings) == (True, ())
    result = tiny.run(decoder(tmp_path), dim="length=1,past_length=8,total_length=9", quick=False)
    assert [row.status for row in result.rows] == ["ok", "ok"]
    assert not any("no shape near" in note for note in result.notes)


@pytest.mark.parametrize(
    "words",
    [
        ["run"],
        ["profile"],
        ["inspect", "--dim", "batch=2"],
        ["build", "-b", "onnxruntime:arena=false,prepack=false", "-o", "an artifact"],
        ["diagnose", "-b", "onnxruntime"],
    ],
    ids=lambda words: words[0],
)
def test_the_command_for_missing_sizes_runs(tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    tiny.save("it's $HOME.onnx")
    (pasted,) = printed(tiny.cli(words[0], "it's $HOME.onnx", *words[1:]))
    brief = ["--launches", 1, "-b", "onnxruntime"] * (words[0] in ("run", "profile"))
    assert (done := tiny.cli(*pasted, *brief)).returncode == 0, done.stderr


def test_each_model_of_a_folder_comes_with_its_command(tmp_path):
    (folder := tmp_path / "my models" / "onnx").mkdir(parents=True)
    for name in ("a.onnx", "b.onnx"):
        tiny.save(folder / name)
    commands = printed(tiny.cli("inspect", folder.parent, "--dim", "seq=4"))
    assert [tiny.cli(*words).returncode for words in commands] == [0, 0]


def test_the_command_that_finds_a_mismatch_runs(layer, plugins, monkeypatch):
    monkeypatch.chdir(layer.parent)
    done = tiny.cli("run", layer, "--dim", "seq=4", "-b", "faulty:fault=scale", "--quick")
    (words,) = printed(done)
    assert (words[0], "'y' is off" in (said := tiny.cli(*words)).stdout or said) == (
        "diagnose",
        True,
    )


def test_the_flag_for_a_short_mask_mends_it(tmp_path):
    text = DECODER.format(now="length", total="past_length + 1").replace("Mul(all, m)", "Neg(all)")
    path, sizes = tiny.save(tmp_path / "d.onnx", text, table=noise(9, 4)), "length=3,past_length=2"
    (warning,) = shapebench.inspect(path, dim=sizes).fixed.warnings
    (shape,) = shlex.split(warning.partition("--shape")[2])
    assert not shapebench.inspect(path, dim=sizes, shape=shape).fixed.warnings


def test_a_row_says_that_it_ran_on_a_lowered_graph(tmp_path):
    pytest.importorskip("openvino")
    text = "g (float[2, 8] x) => (float[2, 8] y) { y = com.microsoft.QuickGelu(x) }"
    rows = tiny.run(tabular.save(tmp_path / "m.onnx", text), "onnxruntime", "openvino").rows
    lowered = {row.backend: any("lowered" in remark for remark in row.remarks) for row in rows}
    assert lowered == {"onnxruntime": False, "openvino": True}


def test_a_model_with_no_standard_operator_goes_to_any_opset(tmp_path):
    text = """<ir_version: 9, opset_import: ["ai.onnx.ml" : 1]>
        g (float[2] x) => (float[2] y) { y = ai.onnx.ml.Binarizer(x) }"""
    onnx.save(onnx.parser.parse_model(text), path := tmp_path / "m.onnx")
    shapebench.fix(path, out := tmp_path / "out.onnx", opset=11)
    assert {each.domain: each.version for each in onnx.load(out).opset_import}[""] == 11
