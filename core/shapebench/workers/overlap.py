"""Outputs as they are while requests overlap, which shows sessions that share a buffer."""

import contextlib
import itertools
import math
import sys
import threading
import time
from collections.abc import Iterator, Sequence

import numpy as np

from shapebench.arrays import Array, Arrays, dtype_name
from shapebench.backend import TensorSpec
from shapebench.containers import flatten
from shapebench.workers.timing import TimingLoop

RACE_S = 0.2
SWITCH_S = 1e-5


def outputs_under_overlap(
    loop: TimingLoop, sets: Sequence[Arrays], specs: Sequence[TensorSpec]
) -> list[list[Array]]:
    """For each set and output, the answer that strays furthest from that of a request alone.

    Each caller is at another set than its neighbour, as equal requests would hide a mix-up.
    """

    def copied(outputs: Sequence[Array]) -> list[Array]:
        return list(map(np.array, flatten(specs, outputs).values()))

    alone = [copied(loop.sessions[0].run(feeds)) for feeds in sets]
    worst = [[(0.0, array) for array in outputs] for outputs in alone]
    together, lock = threading.Barrier(len(loop.sessions)), threading.Lock()

    def keep(number: int, outputs: Sequence[Array]) -> None:
        for place, (got, want) in enumerate(zip(copied(outputs), alone[number], strict=True)):
            distance = _distance(got, want)
            with lock:
                if distance > worst[number][place][0]:
                    worst[number][place] = distance, got

    def call(place: int) -> None:
        run = loop.sessions[place].run
        numbers = (turn % len(sets) for turn in itertools.count(place))
        try:
            # In step, outputs are read once all have run: a shared one shows every time.
            for number in itertools.islice(numbers, len(sets)):
                outputs = run(sets[number])
                together.wait()
                keep(number, outputs)
                together.wait()
        except threading.BrokenBarrierError:  # Another caller has the error to tell.
            return
        except BaseException:
            together.abort()
            raise
        # Running free, short calls also meet halfway, where scratch memory is in use.
        deadline = time.perf_counter() + RACE_S
        while time.perf_counter() < deadline:
            keep(number := next(numbers), run(sets[number]))

    with _switching_often():
        loop.as_each_caller(call)
    return [[array for _, array in outputs] for outputs in worst]


def _distance(got: Array, want: Array) -> float:
    if got.shape != want.shape or dtype_name(got) != dtype_name(want):
        return math.inf
    if got.dtype.kind in "OSUT":
        return float(np.count_nonzero(got != want))
    if got.tobytes() == want.tobytes():
        return 0.0
    got, want = got.astype(complex), want.astype(complex)
    differs = (got != want) & ~(np.isnan(got) & np.isnan(want))
    distance = float(np.linalg.norm(got[differs] - want[differs]))
    return math.inf if math.isnan(distance) else distance


@contextlib.contextmanager
def _switching_often() -> Iterator[None]:
    """Python lets a thread run for 5 ms, in which a short call is never interrupted."""
    before = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_S)
    try:
        yield
    finally:
        sys.setswitchinterval(before)
