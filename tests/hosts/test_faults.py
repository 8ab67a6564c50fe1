"""Each gives a short error with its remedy, and leaves nothing running there."""

import contextlib
import signal
import subprocess
import time

import numpy as np
import psutil
import pytest

import far
import shapebench
import tiny


def left_there(server):
    """All that a login has started."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("SHAPEBENCH_CACHE") == str(server.cache):
                found.append(process)
    return found


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def refused(model, backend, on, **keywords):
    with pytest.raises(shapebench.Error) as raised:
        tiny.run(model, backend, on=on, **keywords)
    _, _ = str(raised.value).splitlines()
    return raised.value.in_one_line()


@pytest.mark.parametrize(
    "text",
    ["pi", "ssh://", "ssh://-oProxyCommand=x", "ssh://a;b", "ssh://h:port", "ssh://h/x", "exec:'"],
)
def test_an_address_that_is_none(text, layer):
    assert "Write --on ssh://" in refused(layer, "onnxruntime", text)


def test_a_host_that_cannot_be_reached(server, layer):
    said = refused(layer, "onnxruntime", f"ssh://127.0.0.1:{(port := far.free_port())}")
    assert "Connection refused" in said
    assert said.endswith(f"ssh -T -p {port} 127.0.0.1 true")
    assert "cannot run no-such-program" in refused(layer, "onnxruntime", "exec:no-such-program")


def test_what_is_missing_there(server, ort, layer, tmp_path):
    bare, plain = far.environment(tmp_path / "bare"), far.environment(tmp_path / "plain", "numpy")
    assert "has no numpy. Install" in refused(layer, f"onnxruntime:python={bare}", server.address)
    assert "cannot start /none" in refused(layer, "onnxruntime:python=/none", server.address)

    backends = ["onnxruntime:python=/none", f"onnxruntime:python={plain}", ort]
    gone, lacking, good = tiny.run(layer, *backends, dim="seq=4", on=server.address).rows
    assert (gone.status, lacking.status, good.status) == ("unavailable", "unavailable", "ok")
    assert "cannot start /none" in gone.problem
    assert lacking.remedy == "pip install onnxruntime"


def test_a_command_that_has_children_or_a_last_word(layer, tmp_path):
    bare = far.environment(tmp_path / "bare")
    wrapper = far.script(tmp_path / "kubectl", 'shift 2; "$@"; echo terminated with $? >&2')
    said = refused(layer, f"onnxruntime:python={bare}", f"exec:{wrapper} exec pod")
    assert said.startswith(f"pod: {bare} has no numpy")

    stuck = far.script(
        tmp_path / "stuck", f"exec 3<&0; sleep 999 <&3 & echo $! > {tmp_path}/pid; wait"
    )
    try:
        assert "no answer in 4 s" in refused(layer, "onnxruntime", f"exec:{stuck}", timeout=1)
    finally:
        psutil.Process(int((tmp_path / "pid").read_text())).kill()


def test_a_full_disk(server, ort, tmp_path):
    text = "g (float[1, 999] x) => (float[1, 999] y) { y = MatMul(x, w) }"
    model = tiny.save(tmp_path / "m.onnx", text, w=np.ones((999, 999), np.float32))
    server.login.write_text("ulimit -f 1000")
    assert f"Free some space in {server.cache}" in refused(model, ort, server.address)
    server.login.write_text("ulimit -f 1")
    assert "Free some space there" in refused(model, ort, server.address)
    assert not left_there(server)


def test_a_chatty_login_script(server, ort, layer):
    server.login.write_text("echo Welcome; echo 3 updates >&2; printf '\\377{'")
    assert tiny.run(layer, ort, dim="seq=4", on=server.address).rows[0].status == "ok"
    for chat in ("while echo tick; do sleep 0.1; done &", "read answer"):
        server.login.write_text(chat)
        assert "login scripts" in refused(layer, ort, server.address, dim="seq=4", timeout=8)
    wait_for(lambda: not left_there(server))


@pytest.mark.parametrize("fault", ["drop", "silence", "interrupt", "kill"])
def test_no_worker_outlives_the_link(fault, server, ort, layer):
    def suspended():
        with contextlib.suppress(psutil.Error):
            return any(each.status() == psutil.STATUS_STOPPED for each in left_there(server))

    flags = ["-b", ort, "--dim", "seq=4", "--launches", 999, "--timeout", 8]
    command = tiny.command("run", layer, "--on", server.address, *flags)
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        # A shell's background job inherits SIGINT as ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as parent:
        wait_for(suspended)
        (ssh,) = (each for each in psutil.Process(parent.pid).children() if each.name() == "ssh")
        victim = ssh if fault in ("drop", "silence") else parent
        signals = {"silence": signal.SIGSTOP, "interrupt": signal.SIGINT}
        victim.send_signal(signals.get(fault, signal.SIGKILL))
        said = parent.communicate(timeout=60)[1].decode()
    wait_for(lambda: not left_there(server))
    assert "Traceback" not in said
    assert ("the link dropped" in said) == (victim is ssh)
    assert not list((server.cache / "received").glob(".shapebench-*"))
