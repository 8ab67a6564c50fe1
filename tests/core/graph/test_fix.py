"""`shapebench.fix` and its command, with the real run."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

import shapebench
import tiny
from graphs import declared, noise, parse, run, saved
from shapebench.check.verify import NotEquivalent
from shapebench.graph import save
from shapebench.graph.passes import drop_no_ops
from shapebench.graph.shapes import rules

LINEAR = "g (float[n, 64] x) => (float[n, 64] y) { y = MatMul(x, w) }"
HITS = "g (float[n] x) => (int64[1, ?] y) { [hits] y = NonZero(x) }"
DECODER = """g (int64[batch, seq] input_ids, int64[batch, "past + 1"] attention_mask,
    float[batch, 2, past, 4] "past.0.key", float[batch, 2, past, 4] "past.0.value")
    => (float[batch, 2, past, 4] y) { y = Add("past.0.key", "past.0.value") }"""


@pytest.fixture
def fix(tmp_path):
    def fix(model, **keywords):
        model = parse(model, w=noise(64, 64)) if isinstance(model, str) else model
        return shapebench.fix(saved(model, tmp_path), tmp_path / "out.onnx", **keywords)

    return fix


def shapes(result):
    return [spec.shape for spec in result.inputs]


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_shape_beats_a_symbol_and_unnamed_sizes_are_not_tied(fix):
    text = """g (float[n] a, float[n] b, float["?", -1] "c:0", float[] d) => (float[?] y) {
        y = Concat<axis = 0>(a, b) }"""
    result = fix(text, dim={"n": 3}, shape=["b:7", "c:0:2x5", "d:1x0x2"], verify=False)
    assert shapes(result) == [(3,), (7,), (2, 5), (1, 0, 2)]
    assert result.outputs[0].shape == (10,)


def test_a_dim_reaches_into_expressions_and_a_short_mask_is_warned_of(fix):
    result = fix(DECODER, dim="batch=1,seq=3,past=16", verify=False)
    assert shapes(result)[1] == (1, 17)
    assert "--shape attention_mask:1x19" in result.warnings[0]


def test_wildcards_expressions_and_an_empty_cache(fix):
    shape = ["past.*:1x2x0x4", "attention_mask:1x(past+seq)"]
    result = fix(DECODER, dim="batch=1,seq=5,past=0", shape=shape)
    assert shapes(result) == [(1, 5), (1, 5), (1, 2, 0, 4), (1, 2, 0, 4)]
    assert not result.warnings


def test_a_fixed_size_can_be_changed_with_a_notice(fix):
    result = fix(LINEAR.replace("n,", "1,"), shape="x:4x64")
    assert (result.outputs[0].shape, result.verification.error) == ((4, 64), 0)
    assert "from 1 to 4" in result.notices[0]


def test_kept_dimensions_are_verified_at_other_sizes_too(fix):
    result = fix(LINEAR, keep="n")
    assert (result.status, result.outputs[0].shape) == ("symbolic", ("n", 64))
    assert result.verification.input_sets > 3


def test_a_frozen_input_leaves_the_interface(fix):
    text = "g (float[n] x, float[2] gain) => (float[n] y) { y = Mul(x, gain) }"
    result = fix(text, dim="n=2", freeze="gain=3")
    assert run(onnx.load(result.path), {"x": np.float32([1, 2])})["y"].tolist() == [3, 6]


def test_random_outputs_get_their_shapes_checked_and_the_report_says_so(fix):
    text = """g (float[n] x) => (float[n] noisy, float[n] plain) {
        draw = RandomNormalLike(x)  noisy = Add(x, draw)  plain = Abs(x) }"""
    result = fix(text, dim="n=5")
    assert result.verification.random_outputs == ("noisy",)
    assert result.notices == ("Only shapes were checked of what is random: noisy.",)


@pytest.mark.parametrize(
    ("given", "node"), [("int64[2] k", "Reshape(x, k)"), ("float[2] k", "Resize(x, , k)")]
)
def test_an_input_that_holds_sizes_or_scales_needs_no_value_from_the_user(fix, given, node):
    result = fix(f"g (float[n, 6] x, {given}) => (float[?, ?] y) {{ y = {node} }}", dim="n=5")
    assert (result.status, result.verification.error) == ("partial", 0)


def normalized(mean):
    """The Conv's bias and the mean cancel. When they are large, the order of rounding shows."""
    text = """g (float[n, 2, 4, 4] x) => (float[n, 2, 4, 4] y) {
        c = Conv(x, w, mean)  y = BatchNormalization(c, ones, ones, mean, ones) }"""
    return parse(text, w=noise(2, 2, 1, 1), ones=np.float32([1, 1]), mean=np.float32([mean] * 2))


