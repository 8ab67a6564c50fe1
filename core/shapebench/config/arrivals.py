"""`--rate`: requests that arrive by themselves, and how a server joins those that wait."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from shapebench.config.gate import MILLISECONDS, amount
from shapebench.config.keywords import at_least
from shapebench.errors import Error

PER_SECOND = {**dict.fromkeys(["", "/s", "/sec", "rps", "qps"], 1.0), "/min": 1 / 60}
LEAST_RATE, MOST_RATE = 0.02, 1e9
MOST_BATCH, MOST_WAIT_MS = 1024, 60_000
PERCENTILES = {"median": 50, "p95": 95, "p99": 99}
FEWEST_REQUESTS = {"median": 20, "mean": 20, "p95": 60, "p99": 300}
"""Three lie in the tail. Nineteen samples in twenty then have one beyond the true percentile."""


@dataclass(frozen=True)
class Arrivals:
    rate: float
    """Requests a second."""
    max_batch: int = 1
    batch_wait_ms: float = 0
    launch_s: float = 3.0
    fewest: int = 0
    """For each row, however long they take."""
    ending_limits_ms: Mapping[str, float] = field(default_factory=dict)
    """By statistic. A row ends once it is sure to miss one."""

    @staticmethod
    def parse(
        rate: str | float | None, max_batch: int, batch_wait: str | float
    ) -> "Arrivals | None":
        check_batch(max_batch)
        wait_ms = amount(str(batch_wait), MILLISECONDS, "--batch-wait", "5ms")
        if wait_ms > MOST_WAIT_MS:
            raise Error(f"--batch-wait {batch_wait} is over a minute", "It is in milliseconds.")
        if wait_ms and max_batch == 1:
            raise Error("--batch-wait has no batch to wait for", "Add --max-batch 8.")
        if rate is None and max_batch > 1:
            raise Error("--max-batch joins requests that wait in a queue", "Add --rate 50.")
        if rate is None:
            return None
        per_s = amount(str(rate), PER_SECOND, "--rate", "50, for requests a second")
        if not LEAST_RATE <= per_s <= MOST_RATE:
            remedy = f"Give {LEAST_RATE} to {MOST_RATE:,.0f} requests a second."
            raise Error(f"--rate {rate} cannot be measured", remedy)
        return Arrivals(per_s, max_batch, wait_ms)

    def most_late(self, count: int) -> list[tuple[float, int]]:
        """Each ending limit, and how many of `count` requests can be over it if it is to hold."""
        return [
            (limit_ms, count - 1 - (count - 1) * PERCENTILES[name] // 100)
            for name, limit_ms in self.ending_limits_ms.items()
            if name in PERCENTILES
        ]

    @property
    def settings(self) -> dict[str, str]:
        """By flag, without those that are at their default."""
        given = {"rate": self.rate, "max-batch": self.max_batch * (self.max_batch > 1)}
        given["batch-wait"] = self.batch_wait_ms
        return {flag: f"{value:.10g}" for flag, value in given.items() if value}

    @property
    def suffix(self) -> str:
        """Of a workload's id, so that no row is ever compared with one under another load."""
        return "".join(f" {flag}={value}" for flag, value in self.settings.items())


def check_batch(max_batch: int) -> None:
    at_least(1, max_batch=max_batch)
    if max_batch > MOST_BATCH:
        raise Error(f"--max-batch {max_batch} is too large", f"Give {MOST_BATCH} or less.")
