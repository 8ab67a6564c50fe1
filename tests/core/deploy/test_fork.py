"""A forked child gets right answers or the remedy, and never hangs, not even as it exits."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import shapebench
import tiny
from shapebench.deploy.self_check import write_expected

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")

TEXT = "g (float[128, 256] x) => (float[128, 256] y) { y = MatMul(x, w) }"
W = np.random.default_rng(0).standard_normal((256, 256), np.float32)
BACKENDS = ["onnxruntime", "openvino", "tvm"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    @functools.cache
    def built(backend, threads):
        if backend in BACKENDS:
            pytest.importorskip({"tvm": "tvm_ffi"}.get(backend, backend))
        folder = tmp_path_factory.mktemp("built")
        model = tiny.save(folder / "model.onnx", TEXT, w=W)
        out = shapebench.build(model, backend=backend, out=folder / "out", threads=threads).path
        feeds = dict(np.load(out / "inputs.npz"))
        np.save(folder / "y.npy", y := feeds["x"] @ W)
        write_expected(out, [feeds], [{"y": y}], limit=3e-3, lossy=False)
        return folder

    return built


@pytest.fixture
def forked(built, tmp_path):
    def forked(backend, threads, before, in_child):
        """What the child printed: nothing, or the error that it caught."""
        folder = shutil.copytree(built(backend, threads), tmp_path / "copy")
        program = [sys.executable, Path(__file__).with_name("forking.py")]
        environment = os.environ | {"SHAPEBENCH_CACHE": str(tmp_path / "cache")}
        command = [*program, folder / "out", before, in_child]
        return subprocess.check_output(command, text=True, timeout=120, env=environment)

    return forked


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("threads", "before", "in_child"),
    [
        (2, "load sleep", "run sleep fork"),
        (2, "move load sleep", "run close"),
        (2, "load run sleep", "close"),
        (2, "load run sleep", ""),
        (2, "load serve", "run"),
        (1, "load serve", "run"),
        (1, "load run sleep", "run load run close"),
        (1, "load delete", "run fork run close"),
    ],
)
def test_it_works_in_the_child(forked, backend, threads, before, in_child):
    assert forked(backend, threads, before, in_child) == ""


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("before", "in_child"),
    [
        ("load run sleep", "run"),
        ("load run sleep", "load run close"),
        ("load run close sleep", "load run"),
        ("load close_another run sleep", "load run load run"),
    ],
)
def test_after_the_parent_has_run_on_two_threads(forked, backend, before, in_child):
    printed = forked(backend, 2, before, in_child)
    assert "Let the parent only load it" in printed if backend == "tvm" else printed == ""


@pytest.mark.parametrize(("before", "warned"), [("load", True), ("", False)])
def test_openvino_says_that_it_has_lost_its_threads(forked, capfd, before, warned):
    assert forked("openvino", 2, before, "load run") == ""
    assert ("OpenVINO runs on one thread, not 2" in capfd.readouterr().err) == warned


def test_openvino_leaves_no_lock_held_in_a_child(forked):
    assert forked("openvino", 1, "load fork_after_each_load", "run") == ""


def test_a_closed_model_stays_closed(forked):
    assert "has been closed" in forked("onnxruntime", 2, "load", "close run")


def test_an_artifact_that_is_gone_cannot_be_opened_again(forked):
    assert "has changed or is gone" in forked("onnxruntime", 2, "load delete", "run")


@pytest.mark.usefixtures("plugins")
@pytest.mark.parametrize(
    ("before", "in_child", "refused"),
    [("load", "run", True), ("load close", "load", True), ("", "load run", False)],
)
def test_a_runtime_that_is_not_fork_safe_is_refused(forked, before, in_child, refused):
    printed = forked("faulty:fork_safe=false", 1, before, in_child)
    assert "Load it only after the fork" in printed if refused else printed == ""
