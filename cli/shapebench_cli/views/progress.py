"""What a command is doing, on stderr. Nothing here runs unless the command reports a step, as a
thread that redraws would take time from the row that is being measured.
"""

import math
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from shapebench.files import printable
from shapebench.progress import Advance, Progress
from shapebench_cli.views.console import console, text

if TYPE_CHECKING:
    from shapebench_cli.views.interim import InterimTables

QUIET_S = 30
"""A log gets no more than a line in this time, but for the start of a long stage."""
FRAME_S = 0.1
BAR = 24


@contextmanager
def steps() -> Iterator[Progress]:
    """On a terminal, a display that leaves nothing behind. Else a few lines."""
    errors = console(stderr=True)
    if not errors.is_interactive:
        yield _Log(errors)
        return
    with Live(console=errors, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield _Display(live)


class _Log:
    def __init__(self, out: Console) -> None:
        self._out, self._printed_at, self._stages = out, -math.inf, set[str]()

    def __call__(self, step: str) -> None:
        stage = re.sub(r" \d+", "", step)
        starts = isinstance(step, Advance) and stage not in self._stages
        self._stages.add(stage)
        if starts or time.monotonic() - self._printed_at >= QUIET_S:
            self._printed_at = time.monotonic()
            how_far = f" {_how_far(step)}" if isinstance(step, Advance) and step.done else ""
            self._out.print(text(f"{step} ...{how_far}"), soft_wrap=True)


class _Display:
    def __init__(self, live: Live) -> None:
        self._live, self._lock = live, threading.Lock()
        self._tables: InterimTables | None = None
        self._step, self._drawn_at = "", -math.inf

    def __call__(self, step: str) -> None:
        with self._lock:
            if result := getattr(step, "result", None):
                from shapebench_cli.views.interim import InterimTables  # `fix` can do without.

                self._tables = InterimTables(result, self._tables)
            elif not isinstance(step, Advance):
                self._tables = None
            if result or step != self._step or time.monotonic() - self._drawn_at >= FRAME_S:
                self._step, self._drawn_at = step, time.monotonic()
                self._draw(step)

    def _draw(self, step: str) -> None:
        # What wraps or scrolls cannot be erased. Ctrl-C echoes two characters, and we end a line.
        width, height = self._live.console.size
        lines = self._tables.lines(width, height - 2) if self._tables else []
        lines = [line.copy() for line in (*lines, _status(step, width - 3))]
        for line in lines:
            line.truncate(width, overflow="crop")
        self._live.update(Group(*lines), refresh=True)


def _status(step: str, width: int) -> Text:
    words, gauge = text(printable(step)), Text()
    if isinstance(step, Advance):
        length = min(BAR, width // 4)
        full = round(length * min(step.done, 1))
        bar = ("━" * full, "cyan"), ("─" * (length - full), "dim")
        gauge = Text.assemble("  ", *bar, f"  {_how_far(step)}")
    words.truncate(max(width - len(gauge), 10), overflow="ellipsis")
    words.append(gauge).truncate(max(width, 1))
    return words


def _how_far(step: Advance) -> str:
    if step.left_s is None:
        return f"{step.done:.0%}"
    minutes, seconds = divmod(math.ceil(max(step.left_s, 0)), 60)
    return f"{step.done:.0%}, at most {minutes}:{seconds:02} left"
