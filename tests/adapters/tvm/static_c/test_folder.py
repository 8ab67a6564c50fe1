"""What `build -b c` writes, used as a firmware's author would."""

import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import cortex_m
import shapebench
import tiny
from shapebench.config.config import parse_backends
from shapebench_tvm.static_c.interface import Interface

STRICT = ["cc", "-std=c11", "-pedantic-errors", "-Wall", "-Wextra", "-Werror"]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SHAPEBENCH_CACHE", str(tmp_path / "cache"))


def example_passes(files):
    subprocess.run([*STRICT, *files.glob("*.c"), "-lm", "-o", files.parent / "a.out"], check=True)
    return subprocess.run([files.parent / "a.out"]).returncode == 0


def spoil_a_weight(files):
    weights = files / "model_weights.c"
    weights.write_text(
        re.sub(r"\[\d{2,}\] = \{\n  (?=-?\d)", r"\g<0>99.0f + ", weights.read_text())
    )


def test_it_runs_only_when_it_is_named():
    assert "c" not in [spec.name for spec in parse_backends(None)]
    assert "c: ready" in tiny.cli("backends").stdout


def test_the_example_checks_itself_and_nothing_but_libm_is_needed(tmp_path):
    model, out = tiny.save(tmp_path / "layer.onnx"), tmp_path / "out"
    shapebench.build(model, backend="c", out=out, dim="seq=4", keep="seq", range="seq=1..6")
    feeds = {"x": np.ones((1, 6, 8), np.float32), "mask": np.ones((1, 6), np.int64)}
    assert shapebench.load(out).run(feeds)["y"].shape == (1, 6, 8)
    files = out / "files"
    assert "#define MODEL_SIZE_SEQ_MAX 6" in (files / "model.h").read_text()
    bare = ["-shared", "-fPIC", "-nostdlib", "-Wl,--no-undefined", "-fno-stack-protector"]
    subprocess.run([*STRICT, *bare, *files.glob("model*.c"), "-lm", "-o", out / "so"], check=True)
    assert example_passes(files)
    spoil_a_weight(files)
    assert not example_passes(files)


def test_names_stay_text(tmp_path):
    model = onnx.load(
        tiny.save(
            tmp_path / "m.onnx",
            """g (int64[2] i, float[3] int)
        => (float[2] y, float[2] Y) { y = Gather(int, i)  Y = Neg(y) }""",
        )
    )
    model.graph.node[0].name = model.graph.input[0].name = '*/ "\\ ??/ é\n#error'
    model.graph.node[0].input[1] = model.graph.input[0].name
    onnx.save(model, tmp_path / "m.onnx")
    built = shapebench.build(tmp_path / "m.onnx", backend="c:name=door", out=tmp_path / "out")
    assert (built.path / "files" / "door.h").exists()
    assert example_passes(built.path / "files")


def test_the_limit_on_memory_is_on_flash_and_ram(tmp_path):
    model = tiny.save(tmp_path / "layer.onnx")
    (row,) = (result := tiny.run(model, "c", dim="seq=4", dynamic=False, max_memory="64KB")).rows
    total = row.footprint.flash_bytes + row.footprint.ram_bytes
    assert (row.status, result.outcome) == ("ok", "passed")
    flags = ["-b", "c", "--dim", "seq=4", "--quick", "--no-original", "--no-dynamic"]
    ran = tiny.cli("run", model, *flags, "--max-memory", f"{total - 1}B")
    assert ran.returncode == 1
    assert re.search(r"c static: \d+ KB of flash and \d+ KB of RAM", ran.stdout)


def test_a_saved_interface_opens():
    interface = Interface.read(Path(__file__).with_name("version_1"))
    assert (interface.sizes[0].most, interface.outputs[0].shape) == (6, [1, None, 8])


def test_it_passes_its_own_check_on_a_cortex_m(tmp_path):
    sizes = "batch=1,height=16,width=16"
    built = shapebench.build("sample:convnet", backend="c:lanes=1", out=tmp_path / "out", dim=sizes)
    ran = cortex_m.run(built.path / "files", tmp_path)
    assert (ran.returncode, ran.stdout.count(": ok")) == (0, 2), ran.stdout
    spoil_a_weight(built.path / "files")
    assert "WRONG" in cortex_m.run(built.path / "files", tmp_path).stdout


@pytest.mark.parametrize(
    ("kind", "nodes", "fault"),
    [
        ("int8", "zero = Sub(x, x)  b = Greater(x, zero)  y = Cast<to=3>(b)", "out_y[i] = 0"),
        (
            "int8",
            "s = Constant<value=float {0.1}>()  z = Constant<value=uint8 {128}>()"
            " q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  t = Tanh(d)"
            " b = Greater(t, s)  y = Cast<to=3>(b)",
            "out_y[i] = 0",
        ),
        ("float", "y = Sqrt(x)", "if (isnan(out_y[i])) out_y[i] = 0"),
        (
            "uint8",
            "s = Constant<value=float {0.1}>()  z = Constant<value=uint8 {128}>()"
            " q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  t = Tanh(d)"
            " y = QuantizeLinear(t, s, z)",
            "out_y[i] = 128",
        ),
    ],
    ids=["a mask", "a quantized mask", "NaN", "a zero point"],
)
def test_the_example_sees_a_small_output_go_wrong(tmp_path, kind, nodes, fault):
    model = tiny.save(tmp_path / "m.onnx", f"g (float[32] x) => ({kind}[32] y) {{ {nodes} }}")
    np.savez(tmp_path / "x.npz", x=np.linspace(-2, 2, 32, dtype=np.float32))
    built = shapebench.build(model, backend="c", out=tmp_path / "out", inputs=tmp_path / "x.npz")
    files = built.path / "files"
    assert example_passes(files)
    source, mark = (files / "example.c").read_text(), "bool is_right = true;"
    (files / "example.c").write_text(
        source.replace(mark, f"{mark} for (int i = 0; i < 32; ++i) {fault};")
    )
    assert not example_passes(files)
