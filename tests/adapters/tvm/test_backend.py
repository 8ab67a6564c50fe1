import dataclasses
import tarfile

import numpy as np
import pytest

import shapebench
import tiny
from shapebench.backend import Probe, Resources, Unsupported
from shapebench_tvm import Tvm, TvmOptions

LAYER = "h = MatMul(x, w)  r = Tanh(h)  s = Softmax(r)  y = Transpose(s)"
WEIGHTS = {"w": (67, 131)}
BRANCHES = """e = Exp(x)  y = If(flag) <
    then_branch = yes () => (float[n, 67] a) { p = MatMul(e, w)  a = Relu(p) },
    else_branch = no () => (float[n, 67] b) { q = MatMul(e, w)  b = Relu(q) }>"""


@pytest.mark.parametrize(("schedule", "said"), [("stock", "as it comes"), ("fused", "it fuses")])
def test_tvm_by_itself(build, schedule, said):
    built = build(LAYER, WEIGHTS, options={"schedule": schedule}, x=("n", 67)).agrees({"n": 7})
    assert (built.notes.facts["schedules"], built.backend.kernels_by) == (schedule, None)
    assert said in built.load().notes.remarks[0]


def test_only_our_kernels_need_the_pinned_version(monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", lambda _: "0.26.0")
    assert "0.26.0 is installed" in Tvm(TvmOptions()).probe().problem
    assert Tvm(TvmOptions("fused")).probe() == Probe("0.26.0")


def test_tuning_records_serve_a_later_build(tmp_path, monkeypatch):
    monkeypatch.setenv("SHAPEBENCH_CACHE", str(tmp_path / "cache"))
    text = "g (float[8, 16] a, float[8, 16] b) => (float[8, 16] y) {"
    text += "s = Add(a, b)  y = Relu(s) }"  # Which TVM fuses.
    model = tiny.save(tmp_path / "add.onnx", text)
    tuned = []
    for seconds in (0, 5, 0.001):
        (row,) = tiny.run(model, f"tvm:schedule=tuned,tune_time={seconds}").rows
        tuned.append((row.status, row.facts["tuned_kernels"], row.kernels_by))
    assert tuned == [("ok", "0 of 1", None), ("ok", "1 of 1", None), ("ok", "1 of 1", None)]


def test_people_read_whose_kernels_they_are_and_programs_see_no_change(tmp_path):
    flags = ["-b", "tvm", "--quick", "--no-original", "--no-dynamic", "--precision", "fp16,int8"]
    model, saved = tiny.save(tmp_path / "layer.onnx"), tmp_path / "out.json"
    ran = tiny.cli("run", model, "--dim", "seq=4", *flags, "--json", saved)
    said, row = " ".join(ran.stdout.split()), shapebench.Result.read(saved).rows[0]
    assert "tvm+shapebench static fp32" in said, ran.stdout + ran.stderr
    assert "are shapebench's: `shapebench build` writes them" in said
    assert "tvm+shapebench static fp16: It computes float16 in float32" in said
    assert (row.id.split("/")[1], row.backend, row.name) == ("tvm", "tvm", "tvm static")


def test_a_row_of_quantized_pairs_says_that_it_computes_in_floats(build):
    nodes = "q = QuantizeLinear(x, s)  d = DequantizeLinear(q, s)  y = MatMul(d, w)"
    (remark,) = build(nodes, {"s": 0.1, **WEIGHTS}, x=(2, 67)).notes.remarks
    assert "computes in float32" in remark


def test_stock_tvm_names_what_it_cannot_import(build):
    with pytest.raises(Unsupported, match="LpNormalization"):
        build("y = LpNormalization(x)", options={"schedule": "stock"}, x=(2, 3))


@pytest.mark.parametrize("change", Tvm(TvmOptions()).candidates(), ids=str)
def test_each_tuning_candidate_is_right(build, change):
    build("y = MatMul(x, w)", {"w": (131, 149)}, options=change, x=(29, 131)).agrees()


def test_a_profile_names_the_nodes_of_each_kernel(build):
    built = build(LAYER + " y2 = Hardmax(y)", WEIGHTS, x=(7, 67))
    kernels = built.backend.profile(built.folder, built.resources, built.feeds(), 3)
    assert [(k.op, k.nodes, k.layout) for k in kernels[:3]] == [
        ("matmul", ("matmul0", "tanh1"), False),
        ("softmax", ("softmax2",), False),
        ("copy", ("transpose3",), True),
    ]
    assert {(k.op, k.nodes) for k in kernels if k.op != "copy"} > {("Hardmax", ("hardmax4",))}
    assert all(kernel.ms > 0 for kernel in kernels)


def test_only_the_branch_that_is_taken_runs(build):
    built = build(BRANCHES, {"w": (67, 67)}, x=("n", 67), flag=np.array(False)).agrees({"n": 3})
    kernels = built.backend.profile(built.folder, built.resources, built.feeds(n=3), 1)
    assert [kernel.op for kernel in kernels] == ["map", "matmul"]


def test_builds_for_a_bundle_share_their_large_weights(build):
    bundled = Resources(bundled=True)
    builds = [
        build("y = MatMul(x, w)", {"w": (300, 384)}, resources=bundled, x=(n, 300))
        for n in (1, 8, 50)
    ]
    assert len({(each.agrees().folder / "weight0.bin").read_bytes() for each in builds}) == 1


def test_another_cpu_gets_its_own_objects(build):
    options = {"target": "aarch64-linux-gnu", "cpu": "cortex-a76"}
    built = build(LAYER, WEIGHTS, options=options, x=("n", 67))
    assert built.notes.facts["vector_lanes"] == "4"
    with tarfile.open(built.folder / "model.tar") as archive:
        headers = [archive.extractfile(member).read(20) for member in archive]
    aarch64 = 183
    assert headers and {(h[:4], h[18]) for h in headers} == {(b"\x7fELF", aarch64)}


def test_c_source_computes_the_same(build):
    import tvm
    import tvm_ffi
    from tvm.support import cc

    nodes = "h = Conv<pads=[1, 1]>(x, w)  r = Gelu(h)  s = Softmax(r)  y = Round(h)  y2 = Abs(s)"
    built = build(nodes, {"w": (5, 3, 3)}, options={"target": "c"}, x=(2, 3, "n"))
    with tarfile.open(built.folder / "model.tar") as archive:
        archive.extractall(built.folder, filter="data")
        sources = [str(built.folder / name) for name in archive.getnames()]
    assert all(source.endswith((".c", ".cc")) for source in sources)
    headers = [tvm.libinfo.find_include_path(), *tvm_ffi.libinfo.include_paths()]
    cc.create_shared(str(built.folder / "model.so"), sources, [f"-I{path}" for path in headers])
    dataclasses.replace(built, backend=Tvm(TvmOptions())).agrees({"n": 1}, {"n": 11})


@pytest.mark.parametrize(
    ("options", "message"),
    [({"target": "z80-none-elf"}, "no code generator for z80"), ({"cpu": "z80"}, "no CPU z80")],
)
def test_an_unknown_target_says_what_is_missing(build, options, message):
    with pytest.raises(Unsupported, match=message):
        build("y = Relu(x)", options=options, x=(3,))


@pytest.fixture
def row(tmp_path, monkeypatch):
    monkeypatch.setenv("SHAPEBENCH_CACHE", str(tmp_path / "cache"))

    def row(backend):
        result = shapebench.run(
            "sample:matmul", backend=backend, original=False, dynamic=False, quick=True
        )
        return result.rows[0]

    return row


def test_a_foreign_target_is_a_built_row(row):
    assert row("tvm:target=riscv64-linux-gnu").status == "built"


def test_a_missing_compiler_is_a_clear_row(row, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    for variable in ("CC", "CXX"):
        monkeypatch.delenv(variable, raising=False)
    found = row("tvm")
    assert found.status == "unavailable"
    assert "no C compiler" in str(found.problem)


def test_kernels_that_are_compiled_apart_link_into_one_library(build):
    widths = range(17, 33)  # More kinds of kernel than there are object files.
    nodes = " ".join(f"x{n + 1} = MatMul(x{n}, w{n})" for n in widths) + " y = Relu(x33)"
    built = build(nodes, {f"w{n}": (n, n + 1) for n in widths}, x17=(5, 17)).agrees()
    assert {path.name for path in built.folder.iterdir()} == {"model.so", "program.json"}
