"""One queue in front of several instances. A real run and a simulated one share it."""

import heapq
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Sequence

import numpy as np

from shapebench.arrays import Array


def poisson_gaps(seed: int, start: int, count: int) -> Array:
    """Between arrivals, at a rate of 1. A seed gives one endless stream, however it is cut."""
    return np.random.default_rng([seed, 1]).standard_exponential(start + count)[start:]


class Queue:
    """First come, first served. Times are in any one unit."""

    def __init__(
        self,
        due: Sequence[float],
        keys: Sequence[int],
        max_batch: int,
        batch_wait: float,
        later: int = 0,
        taken: Collection[int] = (),
    ) -> None:
        """For each arrival its time, and a key that it shares with those that it can join.

        The last belong to a `later` queue, and only fill batches. An earlier one has `taken` some.
        """
        self._due, self._keys, self._max_batch, self._wait = due, keys, max_batch, batch_wait
        self._head, self._end = 0, len(due) - later
        self._alike = defaultdict[int, deque[int]](deque)
        for number in sorted({*range(len(keys))}.difference(taken)):
            self._alike[keys[number]].append(number)

    def take(self, free: float) -> tuple[float, list[int]] | None:
        """When an instance that is free from then on starts its next batch, and on which arrivals.

        A batch leaves once it is full, or its oldest request has waited long enough.
        """
        due, head = self._due, self._head
        while head < self._end:
            if (alike := self._alike[self._keys[head]]) and alike[0] == head:
                break
            head += 1
        else:
            return None
        self._head, ready = head + 1, due[head] + self._wait
        if len(alike) >= self._max_batch:
            ready = min(ready, due[alike[self._max_batch - 1]])
        start, batch = max(free, ready), [alike.popleft()]
        while len(batch) < self._max_batch and alike and due[alike[0]] <= start:
            batch.append(alike.popleft())
        return start, batch


def simulate(
    due: Array,
    keys: Array,
    instances: int,
    max_batch: int,
    batch_wait: float,
    service: Callable[[list[int]], float],
) -> Array:
    """Each arrival's latency, if `service` says how long a batch of arrivals takes."""
    queue = Queue(due.tolist(), keys.tolist(), max_batch, batch_wait)
    free, ends = [0.0] * instances, [0.0] * len(due)
    while taken := queue.take(free[0]):
        start, batch = taken
        heapq.heapreplace(free, end := start + service(batch))
        for number in batch:
            ends[number] = end
    latencies: Array = np.array(ends) - due
    return latencies
