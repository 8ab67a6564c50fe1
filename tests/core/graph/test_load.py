"""The lazy reader: it agrees with onnx's own, and explains what it cannot read."""

import contextlib
import io
import os
import pickle
import zipfile

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from onnx import numpy_helper

from graphs import fixed, noise, parse, saved
from shapebench.errors import Error
from shapebench.graph import wire
from shapebench.graph.load import load, outline
from shapebench.graph.save import save
from shapebench.limits import Limits
from stored_models import contents, damaged, scattered

LINEAR = "g (float[n, 64] x) => (float[n, 64] y) { y = MatMul(x, w) }"
SEEDS = st.integers(0, 2**32)


def linear(**options):
    return parse(LINEAR, w=noise(64, 64), **options)


def with_external_weights(folder, location="weights.bin"):
    folder.mkdir(exist_ok=True)
    onnx.save(linear(), folder / "model.onnx", save_as_external_data=True, location="weights.bin")
    model = onnx.load(folder / "model.onnx", load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def refusal(path, limits=None):
    with pytest.raises(Error) as caught:
        load(path, limits)
    assert len(str(caught.value).splitlines()) == 2, "a cause and a remedy"
    return str(caught.value)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("reader") / "model.onnx"


@settings(max_examples=40)
@given(SEEDS)
def test_every_tensor_reads_as_in_onnx_and_survives_saving(file, seed):
    file.write_bytes(scattered(seed))
    wanted = contents(onnx.load(file))
    assert contents(outline(file, file.name), file.parent) == wanted
    save(load(file), copy := file.with_name("copy.onnx"))
    assert contents(onnx.load(copy))[1] == wanted[1]


@settings(max_examples=120)
@given(SEEDS)
@example(514)  # A weight of no known type.
@example(547)  # A name that is not UTF-8.
def test_a_damaged_file_is_refused_or_read_as_onnx_reads_it(file, seed):
    file.write_bytes(damaged(seed))
    with contextlib.suppress(Error):
        load(file)
        assert contents(outline(file, file.name), file.parent) == contents(onnx.load(file))


def test_inline_weights_stay_on_disk(tmp_path):
    tensor = load(saved(linear(), tmp_path)).graph.initializers["w"].const_value
    assert isinstance(tensor, ir.ExternalTensor)
    np.testing.assert_array_equal(tensor.numpy(), noise(64, 64))


def test_a_thousand_weights_leave_no_files_open(tmp_path):
    weights = {f"w{n}": noise(wire.LARGE // 4 + 1, seed=n) for n in range(1100)}
    nodes = " ".join(f"n{name} = Neg({name})" for name in weights)
    text = f"g () => (float[] y) {{ {nodes} y = Sum({', '.join(f'n{n}' for n in weights)}) }}"
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, before[1]))
    try:
        assert not fixed(parse(text, **weights)).operators
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


def test_unnamed_sizes_become_blank_and_unknown_rank_is_no_scalar(tmp_path):
    text = 'g (float["?", -1, ?, 0, n] x, float[] any, float one) => (float[] y) { y = Neg(x) }'
    x, unranked, scalar = load(saved(parse(text), tmp_path)).graph.inputs
    assert [getattr(size, "value", size) for size in x.shape] == [None, None, None, 0, "n"]
    assert (unranked.shape, scalar.shape) == (None, ir.Shape([]))


def test_sparse_weights_are_read():
    model = parse("g (float[2, 2] x) => (float[2, 2] y) { y = Add(x, w) }")
    parts = numpy_helper.from_array(np.float32([7]), "w"), numpy_helper.from_array(np.int64([2]))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, [2, 2]))
    fixed(model).check()


def test_labels_in_another_encoding_are_mended(tmp_path):
    model = linear()
    model.graph.node[0].doc_string = model.producer_name = "caf#"
    (path := tmp_path / "m.onnx").write_bytes(
        model.SerializeToString().replace(b"caf#", b"caf\xe9")
    )
    save(load(path), tmp_path / "copy.onnx")
    assert onnx.load(tmp_path / "copy.onnx").producer_name == r"caf\xe9"


