import os
import shutil
import stat
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from shapebench import Error
from shapebench.files import replacing, replacing_folder, replacing_together, write_text
from shapebench.graph.save import data_file
from shapebench.scratch import LOCK, scratch_folder


@pytest.fixture(autouse=True)
def ordinary_account(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def made(path, bits):
    path.write_text("old")
    path.chmod(bits)
    return path


@contextmanager
def another_run(opening):
    """The path that another process holds open, until it is killed on the way out."""
    program = (
        "from contextlib import nullcontext; from pathlib import Path\n"
        "from shapebench.files import *\n"
        f"with {opening} as path: print(path, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as process:
        try:
            yield Path(process.stdout.readline().strip())
        finally:
            process.kill()


@pytest.mark.parametrize("bits", [0o600, 0o640, 0o664, 0o755])
def test_a_replaced_file_keeps_its_mode_and_its_draft_is_private(tmp_path, bits):
    os.utime(path := made(tmp_path / "out", bits), (0, 0))
    with replacing(path) as draft:
        draft.write_text("new")
        assert (mode(draft), mode(draft.parent)) == (0o600, 0o700)
    assert (path.read_text(), mode(path)) == ("new", bits)
    assert path.stat().st_mtime > 0
    assert list(tmp_path.iterdir()) == [path]


def test_what_is_new_gets_the_usual_mode(tmp_path):
    write_text(tmp_path / "file", "new")
    with replacing_folder(tmp_path / "a" / "folder"):
        pass
    assert (mode(tmp_path / "file"), mode(tmp_path / "a" / "folder")) == (0o644, 0o755)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_owner_and_group_are_kept_or_the_group_loses_its_access(tmp_path, monkeypatch):
    os.chown(path := made(tmp_path / "out", 0o640), 1234, 5678)
    write_text(path, "new")
    assert (path.stat().st_uid, path.stat().st_gid, mode(path)) == (1234, 5678, 0o640)
    monkeypatch.setattr(os, "chown", lambda *_: None)
    write_text(path, "newer")
    assert mode(path) == 0o600


def test_weights_move_with_their_model_and_are_as_private(tmp_path):
    model = made(tmp_path / "m.onnx", 0o600)
    with replacing_together(model, data_file) as draft:
        assert draft.name == model.name
        for path in (draft, data_file(draft), draft.with_name("probe")):
            write_text(path, "new")
    found = {path.name: (path.read_text(), mode(path)) for path in tmp_path.iterdir()}
    assert found == {"m.onnx": ("new", 0o600), "m.onnx.data": ("new", 0o600)}


def test_a_replaced_folder_keeps_the_modes_within_it(tmp_path):
    (folder := tmp_path / "out").mkdir(0o750)
    (folder / "files").mkdir(0o700)
    made(folder / "a", 0o640)
    made(folder / "files" / "b", 0o600)
    with replacing_folder(folder) as draft:
        (draft / "files").mkdir()
        for name in ("a", "files/b", "added"):
            (draft / name).write_text("new")
    modes = [mode(folder / name) for name in (".", "files", "a", "files/b", "added")]
    assert modes == [0o750, 0o700, 0o640, 0o600, 0o640]
    assert list(tmp_path.iterdir()) == [folder]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = made(tmp_path / "out", 0o600)
    with pytest.raises(Error, match=r"cannot write .*out: No space"), replacing(path) as draft:
        draft.write_text("half")
        raise OSError(28, "No space left on device")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("opening", ["scratch_folder()", "nullcontext(cache_root())"])
def test_a_scratch_folder_is_cleared_once_its_owner_is_dead(tmp_path, monkeypatch, opening):
    monkeypatch.setenv("SHAPEBENCH_CACHE", f"{os.devnull}/cache")
    with another_run(opening) as theirs:
        (theirs / "sub").mkdir()
        (theirs / "sub" / "file").touch()
        with scratch_folder() as ours, scratch_folder():
            assert ours.exists() and (theirs / "sub" / "file").exists()
    assert list(tmp_path.iterdir()) == [theirs]
    with scratch_folder():
        assert not theirs.exists()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", ["replacing", "replacing_folder"])
def test_a_killed_runs_draft_is_cleared_by_a_later_write(tmp_path, kind):
    with another_run(f"{kind}(Path({str(tmp_path / 'out')!r}))") as draft:
        write_text(tmp_path / "out", "meanwhile")
        assert draft.parent.exists()
    write_text(tmp_path / "out", "later")
    assert list(tmp_path.iterdir()) == [tmp_path / "out"]


def test_only_our_own_folders_are_cleared(tmp_path, monkeypatch):
    with another_run("scratch_folder()") as dead:
        pass
    (checkout := tmp_path / "shapebench-main").mkdir()
    copy = shutil.copytree(dead, tmp_path / "shapebench-kept")
    (linked := tmp_path / "linked").mkdir()
    (linked / LOCK).write_text("shapebench-link")
    (tmp_path / "shapebench-link").symlink_to(linked)
    (dead / "link").symlink_to(linked)
    with monkeypatch.context() as patch:
        patch.setattr(os, "geteuid", lambda: dead.stat().st_uid + 1)
        with scratch_folder():
            assert dead.exists()
    with scratch_folder():
        assert not dead.exists()
    assert checkout.exists() and copy.exists() and (linked / LOCK).exists()


def test_a_forked_child_leaves_the_folder_to_its_parent():
    program = (
        "import os; from shapebench.scratch import scratch_folder\n"
        "with scratch_folder() as path:\n"
        "    if os.fork(): os.wait(); assert path.exists()"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
