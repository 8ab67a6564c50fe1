"""How long to measure."""

from dataclasses import dataclass, replace
from typing import Literal, cast, get_args

from shapebench.config.keywords import at_least, one_of

Goal = Literal["latency", "memory"]


@dataclass(frozen=True)
class TimingConfig:
    launches: int = 6
    blocks: int = 10
    block_s: float = 0.05
    warm_up_s: float = 2.0
    seed: int = 0
    """Of the order in which rows take their turns."""
    whole_replay: bool = False
    """Replay every request of a mix, however slow the model."""

    @staticmethod
    def parse(
        launches: int | None,
        requests: int | None,
        seed: int,
        quick: bool = False,
        warm_up: float = warm_up_s,
        time: str | float | None = None,
        gate: bool = False,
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
