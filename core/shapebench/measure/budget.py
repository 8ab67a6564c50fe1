"""How many launches a run has time for."""

import time

from shapebench.config.timing import TimingConfig


class Budget:
    """It starts with the first launch."""

    def __init__(self, timing: TimingConfig) -> None:
        self._fewest, self._seconds = timing.launches, timing.time_s or 0.0
        self._start = self._last = time.monotonic()
        self._launch_s, self.launches = 0.0, 0

    def elapsed_s(self) -> float:
        return round(time.monotonic() - self._start, 3)

    def count_launch(self) -> None:
        now = time.monotonic()
        self._launch_s, self._last, self.launches = now - self._last, now, self.launches + 1

    @property
    def is_spent(self) -> bool:
        """Another launch like the last would overrun it."""
        return self.launches >= self._fewest and self._spent_s + self._launch_s > self._seconds

    @property
    def left_s(self) -> float | None:
        if not self.launches:
            return None
        owed = (self._fewest - self.launches) * self._launch_s
        return 0.0 if self.is_spent else max(owed, self._seconds - self._spent_s)

    @property
    def done(self) -> float:
        return 0.0 if self.left_s is None else self._spent_s / (self._spent_s + self.left_s)

    @property
    def _spent_s(self) -> float:
        return self._last - self._start
