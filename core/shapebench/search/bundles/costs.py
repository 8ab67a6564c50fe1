"""Where a workload's time goes, and which shapes would be worth a clone."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from shapebench.analysis.summary import calls_ms
from shapebench.arrays import Array
from shapebench.deploy.routing import Padding
from shapebench.inputs.signature import InputShapes, Signature
from shapebench.measure.samples import GroupSamples
from shapebench.results.document import Coverage

MOST_COVERAGE = 100


@dataclass(frozen=True)
class ShapeCost:
    """The requests of one shape."""

    point: InputShapes
    count: int
    ms: Array
    """For each launch, their median time."""
    exact: float = 1.0
    """The part of them that have just this shape in the whole traffic, and not one near it."""

    @property
    def each_ms(self) -> float:
        return float(np.mean(self.ms))

    @property
    def total_ms(self) -> float:
        return self.count * self.each_ms

    @property
    def exact_ms(self) -> float:
        return self.exact * self.total_ms


@dataclass(frozen=True)
class BucketSpec:
    """A clone that may be worth building."""

    point: InputShapes
    most_padding: int = 0


def shape_costs(group: GroupSamples, row: str) -> list[ShapeCost]:
    """What a row took on each shape of the replay, in an order that all rows of the group share."""
    workload = group.workload
    points = {point.key: point for point in workload.traffic.points}
    places = defaultdict(list)
    for place, request in enumerate(group.driver.replayed or ()):
        places[tuple(array.shape for array in workload.requests[request].values())].append(place)
    times = np.array([calls_ms(launch) for launch in group.rows[row].launches])
    due = {key: share * times.shape[1] for key, share in workload.traffic.shares.items()}
    return [
        ShapeCost(
            points[key], len(own), np.median(times[:, own], axis=1), min(1, due[key] / len(own))
        )
        for key, own in places.items()
    ]


def hottest(shapes: Sequence[ShapeCost]) -> list[ShapeCost]:
    return sorted(shapes, key=lambda shape: -shape.exact_ms)


def coverage(shapes: Sequence[ShapeCost], signature: Signature) -> list[Coverage]:
    hot = hottest(shapes)
    requests, ms = sum(each.count for each in hot), sum(each.total_ms for each in hot)
    counts = itertools.accumulate(each.count * each.exact / requests for each in hot)
    times = itertools.accumulate(each.exact_ms / ms for each in hot)
    return [
        Coverage(shape=signature.label(each.point), requests=n, time=t)
        for each, n, t in zip(hot[:MOST_COVERAGE], counts, times, strict=False)
    ]


def buckets(
    shapes: Sequence[ShapeCost],
    padding: Padding,
    at_length: Callable[[InputShapes, int], InputShapes],
    ratio: float,
    most: int,
    edges: Sequence[int] = (),
) -> list[BucketSpec]:
    """Up to `most` padded clones that save the most time, if a clone takes `ratio` of the dynamic
    time at its own length. A request that padding would slow down is left to the fallback.
    """

    def length(shape: ShapeCost) -> int:
        return shape.point.sizes[padding.dimension]

    families = defaultdict(list)  # Shapes that differ only in the padded dimension.
    for shape in sorted(shapes, key=length):
        families[str(padding.grown(shape.point.shapes, -length(shape)))].append(shape)
    offers = []
    for family in families.values():
        lengths, counts = np.array([(length(d), d.count) for d in family]).T
        costs = _smoothed(lengths, np.array([d.each_ms for d in family]), counts)
        offers.append((family[0].point, _Ladder(lengths, counts, costs, ratio, edges).best(most)))

    # Each further clone goes to the family where it adds the most.
    taken = [0] * len(offers)
    for _ in range(most):
        gains = [plans[n + 1][0] - plans[n][0] for (_, plans), n in zip(offers, taken, strict=True)]
        if max(gains) > 0:
            taken[int(np.argmax(gains))] += 1
    return [
        BucketSpec(at_length(point, edge), edge - shortest)
        for (point, plans), count in zip(offers, taken, strict=True)
        for shortest, edge in plans[count][1]
    ]


def _smoothed(lengths: Array, ms: Array, counts: Array) -> Array:
    """Most lengths are timed only a few times, and a lucky one must not become an edge."""
    if len(lengths) > 3:
        fit = np.polynomial.Polynomial.fit(lengths, ms, 2, w=np.sqrt(counts) / ms)
        ms = np.maximum(fit(lengths), ms.min())
    return np.maximum.accumulate(ms)


BucketPlan = tuple[float, list[tuple[int, int]]]
"""The time saved, and each bucket's shortest length and edge."""


class _Ladder:
    """One family's lengths, and the edges that they could be padded to."""

    def __init__(
        self, lengths: Array, counts: Array, costs: Array, ratio: float, edges: Sequence[int]
    ) -> None:
        self._lengths = lengths
        self._edges = np.array(sorted(set(edges)) or lengths)
        beyond = np.maximum(1, self._edges / max(1, lengths[-1]))
        clone_ms = ratio * np.interp(self._edges, lengths, costs) * beyond
        if edges:  # Of two that cost the same, the user wants the nearer one used.
            clone_ms *= 1 + 1e-9 * self._edges
        fits = lengths[None, :] <= self._edges[:, None]
        self._saves = np.maximum(0, costs[None, :] - clone_ms[:, None]) * counts * fits
        """By edge and length."""

    def best(self, most: int) -> list[BucketPlan]:
        """The best plan with no bucket, with at most one, with at most two, and so on."""
        # By the place of the first length that a bucket may take, which its lower neighbour sets.
        saved = np.cumsum(np.pad(self._saves, [(0, 0), (0, 1)])[:, ::-1], axis=1)[:, ::-1]
        starts = np.searchsorted(self._lengths, self._edges, side="right")
        plans: list[BucketPlan] = [(0.0, [])]
        totals, chains = saved[:, 0], [[place] for place in range(len(self._edges))]
        for _ in range(most):
            top = int(np.argmax(totals))
            plans.append(max(plans[-1], (float(totals[top]), self._spans(chains[top])), key=_gain))
            after = np.tril(totals[None, :] + saved[:, starts], -1)  # By edge and lower edge.
            lower = after.argmax(axis=1)
            chains = [[*chains[low], e] if low < e else [e] for e, low in enumerate(lower)]
            totals = np.maximum(after.max(axis=1), saved[:, 0])
        return plans

    def _spans(self, chain: Sequence[int]) -> list[tuple[int, int]]:
        spans = []
        for lower, place in itertools.pairwise([None, *chain]):
            floor = 0 if lower is None else int(self._edges[lower])
            unpaid = self._lengths[(self._saves[place] == 0) & (self._lengths < self._edges[place])]
            if self._saves[place][self._lengths > floor].any():
                spans.append((max(floor, int(unpaid.max(initial=0))) + 1, int(self._edges[place])))
        return spans


def _gain(plan: BucketPlan) -> float:
    return plan[0]
