"""An ARM CPU under qemu-user."""

import os
import platform

import pytest

import far
import shapebench
import tiny
from shapebench.results.formats.html.page import html

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it emulates on x86")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return far.arm(tmp_path_factory.mktemp("arm"))


@pytest.fixture
def arm(made, monkeypatch):
    monkeypatch.setenv("PATH", str(made.programs), prepend=os.pathsep)
    return made


@pytest.mark.parametrize(
    ("model", "sizes"), [("sample:convnet", "height=32,width=32"), ("sample:encoder", "seq=8")]
)
def test_outputs_are_right_and_nothing_is_timed(arm, model, sizes, tmp_path):
    backends = [word for n in ("onnxruntime", "tvm") for word in ("-b", f"{n}:python={arm.python}")]
    flags = ["--dim", sizes, "--quick", "--no-original", "--json", tmp_path / "out.json"]
    ran = tiny.cli("run", model, "--on", arm.address, *backends, *flags)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert "nothing was timed" in ran.stdout

    result = shapebench.Result.read(tmp_path / "out.json")
    assert (result.hosts[0].system, result.hosts[0].emulated) == ("Linux aarch64", True)
    assert [(r.status, r.latency_ms, r.memory_mb) for r in result.rows] == [("ok", None, None)] * 2
    assert result.rows[1].facts["cpu"] == "cortex-a76"
    assert result.outcome == "passed"
    assert "<svg" not in html([result])


def test_an_emulated_interpreter_is_not_timed_beside_a_real_one(arm, layer, tmp_path):
    wrapper = far.script(tmp_path / "python", f'exec qemu-aarch64 {arm.python} "$@"')
    with pytest.raises(shapebench.Error, match="runs on another CPU"):
        tiny.run(layer, "onnxruntime", f"onnxruntime:python={wrapper}", on="exec:env")


@pytest.mark.usefixtures("plugins")
def test_a_wrong_row_fails_and_no_limit_passes(arm, layer):
    backends = [f"onnxruntime:python={arm.python}", f"faulty:fault=scale,python={arm.python}"]
    result = tiny.run(layer, *backends, dim="seq=4", on=arm.address, max_latency="1s")
    assert [row.status for row in result.rows] == ["ok", "mismatch"]
    assert len(result.failures) == 2
