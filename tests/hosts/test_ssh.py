"""Commands on a far side that has only NumPy and ONNX Runtime."""

import numpy as np
import onnx
import pytest

import decoders
import shapebench
import tiny
from shapebench.hosts.remote.link import Link
from shapebench.results.formats.html.page import html
from shapebench.results.formats.markdown import markdown


def test_a_run_and_the_command_that_keeps_its_winner(server, ort, layer, tmp_path):
    keywords = {"dim": "seq=8", "on": server.address}
    result = tiny.run(layer, ort, original=True, quick=False, precision="int8", **keywords)
    assert [row.status for row in result.rows] == ["ok"] * 4
    assert all(row.latency_ms and row.memory_mb.peak > 1 for row in result.rows)
    (host,) = result.hosts
    assert (host.id, host.remote, host.emulated) == ("127.0.0.1", True, False)
    assert {row.model for row in result.rows} == {"layer", "layer+int8"}
    assert result.rows[2].quality.cosine > 0.9

    (advice,) = tiny.run(layer, ort, **keywords).recommendations
    assert f" --on {server.address} " in advice.command
    assert shapebench.build(layer, backend=ort, out=tmp_path / "out", **keywords).status == "ok"
    feeds = {"x": np.ones((1, 8, 8), np.float32), "mask": np.zeros((1, 8), np.int64)}
    assert not shapebench.load(tmp_path / "out").run(feeds)["y"].any()


def test_weights_cross_once_and_nothing_that_lies_beside_them(server, ort, tmp_path, monkeypatch):
    def counted(link, name, data=b"", **fields):
        sent.extend([data] * (name == "append"))
        tell(link, name, data, **fields)

    weights = np.random.default_rng(0).normal(size=(1200, 1200)).astype(np.float32)
    text = "g (float[1, 1200] x) => (float[1, 1200] y) { y = MatMul(x, w) }"
    model = tiny.save(tmp_path / "m.onnx", text, w=weights)
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="w.bin")
    (tmp_path / "private.txt").write_text("a secret")
    tell, sent, steps = Link.tell, [], []
    monkeypatch.setattr(Link, "tell", counted)
    for copies in (1, 0):
        sent.clear()
        keywords = {"on": server.address, "launches": 2, "progress": steps.append}
        result = tiny.run(model, f"{ort},aot=false", **keywords)
        assert [row.status for row in result.rows] == ["ok"]
        assert sum(map(len, sent)) / weights.nbytes == pytest.approx(copies, abs=0.05)
        assert b"a secret" not in sent
    assert max(step.done for step in steps if step.startswith("Sending 5 MB to")) == 1


def test_the_far_cache_is_bounded(server, ort, layer, monkeypatch):
    monkeypatch.setenv("SHAPEBENCH_CACHE_MB", "0.001")
    assert tiny.run(layer, ort, dim="seq=3", on=server.address).rows[0].status == "ok"
    (kept,) = (server.cache / "received").iterdir()
    assert 0 < sum(path.stat().st_size for path in kept.iterdir()) <= 1049


def test_several_hosts_share_a_table_and_one_that_fails_costs_only_its_rows(
    server, ort, layer, tmp_path
):
    hosts = ["--on", "exec:false", "--on", server.address, "--on", "local"]
    flags = ["-b", ort, "--dim", "seq=8", "--launches", 2, "--json", tmp_path / "out.json"]
    ran = tiny.cli("run", layer, *hosts, *flags)
    assert ran.returncode == 1, ran.stderr
    lines = [line.split()[:1] for line in ran.stdout.splitlines() if " ok " in line]
    assert lines == [["127.0.0.1"]] * 3 + [["local"]] * 3
    assert ran.stdout.count("outputs") == 1
    assert "failed: layer@false: cannot start" in ran.stdout

    result = shapebench.Result.read(tmp_path / "out.json")
    hosts = {row.id: row.host for row in result.rows}
    assert {key.partition("/")[0] for key in hosts} == {f"layer@{each}" for each in hosts.values()}
    assert result.comparisons
    assert all(hosts[each.row] == hosts[each.baseline] for each in result.comparisons)
    assert "| host |" in markdown([result])
    assert "<button>host</button>" in html([result])


def test_a_decoder_and_its_kept_generator(server, ort, tmp_path):
    model, out = decoders.decoder(tmp_path / "model.onnx"), tmp_path / "out"
    result = decoders.generate(
        model, ort, on=server.address, cache_size=32, prompt_tokens=4, out=out
    )
    assert [(row.status, row.generation.agreement) for row in result.rows] == [("ok", 1)] * 3
    with shapebench.load(out) as kept:
        assert list(kept.generate([1, 2], 5)) == decoders.plain_greedy(model, [1, 2], 5)


def test_a_bundle_a_profile_a_diagnosis_and_a_suite(server, ort, python, layer, tmp_path):
    there = {"on": server.address, "threads": 1}
    result = shapebench.specialize(
        layer, out=tmp_path / "out", backend=ort, dim="seq=4..5", requests=20, launches=2, **there
    )
    assert not result.failures
    assert shapebench.load(tmp_path / "out").inputs
    assert tiny.run(layer, ort, dim="seq=4", profile=True, **there).rows[0].profile.kernels
    assert shapebench.diagnose(layer, backend=ort, dim="seq=4", **there).kind is None

    server.login.write_text(f"PATH=$(cat {tmp_path}/path):$PATH")
    (tmp_path / "path").write_text(str(python.parent))
    (suite := tmp_path / "suite.toml").write_text(
        '[[models]]\nmodel = "layer.onnx"\ndim = "seq=4"\nbackend = "onnxruntime"\n'
        "quick = true\nlaunches = 1\noriginal = false"
    )
    rows = shapebench.suite(suite, on=[server.address, "local"]).rows
    assert [(row.model, row.status) for row in rows] == [
        ("layer@127.0.0.1", "ok"),
        ("layer@local", "ok"),
    ]


@pytest.mark.usefixtures("plugins")
def test_a_plugin_that_crashes_there_costs_only_its_row(server, ort, python, layer):
    crashing = f"faulty:fault=segfault,stage=load,python={python}"
    good, bad = tiny.run(layer, ort, crashing, dim="seq=4", on=server.address).rows
    assert (good.status, bad.status, bad.problem) == (
        "ok",
        "failed",
        "its process crashed (SIGSEGV)",
    )
    assert "Fatal Python error" in bad.log