@pytest.mark.parametrize(
    ("mean", "verify", "nodes", "notice"),
    [(1, True, 1, ""), (1e5, True, 2, "Dropped the rewrites"), (1e5, False, 1, "without a check")],
)
def test_rewrites_that_change_rounding_stay_only_if_harmless(fix, mean, verify, nodes, notice):
    result = fix(normalized(mean), dim="n=1", verify=verify)
    assert len(onnx.load(result.path).graph.node) == result.nodes_after == nodes
    assert len(result.notices) == bool(notice)
    assert notice in "".join(result.notices)


def test_a_wrong_rewrite_is_caught_and_an_earlier_file_survives(fix, tmp_path, monkeypatch):
    monkeypatch.setitem(drop_no_ops._IDLE, "Transpose", lambda node, facts: True)
    (tmp_path / "out.onnx").write_text("earlier")
    with pytest.raises(NotEquivalent, match="output"):
        fix("g (float[n, n] x) => (float[n, n] y) { y = Transpose(x) }", dim="n=3")
    assert (tmp_path / "out.onnx").read_text() == "earlier"
    assert names_in(tmp_path) == ["model.onnx", "out.onnx"]


@pytest.mark.parametrize(
    "nodes",
    [
        "t = NonZero(x)  y = ReduceMax(t)",
        """y = If(flag) <
            then_branch = a () => (int64[] p) { t = NonZero(x)  p = ReduceMax(t) },
            else_branch = b () => (int64[] q) { t = NonZero(x)  q = ReduceMin(t) }>""",
    ],
)
def test_a_wrong_shape_is_caught_though_the_outputs_are_right(fix, monkeypatch, nodes):
    monkeypatch.setitem(rules.RULES, "NonZero", lambda node, dims, facts: (1, 99))
    with pytest.raises(NotEquivalent, match="declared"):
        fix(f"g (float[n] x, bool flag) => (int64[1, 1] y) {{ {nodes} }}", dim="n=3")


def test_a_failure_that_only_a_run_shows_is_refused_and_leaves_no_file(fix, tmp_path):
    text = """g (float[n] x) => (float[] y) <int64[1] far = {8}> {
        [lookup] y = GatherElements(x, far) }"""
    with pytest.raises(shapebench.Error, match=r"cannot run at x=5\n.*lookup"):
        fix(text, dim="n=5")
    assert names_in(tmp_path) == ["model.onnx"]


def test_the_original_is_never_overwritten(tmp_path):
    path = saved(parse(HITS), tmp_path)
    with pytest.raises(shapebench.Error, match="would replace the original"):
        shapebench.fix(path, path, dim="n=2", verify=False)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (parse("g (float[2] x) => (float[2] y) { y = local.Mystery(x) }"), "Mystery"),
        (parse("g (float[2] x) => (float[2] y) { y = Neg(x) }", ir=99), "IR version"),
        (parse("g (seq(seq(float)) x) => (int64 y) { y = SequenceLength(x) }"), "cannot be fed"),
    ],
    ids=["custom operator", "too new", "nested sequences"],
)
def test_what_cannot_be_verified_gets_a_cause_and_a_remedy(fix, model, message):
    with pytest.raises(shapebench.Error, match=message) as caught:
        fix(model)
    assert len(str(caught.value).splitlines()) == 2


def test_a_custom_operator_can_be_fixed_around_unverified(fix):
    text = "g (float[n] x) => (float[?] y) { same = Identity(x)  y = local.Mystery(same) }"
    result = fix(text, dim="n=2", verify=False)
    assert (result.status, result.nodes_after) == ("partial", 1)
    assert "local.Mystery" in result.warnings[0]


