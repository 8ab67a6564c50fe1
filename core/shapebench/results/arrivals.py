"""The columns and sentences of rows under real arrivals."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from shapebench.results.document import Capacity, Queueing, Row
from shapebench.results.section import Column
from shapebench.results.wording import counted, figure


def about(queue: Queueing) -> str:
    said = "Requests arrive at random, and their latency includes the wait in the queue."
    if queue.max_batch == 1:
        return said
    alike = "padded to the longest" if queue.padded else "of one shape"
    return f"{said} Up to {queue.max_batch} are joined, {alike}."


def queue_columns(rows: Sequence[Row]) -> Iterator[Column]:
    def cell(text: Callable[[Queueing], str]) -> Callable[[Row], str]:
        return lambda row: text(row.queue) if row.queue else "-"

    queues = [row.queue for row in rows if row.queue and not row.overloaded]
    has_p99 = not queues or any("p99" in queue.intervals_ms for queue in queues)
    has_p95 = any("p95" in queue.intervals_ms for queue in queues)
    yield Column("mean\nms", lambda row: "-" if row.overloaded else figure(row.time_ms))
    yield Column("p95", _with_interval("p95"), minor=has_p99 or not has_p95)
    yield Column("p99", _with_interval("p99"), minor=has_p95 and not has_p99)
    yield Column("load", cell(lambda q: f"{q.load:.0%}"))
    if any(row.queue and row.queue.max_batch > 1 for row in rows):
        yield Column("mean\nbatch", cell(lambda queue: f"{queue.mean_batch:.1f}"))


def capacity_columns(rows: Sequence[Row], limits_ms: Mapping[str, float]) -> Iterator[Column]:
    def cell(text: Callable[[Capacity], str]) -> Callable[[Row], str]:
        return lambda row: text(row.capacity) if row.capacity else "-"

    def batch(found: Capacity) -> str:
        return f"{found.batch}" + f", {found.batch_wait_ms:g} ms" * bool(found.batch_wait_ms)

    name = next((row.capacity.statistic for row in rows if row.capacity), min(limits_ms))
    yield Column("requests\n/s", cell(lambda found: figure(found.requests_per_s)))
    yield Column("instances\nx threads", cell(lambda found: f"{found.instances} x {found.threads}"))
    yield Column("batch", cell(batch))
    yield Column(f"{name}\nms", lambda row: _with_interval(name)(row) if row.capacity else "-")


def deployment(found: Capacity) -> str:
    said = f"{counted(found.instances, 'instance')} of {counted(found.threads, 'thread')}"
    if found.batch > 1:
        said += f", in batches of up to {found.batch}"
    return said + f" that wait {found.batch_wait_ms:g} ms" * bool(found.batch_wait_ms)


def _with_interval(name: str) -> Callable[[Row], str]:
    def cell(row: Row) -> str:
        if not row.queue or row.overloaded:
            return "overload" if row.overloaded else "-"
        if not (span := row.queue.intervals_ms.get(name)):
            return "too few"
        value = getattr(row.latency_ms, name)
        if span.high >= 2 * value:
            return f"{figure(value)} to {figure(span.high)}"
        return f"{figure(value)} ±{span.high / value - 1:.0%}"

    return cell
