"""How long to measure."""

import re
from dataclasses import dataclass, replace
from typing import Literal, cast, get_args

from shapebench.config.arrivals import FEWEST_REQUESTS, Arrivals
from shapebench.config.gate import GateConfig
from shapebench.config.keywords import at_least, one_of
from shapebench.errors import Error

Goal = Literal["latency", "memory"]

DEFAULT_S, DEFAULT_GATE_S = 20.0, 120.0
FEWEST_UNSETTLED, FEWEST_PACED = 5, 3
SECONDS = {
    **dict.fromkeys(["", "s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hour", "hours"], 3600),
}


@dataclass(frozen=True)
class TimingConfig:
    launches: int = 6
    """With `time_s`, those that are made even if they take longer, unless all is settled."""
    blocks: int = 10
    block_s: float = 0.05
    warm_up_s: float = 2.0
    seed: int = 0
    """Of the order in which rows take their turns."""
    whole_replay: bool = False
    """Replay every request of a mix, however slow the model."""
    time_s: float | None = None
    """Measure until the questions are settled, or for this long."""
    short: bool = False
    """Blocks are short, so that more launches fit, and a mix is sampled. They are no fewer: the
    median over rounds is what outvotes a machine's slow spells.
    """
    arrivals: Arrivals | None = None
    """None: a closed loop."""

    @staticmethod
    def parse(
        launches: int | None,
        requests: int | None,
        seed: int,
        quick: bool = False,
        warm_up: float = warm_up_s,
    ) -> "TimingConfig":
        at_least(1, launches=launches)
        at_least(0, warm_up=warm_up)
        usual = TimingConfig(launches=3, blocks=4) if quick else TimingConfig()
        return replace(
            usual,
            launches=launches or usual.launches,
            warm_up_s=warm_up,
            seed=seed,
            whole_replay=requests is not None,
        )

    def or_until_settled(
        self, fixed_by: str | None, time: str | float | None, gate: GateConfig, has_baseline: bool
    ) -> "TimingConfig":
        """Unless a flag has fixed the number of launches."""
        if fixed_by and time is not None:
            raise Error(f"--time and {fixed_by} both say how long to measure", "Give one of them.")
        return self if fixed_by else self.until_settled(time, gate, has_baseline)

    def until_settled(
        self, time: str | float | None, gate: GateConfig, has_baseline: bool
    ) -> "TimingConfig":
        """A gate or a limit keeps the long launches: a tail needs calls, and a sample of a mix
        may lack the few shapes that are slow.
        """
        default = DEFAULT_GATE_S if has_baseline and gate.covers("latency") else DEFAULT_S
        is_check = has_baseline or gate.max_latency_ms
        return replace(
            self if is_check else replace(self, block_s=0.015, short=True),
            launches=FEWEST_UNSETTLED if time is None else 2,
            time_s=default if time is None else parse_seconds(time),
        )

    def under(self, arrivals: Arrivals | None, gate: GateConfig) -> "TimingConfig":
        """Launches are longer, so fewer are owed. Together they have what the limits need."""
        if arrivals is None:
            return self
        fewest = max((FEWEST_REQUESTS[name] for name in gate.max_latency_ms), default=0)
        launch_s = arrivals.launch_s * self.blocks / TimingConfig.blocks
        return replace(
            self,
            launches=self.launches if self.time_s is None else min(self.launches, FEWEST_PACED),
            arrivals=replace(arrivals, launch_s=launch_s, fewest=fewest),
        )


def fixing_flag(launches: int | None, quick: bool) -> str | None:
    return "--launches" if launches is not None else "--quick" if quick else None


def parse_seconds(time: str | float) -> float:
    """`90`, `90s`, `1.5m` or `1m30s`."""
    part = r"(\d{1,9}\.?\d*|\.\d+)\s*([a-z]*)\s*"
    text = str(time).strip().lower()
    parts = re.findall(part, text) if re.fullmatch(rf"(?>{part}){{1,3}}", text) else []
    units = [unit for _, unit in parts]
    if not parts or not set(units) <= set(SECONDS) or (len(units) > 1 and "" in units):
        raise Error(f"cannot read --time {time}", "Write it as in --time 90s, or --time 2m.")
    if not (seconds := sum(float(amount) * SECONDS[unit] for amount, unit in parts)):
        raise Error("--time is 0", "Give a longer one, or --quick for a first look.")
    return seconds


@dataclass(frozen=True)
class TuningConfig:
    goal: Goal
    seconds: float
    """For each row that is tuned. No trial starts after them, but for the deciding one."""

    @staticmethod
    def parse(goal: str | None, seconds: float) -> "TuningConfig | None":
        at_least(0, tune_time=seconds)
        if goal is None:
            return None
        return TuningConfig(cast(Goal, one_of(goal, get_args(Goal), "--tune")), seconds)
