"""Use an artifact on both sides of a real fork: forking.py ARTIFACT BEFORE IN_CHILD."""

import os
import shutil
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np

import shapebench
from shapebench.deploy import cpu

folder, before, in_child = sys.argv[1:]
feeds, want = dict(np.load(Path(folder, "inputs.npz"))), np.load(Path(folder).parent / "y.npy")
model = None


def load():
    global model
    model = shapebench.load(folder)


def run():
    np.testing.assert_allclose(model.run(feeds)["y"], want, rtol=1e-4, atol=1e-3)


def close():
    model.close()


def close_another():
    shapebench.load(folder).close()


def sleep():
    """Until idle threads have stopped spinning."""
    for _ in range(200):
        start = time.process_time()
        time.sleep(0.1)
        if time.process_time() - start < 1e-3:
            return


def serve():
    """Be in the middle of a request, on another thread."""

    def stuck(_):
        inside.set()
        threading.Event().wait()

    inside = threading.Event()
    model._parts[0].session.run = stuck
    threading.Thread(target=run, daemon=True).start()
    inside.wait()


def fork_after_each_load():
    """At once, while the runtime's threads are still on their way to sleep."""
    for _ in range(60):
        close()
        load()
        if not (child := os.fork()):
            signal.alarm(30)
            load()
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0


def move():
    cpu.identity = lambda: "another CPU"


def delete():
    shutil.rmtree(folder)


def fork():
    """The child goes on, and leaves through the interpreter's own exit, as gunicorn's do."""
    if child := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if before.endswith("run sleep"):
            run()
        os._exit(code % 256)
    signal.alarm(30)  # A hang must not outlive the test.


try:
    for step in [*before.split(), "fork", *in_child.split()]:
        globals()[step]()
except shapebench.Error as error:
    print(error)
