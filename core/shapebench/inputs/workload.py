"""The arrays of a workload: the requests that are timed, and the sets that are checked."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from shapebench.arrays import Arrays
from shapebench.inputs.distribution import ShapeDistribution
from shapebench.inputs.generate import VARIANTS
from shapebench.inputs.samples import MOST_BYTES, Sample
from shapebench.inputs.signature import InputShapes
from shapebench.workers.batching import Batching

CHECKS_IN_A_MIX = 8

MakeFeeds = Callable[[InputShapes, Arrays, int], Arrays]


@dataclass(frozen=True)
class WorkloadData:
    traffic: ShapeDistribution
    requests: Sequence[Arrays]
    """Each different request once. The first is the largest, on which a session warms up."""
    replay: Sequence[int] | None
    """The order of a mix, as places in `requests`. None: the first is timed over and over."""
    checks: Sequence[Sample]
    spare_checks: Sequence[Arrays] = ()
    """Made up to expose more faults, and dropped if the model cannot take them."""
    sequences: Sequence[int] = ()
    """If requests go on from one another's state, the length of each run of them."""
    varied: bool = False
    """Later steps use graphs that the first ones do not."""
    feed_back: Mapping[str, str] = field(default_factory=dict)
    """In a stream, the output that each input of its state is fed from."""
    batching: Batching | None = None

    @functools.cached_property
    def sizes(self) -> list[int]:
        """Of each request, in values."""
        return [sum(array.size for array in feeds.values()) for feeds in self.requests]

    @functools.cached_property
    def keys(self) -> list[int]:
        """For each request. Those with equal keys can be joined."""
        if not self.batching:
            return [0] * len(self.requests)
        known: dict[object, int] = {}
        return [known.setdefault(key, len(known)) for key in map(self.batching.key, self.requests)]


def make_workload(traffic: ShapeDistribution, feeds: MakeFeeds, seed: int) -> WorkloadData:
    return _one_shape(traffic, feeds) if traffic.kind == "shape" else _mix(traffic, feeds, seed)


def _one_shape(traffic: ShapeDistribution, feeds: MakeFeeds) -> WorkloadData:
    (point,) = traffic.points
    checks = [
        Sample(feeds(point, sample.inputs, number), sample.expected)
        for number, sample in enumerate(traffic.samples or [Sample()])
    ]
    spare = [feeds(point, {}, number) for number in range(len(checks), VARIANTS)]
    return WorkloadData(traffic, [checks[0].inputs], None, checks, spare)


def _mix(traffic: ShapeDistribution, feeds: MakeFeeds, seed: int) -> WorkloadData:
    nothing = Sample()
    entries = list(
        zip(traffic.points, traffic.samples or [nothing] * len(traffic.points), strict=True)
    )
    smallest, largest = (
        next((entry for entry in entries if entry[0].key == point.key), (point, nothing))
        for point in traffic.extremes
    )
    requests: list[Arrays] = []
    places: dict[object, int] = {}
    replay: list[int] = []
    size = 0
    shuffled = [entries[index] for index in np.random.default_rng(seed).permutation(len(entries))]
    for point, sample in [largest, *shuffled]:
        if (key := (point.key, id(sample))) not in places:
            if size > MOST_BYTES and len(replay) > 1:
                break
            places[key] = len(requests)
            requests.append(feeds(point, sample.inputs, VARIANTS * len(requests)))
            size += sum(array.nbytes for array in requests[-1].values())
        replay.append(places[key])

    # The ends of the range first, then steps through the rest in order of size.
    by_size = sorted(entries, key=lambda entry: entry[0].elements)
    steps = np.linspace(0, len(by_size) - 1, CHECKS_IN_A_MIX).astype(int)[1:-1]
    with_answers = [entry for entry in entries if entry[1].expected]
    chosen = [largest, smallest, *(by_size[step] for step in steps), *with_answers]
    if traffic.samples:
        chosen = list({id(entry[1]): entry for entry in chosen}.values())
    checks = [
        Sample(feeds(point, sample.inputs, number), sample.expected)
        for number, (point, sample) in enumerate(chosen)
    ]
    return WorkloadData(traffic, requests, replay[1:], checks)
