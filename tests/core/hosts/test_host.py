import contextlib
import itertools
import shutil

from shapebench.hosts.local import LocalHost
from shapebench.workers import client
from tiny import run


def test_a_host_that_shares_no_file_with_the_parent_needs_only_the_interface(
    layer, tmp_path_factory, monkeypatch
):
    there, numbers, sent = tmp_path_factory.mktemp("there"), itertools.count(), []

    class Elsewhere(LocalHost):
        def put(self, path):
            copy = there / str(next(numbers))
            shutil.copytree(path if path.is_dir() else path.parent, copy)
            return copy if path.is_dir() else copy / path.name

        @contextlib.contextmanager
        def receive(self, folder):
            (own := there / str(next(numbers))).mkdir()
            yield own
            shutil.copytree(own, folder, dirs_exist_ok=True)

    encode = client.encode_request
    monkeypatch.setattr(client, "encode_request", lambda r: sent.append(r) or encode(r))
    monkeypatch.setattr("shapebench.experiment.context.LocalHost", Elsewhere)
    result = run(layer, dim="seq=5", original=True, precision="int8")

    assert [row.status for row in result.rows] == ["ok"] * 3
    paths = [v for r in sent for v in vars(r).values() if isinstance(v, type(there))]
    paths += [request.job.model for request in sent if hasattr(request, "job")]
    assert len(paths) > 20
    assert all(path.is_relative_to(there) for path in paths)


def test_each_artifact_is_read_afresh_once_and_before_the_first_launch(layer, monkeypatch):
    events = []
    monkeypatch.setattr(
        "shapebench.hosts.local.cache_in_small_pages", lambda *call: events.append(call)
    )
    result = run(layer, dim="seq=4,8", dynamic=True)
    afresh = [folder for folder, is_afresh in events if is_afresh]
    assert sorted(afresh) == sorted({folder for folder, _ in events})
    assert (len(result.rows), len(afresh)) == (4, 3)  # One dynamic build serves both shapes.
    assert [is_afresh for _, is_afresh in events[:3]] == [True] * 3
