import json
import os
import signal
import subprocess
import time

import psutil
import pytest

from tiny import command

pytestmark = pytest.mark.usefixtures("plugins")


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def states(folder):
    """Of the workers and their children that are still there."""
    found = []
    for path in folder.iterdir():
        try:
            found.append(psutil.Process(int(path.name)).status())
        except psutil.NoSuchProcess:
            continue
    return [state for state in found if state != psutil.STATUS_ZOMBIE]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_worker_outlives_its_parent(layer, tmp_path, number):
    (marks := tmp_path / "marks").mkdir()
    backends = [word for n in (0, 1) for word in ("-b", f"faulty:mark={marks},touch_mb={n}")]
    flags = ("--dim", "seq=4", "--quick", "--launches", 99, "--json", tmp_path / "r.json")
    parent = subprocess.Popen(
        command("run", layer, *flags, *backends),
        stdout=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        # A shell's background job inherits SIGINT as ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        wait_until(lambda: len(list(marks.iterdir())) >= 8)  # The second launch has loaded.
        wait_until(lambda: psutil.STATUS_STOPPED in states(marks))
        parent.send_signal(number)
        table, _ = parent.communicate(timeout=120)
    finally:
        parent.kill()
    wait_until(lambda: not states(marks))
    if number != signal.SIGKILL:
        saved = json.loads((tmp_path / "r.json").read_text())
        assert (parent.returncode, saved["complete"], b"Interrupted" in table) == (130, False, True)
        assert [(row["status"], bool(row["launches"])) for row in saved["rows"]] == [
            ("ok", True)
        ] * 2
        assert not list(tmp_path.glob("shapebench-*"))
