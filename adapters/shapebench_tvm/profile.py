"""The time of each kernel. TVM's virtual machine has no profiler, but it has a hook."""

import statistics
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from shapebench.backend import Kernel, Resources
from shapebench_tvm.artifact import Program, Step
from shapebench_tvm.session import TvmSession

_WARM_UP_CALLS = 2
_GO_ON = 0
_MACHINERY = ("vm.", "runtime.", "shape_func")


def profile(
    artifact: Path, resources: Resources, feeds: Mapping[str, NDArray[Any]], calls: int
) -> list[Kernel]:
    session, marks = TvmSession.open(artifact, resources), list[tuple[str, int]]()

    def hook(_: Any, name: str, *__: Any) -> int:
        if not name.startswith(_MACHINERY):
            marks.append((name, time.perf_counter_ns()))
        return _GO_ON

    for _ in range(_WARM_UP_CALLS):
        session.run(feeds)
    session.watch(hook)
    requests = []
    for _ in range(calls):
        marks.clear()
        session.run(feeds)
        pairs = zip(marks[::2], marks[1::2], strict=True)
        requests.append([(end - start) / 1e6 for (_, start), (_, end) in pairs])
    names = [str(name) for name, _ in marks[::2]]
    times = map(statistics.median, zip(*requests, strict=True))
    steps = _match(names, Program.read(artifact).steps)
    return [
        Kernel(name, step.op, ms, tuple(step.nodes), step.layout)
        for name, ms, step in zip(names, times, steps, strict=True)
    ]


def _match(names: Sequence[str], steps: Sequence[Step]) -> list[Step]:
    """The step behind each call. Those of a branch that was not taken are passed over."""
    ours, place, matched = {step.function for step in steps}, 0, []
    for name in names:
        wanted = name if name in ours else None
        if found := [n for n in range(place, len(steps)) if steps[n].function == wanted][:1]:
            # An operator that fell back may make several calls.
            place = found[0] + (wanted is not None)
            matched.append(steps[found[0]])
        else:
            op = name.rstrip("0123456789")
            matched.append(Step(name, op, [], layout=op in ("transpose", "reshape")))
    return matched
