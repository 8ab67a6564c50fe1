import pytest

from shapebench.workers.client import Worker
from tiny import run


def test_the_probe_takes_the_first_build_and_is_gone_before_the_timing(
    layer, tmp_path, monkeypatch
):
    pytest.importorskip("tvm")
    monkeypatch.setenv("SHAPEBENCH_CACHE", str(tmp_path / "cache"))
    asked, send = {}, Worker.send

    def note(worker, request):
        name = type(request).__name__
        asked.setdefault(worker, []).append(name)
        if name == "WarmUp":
            assert all(each.ended for each, names in asked.items() if "Describe" in names)
        return send(worker, request)

    monkeypatch.setattr(Worker, "send", note)
    rows = [run(layer, "tvm", dim="seq=4").rows[0] for _ in range(2)]
    assert [(row.status, row.cached) for row in rows] == [("ok", False), ("ok", True)]
    assert [names[1:] for names in asked.values() if "Describe" in names] == [
        ["Describe", "ImportCompiler", "Build"],
        ["Describe", "ImportCompiler"],
    ]
