"""What the commands that compare rows are told."""

from dataclasses import dataclass

from shapebench.backends.reference import for_original
from shapebench.backends.registry import BackendSpec
from shapebench.config.config import Config
from shapebench.config.gate import GateConfig
from shapebench.config.quality import QualityThresholds
from shapebench.config.threads import ThreadSweep
from shapebench.config.timing import TimingConfig


@dataclass(frozen=True, kw_only=True)
class MeasuringConfig(Config):
    named: tuple[BackendSpec, ...]
    """The backends that the user asked for, each of which must give a usable row."""
    sweep: ThreadSweep
    timing: TimingConfig
    gate: GateConfig
    quality: QualityThresholds


def with_untouched(backends: tuple[BackendSpec, ...], wanted: bool) -> tuple[BackendSpec, ...]:
    """And before them the one that runs the user's file as it is."""
    untouched = filter(None, [for_original(backends) if wanted else None])
    return tuple({str(spec): spec for spec in (*untouched, *backends)}.values())
