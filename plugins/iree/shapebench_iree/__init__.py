"""IREE as a shapebench backend."""

from shapebench_iree.backend import Iree

__all__ = ["Iree"]
