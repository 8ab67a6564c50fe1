"""XLA, through JAX, as a shapebench backend."""

from shapebench_xla.backend import Xla

__all__ = ["Xla"]
