"""On a real scheduler and real workers, all on 127.0.0.1."""

import os
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import distributed
import numpy as np
import onnx
import pytest

import shapebench
import tiny
from shapebench.suites.cluster import _measure

DEFAULTS = "[defaults]\nquick = true\nlaunches = 1\nthreads = 1\noriginal = false\n"


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """Starts workers, each on a host of that name, and with or without the test backends."""
    monkeypatch.setattr("shapebench.suites.cluster.PATIENCE_S", 150)
    settings = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    scheduler = distributed.LocalCluster(n_workers=0, processes=True, **settings)
    workers = []

    def start(host, plugins=True):
        words = [scheduler.scheduler_address, "--host", "127.0.0.1", "--no-dashboard", "--no-nanny"]
        environment = {"SHAPEBENCH_HOST": host, "PYTHONPATH": str(tiny.PLUGINS) * plugins}
        process = subprocess.Popen(
            [sys.executable, "-m", "distributed.cli.dask_worker", *words, "--nthreads", "2"],
            env=os.environ | environment | {"TMPDIR": str(tmp_path)},
            cwd="/",
            stderr=subprocess.DEVNULL,
        )
        workers.append(process)
        scheduler.wait_for_workers(sum(each.poll() is None for each in workers), timeout=120)
        return process

    start.address = scheduler.scheduler_address
    yield start
    for process in workers:
        process.kill()
        process.wait()
    scheduler.close()


def suite(layer, *entries):
    tables = [f'[[models]]\nmodel = "{layer.name}"\n{entry}\n' for entry in entries]
    (path := layer.with_name("bench.toml")).write_text(DEFAULTS + "".join(tables))
    return path


def test_groups_go_whole_to_hosts_that_have_their_backends(cluster, layer):
    cluster("plain", plugins=False)
    cluster("rich")
    onnx.save(onnx.load(layer), layer, save_as_external_data=True, size_threshold=0, location="w")
    np.savez(layer.with_name("in.npz"), x=np.ones((1, 3, 8)))
    both = 'inputs = "in.npz"\nbackend = ["onnxruntime", "faulty"]'
    file = suite(layer, both, 'label = "lost"\nbackend = "nowhere"')
    result = shapebench.suite(file, scheduler=cluster.address)
    assert [(row.host, row.status) for row in result.rows[:2]] == [("rich", "ok")] * 2
    assert (result.models[0].source, "no host has nowhere" in result.failures[0]) == (
        str(layer),
        True,
    )

    file = suite(layer, 'dim = "seq=4"\nbackend = "onnxruntime"')
    result = shapebench.suite(file, scheduler=cluster.address, each_host=True)
    assert [(row.model, row.host, row.status) for row in result.rows] == [
        ("layer@plain", "plain", "ok"),
        ("layer@rich", "rich", "ok"),
    ]


def test_a_host_measures_one_group_at_a_time_and_a_lost_group_runs_again(cluster, layer, tmp_path):
    doomed = [cluster("first"), cluster("first")]
    (marks := tmp_path / "marks").mkdir()
    slow = f'dim = "seq=4"\nbackend = "faulty:mark={marks},delay_ms=400"'
    file = suite(layer, slow, f'label = "other"\n{slow}')
    seen = []

    def lose_the_host():
        while not any(marks.iterdir()):
            time.sleep(0.01)
        time.sleep(1)  # A row takes longer than this, and another worker would have loaded.
        seen.append(len(list(marks.iterdir())))
        for process in doomed:
            process.kill()
            process.wait()
        cluster("second")

    threading.Thread(target=lose_the_host, daemon=True).start()
    result = shapebench.suite(file, scheduler=cluster.address)
    assert seen == [2]  # One run worker, and its child.
    assert [(row.host, row.status) for row in result.rows] == [("second", "ok")] * 2


def test_a_scheduler_without_shapebench_is_named(cluster, layer, monkeypatch):
    cluster("plain")
    ask = distributed.Client.run_on_scheduler

    def ask_for_another(client, function, _):
        return ask(client, function, "a-package-that-is-not-installed")

    monkeypatch.setattr(distributed.Client, "run_on_scheduler", ask_for_another)
    with pytest.raises(shapebench.Error, match="the scheduler has no shapebench"):
        shapebench.suite(suite(layer, 'dim = "seq=4"'), scheduler=cluster.address)


def test_the_nannys_malloc_setting_does_not_reach_a_job(monkeypatch):
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")
    monkeypatch.setenv("SHAPEBENCH_HOST", "test")
    job = SimpleNamespace(run=lambda label: os.environ.get("MALLOC_TRIM_THRESHOLD_", "unset"))
    assert _measure(job, "label") == "unset"
