import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

import shapebench
from shapebench.artifacts.builder import cache_key
from shapebench.artifacts.cache import Cache
from shapebench.backend import BuildJob, Notes, Probe, Resources
from shapebench.backends.info import BackendInfo
from shapebench.backends.registry import BackendSpec
from shapebench.deploy.manifest import Manifest, checksums_of
from shapebench.hosts.local import LocalHost
from tiny import run


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SHAPEBENCH_CACHE", str(tmp_path / "cache"))


def build(out):
    (out / "files").mkdir(parents=True)
    (out / "files" / "weights").write_bytes(bytes(2**20))
    Manifest("b", {}, "", "", "", (), Resources(), (), (), Notes(), 0, checksums_of(out)).write(out)


def fetch(*keys):
    with Cache() as cache:
        return [cache.fetch(key, build)[1] for key in keys]


def kept():
    return {entry.folder.name for entry in Cache().entries()}


def test_a_build_is_reused_unless_it_is_damaged():
    assert fetch("a", "a") == [False, True]
    (Cache().entries()[0].folder / "files" / "weights").write_bytes(b"cut off")
    assert fetch("a", "a") == [False, True]


def test_a_failed_build_leaves_nothing():
    def fail(out):
        build(out)
        raise RuntimeError

    with Cache() as cache, pytest.raises(RuntimeError):
        cache.fetch("a", fail)
    assert kept() == set()


def test_the_cap_evicts_the_least_recently_used_but_never_what_is_in_use(monkeypatch):
    monkeypatch.setenv("SHAPEBENCH_CACHE_MB", "2.5")
    with Cache() as other_run:
        other_run.fetch("held", build)
        for key in "abc":
            fetch(key)
        assert kept() == {"held", "c"}
        Cache().clear()
        assert kept() == {"held"}


def test_runs_that_build_the_same_at_once_share_one_sound_folder():
    together = threading.Barrier(3)

    def race(_):
        with Cache() as cache:
            folder, _ = cache.fetch("a", lambda out: (build(out), together.wait(30)))
            Manifest.read(folder).check_files(folder)

    list(ThreadPoolExecutor(3).map(race, range(3)))
    assert kept() == {"a"}


def test_a_cache_that_cannot_be_written_stops_nothing(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SHAPEBENCH_CACHE", str(tmp_path / "file" / "cache"))
    assert fetch("unwritable") == [False]


def test_the_key_has_all_that_can_change_a_build():
    runtime, job = BackendInfo(BackendSpec("b", "m:B"), Probe("1")), BuildJob(Path("here"), (), ())
    host = LocalHost().describe()

    def key(runtime=runtime, job=job, graph="g", host=host):
        return cache_key(runtime, job, graph, host)

    changes = [{"probe": Probe("2")}, {"source": "edited"}, {"options": {"x": {"value": "1"}}}]
    keys = [key(), key(graph="h"), key(job=replace(job, resources=Resources(2)))]
    keys += [key(runtime=replace(runtime, **change)) for change in changes]
    keys += [key(host=replace(host, instruction_sets=("other",)))]
    assert len(set(keys)) == len(keys)
    assert key(job=replace(job, model=Path("there"))) == key()


def test_an_edit_to_the_code_that_generates_artifacts_outdates_them(layer, tmp_path, monkeypatch):
    core = shutil.copytree(Path(shapebench.__file__).parent, tmp_path / "copy" / "shapebench")
    monkeypatch.setenv("PYTHONPATH", str(core.parent), prepend=os.pathsep)
    cached = [run(layer, dim="seq=4").rows[0].cached for _ in range(2)]
    with (core / "lowering.py").open("a") as file:
        file.write("MENDED = True\n")
    assert [*cached, run(layer, dim="seq=4").rows[0].cached] == [False, True, False]


def test_a_build_holds_one_open_file():
    with Cache() as cache:
        before = psutil.Process().num_fds()
        for number in range(10):
            cache.fetch(str(number), Path.mkdir)
        assert psutil.Process().num_fds() == before + 10
