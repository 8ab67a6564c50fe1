"""Core ML as a shapebench backend."""

from shapebench_coreml.backend import CoreMl

__all__ = ["CoreMl"]