def test_string_inputs_work(fix):
    result = fix("g (string[n] x) => (string[?] y) { y = Concat<axis = 0>(x, x) }", dim="n=2")
    assert (result.outputs[0].shape, result.verification.error) == ((4,), 0)


def test_the_hub_caches_links_and_a_path_with_spaces_and_accents(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "modèles à moi"
    blobs.mkdir(), snapshot.mkdir()
    model = parse(LINEAR, w=noise(64, 64))
    onnx.save(model, blobs / "m.onnx", save_as_external_data=True, location="m.onnx_data")
    for name, digest in (("m.onnx", "0a"), ("m.onnx_data", "1b")):
        (blobs / name).rename(blobs / digest)
        (snapshot / name).symlink_to(f"../blobs/{digest}")
    result = shapebench.fix(snapshot / "m.onnx", tmp_path / "fixé là.onnx", dim="n=2")
    assert result.verification.error == 0
    assert declared(onnx.load(result.path).graph)["y"] == [2, 64]


def test_a_model_beyond_one_files_limit_is_fixed_and_run(fix, tmp_path, monkeypatch):
    monkeypatch.setattr(save, "ONE_FILE_LIMIT", 10_000)
    result = fix(LINEAR, dim="n=2")
    assert names_in(tmp_path) == ["model.onnx", "out.onnx", "out.onnx.data"]
    assert result.verification.error == 0
    assert set(tiny.statuses(tiny.run(result.path)).values()) == {"ok"}


def test_weights_beyond_2_gb_are_never_read(tmp_path):
    """The file is sparse, and the model needs only its table's shape, and what lies behind that."""
    text = """g (float[n, 1024] x) => (float[n, 1024] y, int64[2] dims) {
        dims = Shape(table)  y = Add(x, last) }"""
    model, rows = parse(text), 600_000
    for name, dims, offset in (("table", [rows, 1024], 0), ("last", [1024], rows * 4096)):
        tensor = model.graph.initializer.add(name=name, dims=dims, data_type=1, data_location=1)
        for key, value in {"location": "weights", "offset": offset}.items():
            tensor.external_data.add(key=key, value=str(value))
    with (tmp_path / "weights").open("wb") as file:
        file.seek(rows * 4096)
        file.write(noise(1024).tobytes())
    (path := tmp_path / "large.onnx").write_bytes(model.SerializeToString())
    result = shapebench.fix(path, tmp_path / "out.onnx", dim="n=1", verify=False)
    feeds = {"x": np.zeros((1, 1024), np.float32)}
    y, dims = onnxruntime.InferenceSession(result.path).run(None, feeds)
    assert (y[0].tolist(), dims.tolist()) == (noise(1024).tolist(), [rows, 1024])


def test_the_command_reports_a_partial_result_within_80_columns(tmp_path):
    path, out = saved(parse(HITS), tmp_path), tmp_path / "o.onnx"
    done = tiny.cli("fix", path, "-o", out, "--dim", "n=3", "--json", tmp_path / "r.json")
    assert done.returncode == 0
    assert "Partial: sizes depend on values at\n  NonZero 'hits'" in done.stdout
    assert max(len(line) for line in done.stdout.splitlines() if str(out) not in line) <= 80
    document = json.loads((tmp_path / "r.json").read_text())
    assert (document["schema_version"], document["status"]) == (1, "partial")


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [(["--strict"], 1, "NonZero 'hits'"), (["--limit", "nodes=0"], 2, "--limit nodes=1")],
)
def test_the_command_fails_without_a_traceback_or_a_file(tmp_path, flags, code, message):
    path = saved(parse(HITS), tmp_path)
    done = tiny.cli("fix", path, "-o", tmp_path / "o.onnx", "--dim", "n=3", "--no-verify", *flags)
    assert (done.returncode, names_in(tmp_path)) == (code, ["model.onnx"])
    assert message in done.stderr
    assert "Traceback" not in done.stderr
