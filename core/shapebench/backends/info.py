"""A backend as its worker describes it. The parent never imports a backend's code."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from shapebench.backend import Feature, Probe
from shapebench.backends.registry import BackendSpec


@dataclass(frozen=True)
class BackendInfo:
    spec: BackendSpec
    probe: Probe
    features: frozenset[Feature] = frozenset()
    opsets: range = range(0)
    precision: str = "fp32"
    ahead_of_time: bool = True
    options: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For each option, its `value`, what it `takes`, and its `help`."""
    source: str = ""
    """A hash of the code that makes its artifacts."""
    containers: bool = False
    fused_operators: frozenset[str] = frozenset()
    imports_compiler: bool = False
    kernels_by: str | None = None
    times_kernels: bool = False
    tests_itself: bool = False
    target: str | None = None
    """Of a remote host, if this machine builds for it."""
