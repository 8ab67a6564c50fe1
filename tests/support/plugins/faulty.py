"""A backend that is ONNX Runtime with a fault of one's choice. Put this folder on PYTHONPATH."""

import contextlib
import fcntl
import functools
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shapebench.backend import Backend, Feature, Notes, Probe, Session, Unsupported

MB = 2**20


@dataclass(frozen=True)
class Options:
    fault: str = ""
    stage: str = "run"
    """Where a fault of the process strikes: probe, build, load or run."""
    touch_mb: int = 0
    delay_ms: float = 0.0
    first_sight_ms: float = 0.0
    """What a shape costs if it is not among the latest `kept_shapes`."""
    kept_shapes: int = 10_000
    without: tuple[str, ...] = ()
    """Names of features to disown."""
    last_opset: int = 99
    can_run: bool = True
    device: str = "CPU"
    seats: str = ""
    """A folder whose files stand for the sessions that fit on the device."""
    precision: str = "fp32"
    tunable: bool = False
    fork_safe: bool = True
    mark: str = ""
    """A folder in which each run worker leaves a file named after its process, and a child's."""


def strike(options, stage):
    if options.stage != stage:
        return
    match options.fault:
        case "raise":
            raise RuntimeError("planted [/error]")
        case "decline":
            raise Unsupported("no Frobnicate here")
        case "segfault":
            os.kill(os.getpid(), signal.SIGSEGV)
        case "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        case "hang":
            time.sleep(3600)
        case "print":
            print("chatter from Python")
            os.write(1, b"chatter from C\n")


def take(seat):
    """Until the process ends."""
    with contextlib.suppress(BlockingIOError):
        return fcntl.flock(os.open(seat, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB) is None


class FaultySession(Session):
    def __init__(self, model, options, threads):
        import onnxruntime

        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = threads
        self.session = onnxruntime.InferenceSession(model, settings)
        self.options, self.first, self.seen = options, None, {}
        self.meet = functools.lru_cache(options.kept_shapes)(self.prepare)
        self.notes = Notes(precision="bf16" if options.fault == "coarse" else options.precision)
        self.ballast = np.ones(options.touch_mb * MB, np.uint8)

    def prepare(self, shapes):
        time.sleep(self.options.first_sight_ms / 1e3)

    def run(self, feeds):
        strike(self.options, "run")
        fault, shapes = self.options.fault, tuple(array.shape for array in feeds.values())
        if fault == "mask":
            feeds = {n: np.ones_like(a) if "mask" in n else a for n, a in feeds.items()}
        outputs = self.session.run(None, dict(feeds))
        self.first = self.first or (shapes, outputs)
        if fault == "hoard" and shapes not in self.seen:
            self.seen[shapes] = np.ones(4 * MB, np.uint8)
        if fault == "second_thoughts":
            self.notes = Notes(facts={"path": "slow"})
        if fault == "one_shape" and shapes != self.first[0]:
            raise RuntimeError("compiled for another shape")
        if fault == "slow_elsewhere" and shapes != self.first[0]:
            time.sleep(0.1)
        if self.options.first_sight_ms:
            self.meet(shapes)
        if self.options.delay_ms:
            time.sleep(self.options.delay_ms / 1e3)
        return self.first[1] if fault == "stale" else spoiled(outputs, fault)


def spoiled(outputs, fault):
    if fault == "scale":
        return [array * array.dtype.type(1.01) for array in outputs]
    if fault == "leak":
        return [array * array.dtype.type(0.999) for array in outputs]
    if fault == "reverse":
        return [array[::-1] for array in outputs]
    first = outputs[0]
    if fault == "nan":
        first.flat[first.size // 2] = np.nan
    if fault == "zero_scores":
        first[..., -1] = 0
    if fault == "swap":
        first = next(array for array in outputs if array.shape[-1] > 1)
        means = first.reshape(-1, first.shape[-1]).mean(axis=0)
        pair = [means.argmin(), means.argmax()]
        first[..., pair] = first[..., pair[::-1]]
    return outputs


class Faulty(Backend[Options]):
    api_version = 1

    def __init__(self, options):
        super().__init__(options)
        self.features = frozenset(Feature) - {Feature[name] for name in options.without}
        self.opsets = range(1, options.last_opset + 1)
        self.precision = options.precision
        self.fork_safe = options.fork_safe

    def probe(self):
        strike(self.options, "probe")
        runs = self.options.can_run
        return Probe(
            "1.0", self.options.device, can_run=runs, problem="" if runs else "no such device here"
        )

    def build(self, job, out):
        strike(self.options, "build")
        shutil.copytree(job.model.parent, out, dirs_exist_ok=True)
        return Notes(facts={"ranges": repr(dict(job.ranges))})

    def load(self, artifact, resources):
        if self.options.mark:
            child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
            for pid in (os.getpid(), child.pid):
                Path(self.options.mark, str(pid)).touch()
        if self.options.seats and not any(map(take, Path(self.options.seats).iterdir())):
            raise RuntimeError("out of device memory")
        strike(self.options, "load")
        return FaultySession(artifact / "model.onnx", self.options, resources.threads)

    def candidates(self):
        """The quickest gives wrong answers."""
        if not self.options.tunable:
            return ()
        return [{"delay_ms": 0, "fault": "scale"}, {"delay_ms": 8}, {"delay_ms": 80}]


@dataclass(frozen=True)
class SlowOptions(Options):
    delay_ms: float = 30.0
    tunable: bool = True


class Slow(Faulty, Backend[SlowOptions]):
    """Has something to gain from tuning."""

    api_version = 1