def torch_file():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
        (b"\n\n<!DOCTYPE html>\n<html></html>", "an HTML page"),
        (torch_file(), "PyTorch"),
        (pickle.dumps({"weight": 1}, 2), "PyTorch"),
        (b"\x1c\x00\x00\x00TFL3\x14\x00\x20\x00", "TFLite"),
        (b"Entry not found", "not an ONNX model"),
        (linear().SerializeToString()[:9000], "cut off"),
        (linear().SerializeToString()[:-6], "cut off"),
        (linear(opset=99).SerializeToString(), "opset 99"),
    ],
    ids=range(10),
)
def test_what_is_no_usable_model_is_named(tmp_path, data, message):
    (tmp_path / "model.onnx").write_bytes(data)
    assert message in refusal(tmp_path / "model.onnx")


def test_a_missing_file_and_a_folder(tmp_path):
    assert "no file" in refusal(tmp_path / "absent.onnx")
    assert "is a folder" in refusal(tmp_path)


def test_a_map_keeps_its_type_from_load_to_save(tmp_path):
    text = "g (float[n, 2] x) => (seq(map(int64, float)) y) { y = local.ZipMap(x) }"
    save(load(saved(parse(text), tmp_path)), tmp_path / "again.onnx")
    assert onnx.load(tmp_path / "again.onnx").graph.output == parse(text).graph.output


def test_weights_that_are_missing_or_cut_off(tmp_path):
    path = with_external_weights(tmp_path)
    os.truncate(tmp_path / "weights.bin", 100)
    assert "cut off" in refusal(path)
    (tmp_path / "weights.bin").unlink()
    assert "Put weights.bin beside" in refusal(path)


@pytest.mark.parametrize("location", ["../other.bin", "{folder}/other.bin", "link.bin"])
def test_weights_outside_the_folder_are_refused(tmp_path, location):
    path = with_external_weights(tmp_path / "model", location.format(folder=tmp_path))
    (tmp_path / "model/weights.bin").rename(tmp_path / "other.bin")
    (tmp_path / "model/link.bin").symlink_to(tmp_path / "other.bin")
    assert "outside its folder" in refusal(path)


def nested_ifs(depth):
    model = parse("g (float[2] x, bool flag) => (float[2] y0) { }")
    graph = model.graph
    for level in range(depth):
        node = graph.node.add(op_type="If", input=["flag"], output=[f"y{level}"])
        graph = node.attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
        graph.output.add(name=f"y{level + 1}")
    graph.node.add(op_type="Neg", input=["x"], output=[f"y{depth}"])
    return model


def test_limits_on_depth_and_nodes_name_the_flag_that_raises_them(tmp_path):
    path = saved(nested_ifs(25), tmp_path)
    assert "--limit depth=25" in refusal(path, Limits())
    assert "--limit nodes=26" in refusal(path, Limits(depth=25, nodes=25))
    assert len(list(load(path, Limits(depth=25, nodes=26)).graph.all_nodes())) == 26
    assert "deeper than protobuf" in refusal(saved(nested_ifs(40), tmp_path), Limits(depth=99))


def test_nodes_are_counted_as_they_will_be_once_functions_are_inlined(tmp_path):
    functions = [
        f"""<domain: "local", opset_import: ["" : 17, "local" : 1]>
        F{n} (a) => (c) {{ b = {call}(a)  c = {call}(b) }}"""
        for n, call in enumerate([*(f"local.F{n}" for n in range(1, 40)), "Neg"])
    ]
    model = parse("g (float x) => (float y) { y = local.F0(x) }" + "".join(functions))
    assert f"has {2**40} nodes" in refusal(saved(model, tmp_path), Limits())
