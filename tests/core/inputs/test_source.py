"""Naming a model by a folder or a repository. The hub is a server of the test's own."""

import hashlib
import inspect
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import onnx
import pytest
from huggingface_hub import hf_hub_download

import shapebench
import tiny
from shapebench.inputs.source import find, label_of

COMMIT = "a" * 40


def with_weights_apart(folder):
    folder.mkdir(parents=True, exist_ok=True)
    model = onnx.load(tiny.save(path := folder / "model.onnx"))
    onnx.save(model, path, save_as_external_data=True, location="model.onnx_data", size_threshold=0)
    return {f"onnx/{file.name}": file.read_bytes() for file in folder.iterdir()}


@pytest.fixture
def hub(tmp_path):
    """Runs `inspect` against repositories, which are files by `owner/name@revision`."""
    one = with_weights_apart(tmp_path / "made")
    repos = {
        "o/one@main": one,
        "o/one@refs/pr/1": {"pr.onnx": tiny.save(tmp_path / "p").read_bytes()},
    }
    repos["o/two@main"] = one | {"small.onnx": repos["o/one@refs/pr/1"]["pr.onnx"]}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            parts = urlsplit(self.path).path.removeprefix("/api/models").split("/")[1:]
            owner, name, verb, revision, *path = map(unquote, parts)
            files, path = repos.get(f"{owner}/{name}@{revision}"), "/".join(path)
            status, body, code = 200, b"", ""
            if files is None:
                status, code = 401, "GatedRepo" if name == "gated" else "RepoNotFound"
            elif verb == "tree":
                listed = [{"type": "file", "path": f, "size": 1, "oid": COMMIT} for f in files]
                body = json.dumps(listed).encode()
            else:
                body = files[path]
            self.send_response(status)
            headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha256(body).hexdigest()}
            for key, value in (
                headers | {"Content-Length": len(body), "X-Error-Code": code}
            ).items():
                self.send_header(key, value)
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "hub"),
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_TOKEN": "",
            "NO_PROXY": "127.0.0.1",
        }
        yield lambda model, **more: tiny.cli("inspect", model, **settings | more)
        server.shutdown()


@pytest.mark.parametrize(
    "name", ["o/one", "models/o/one/onnx/", "o/one@refs/pr/1", "o/one@refs%2Fpr%2F1/pr.onnx"]
)
def test_a_repository_with_one_model_needs_no_file_name(hub, name):
    assert (done := hub(f"hf://{name}")).returncode == 0, done.stderr


def test_a_download_reports_its_progress_once(hub):
    if "tqdm_class" not in inspect.signature(hf_hub_download).parameters:
        pytest.skip("this client draws a bar of its own")
    first, again = (hub("hf://o/one", FORCE_COLOR="1", TERM="xterm").stderr for _ in "12")
    assert re.search(r"Downloading model.onnx_data, 0.0 MB .*━.* 100%", first)
    assert "Downloading" not in again


def test_several_models_are_listed(hub):
    assert hub("hf://o/two").stderr.splitlines()[1:] == [
        "  shapebench inspect hf://o/two/onnx/model.onnx",
        "  shapebench inspect hf://o/two/small.onnx",
    ]


def test_what_the_hub_has_cached_opens_offline(hub, tmp_path):
    assert hub(name := "hf://o/one/onnx/model.onnx").returncode == 0
    offline = {"HF_HUB_OFFLINE": "1", "SHAPEBENCH_CACHE": str(tmp_path / "empty")}
    assert (done := hub(name, **offline)).returncode == 0, done.stderr


def test_a_gated_repository_is_told_from_a_missing_one(hub):
    assert "Accept its terms" in hub("hf://o/gated/model.onnx").stderr
    assert "no such repository" in hub("hf://o/none").stderr


def test_weights_in_the_store_that_repositories_share_open(tmp_path):
    files, repo = with_weights_apart(tmp_path / "made"), tmp_path / "hub" / "models--o--one"
    blobs = {
        "onnx/model.onnx": repo / "blobs/1",
        "onnx/model.onnx_data": repo.parent / "blobs/ab/2",
    }
    for name, blob in blobs.items():
        for path in (blob, link := repo / "snapshots" / COMMIT / name):
            path.parent.mkdir(parents=True, exist_ok=True)
        blob.write_bytes(files[name])
        link.symlink_to(blob)
    assert shapebench.inspect(repo / "snapshots" / COMMIT).weight_bytes >= 8 * 8 * 4


def test_a_folder_stands_for_its_one_model(tmp_path):
    with_weights_apart((folder := tmp_path / "tiny-v1.5") / "onnx")
    with_weights_apart(folder / ".venv")
    source = find(folder)
    assert (source.path, source.label) == (folder / "onnx/model.onnx", "tiny-v1.5")
    assert label_of("hf://o/one@v2") == "one"
    (folder / "onnx/model.onnx").unlink()
    with pytest.raises(shapebench.Error, match=r"has no \.onnx file"):
        find(folder)
