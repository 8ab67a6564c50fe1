"""The backend `c`."""

from __future__ import annotations

import importlib
import re
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from shapebench.backend import Backend, BuildJob, Example, Feature, Notes, Probe, Resources, Session
from shapebench_tvm.backend import INSTALL, Tvm, installed_version, version_problem

_TAKEN = ("example", "math", "stdbool", "stdint", "stdio")
VERSION = "C11"
"""An artifact needs no runtime, so it is tied to no version of one."""


@dataclass(frozen=True)
class COptions:
    name: str = field(default="model", metadata={"help": "what files and symbols begin with"})
    lanes: Literal[1, 4, 8, 16] = field(
        default=8, metadata={"help": "floats in the device's vectors; 1 gives the smallest code"}
    )
    cc: str = field(default="cc", metadata={"help": "the compiler for the copy that runs here"})

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,30}", self.name) or self.name in _TAKEN:
            raise ValueError(
                f"name must be a short C identifier in lower case, and none of {', '.join(_TAKEN)}"
            )


class StaticC(Backend[COptions]):
    api_version = 1
    features = frozenset({Feature.DYNAMIC_SHAPES, Feature.BRANCHES})
    opsets = Tvm.opsets

    def probe(self) -> Probe:
        if sys.platform == "win32":
            return Probe.unavailable("it is not written for Windows", "Build in WSL.")
        if problem := version_problem(installed_version()):
            return Probe(VERSION, can_build=False, problem=problem, remedy=INSTALL)
        if missing := [name for name in (self.options.cc, "size") if not shutil.which(name)]:
            remedy = "Install gcc or clang with binutils, or name a compiler: -b c:cc=clang."
            return Probe(
                VERSION, can_build=False, problem=f"there is no {missing[0]}", remedy=remedy
            )
        return Probe(VERSION)

    def import_compiler(self) -> None:
        importlib.import_module("shapebench_tvm.static_c.build")

    def build(self, job: BuildJob, out: Path) -> Notes:
        from shapebench_tvm.static_c.build import build

        return build(job, self.options, out)

    def load(self, artifact: Path, resources: Resources) -> Session:
        from shapebench_tvm.static_c.session import CSession

        return CSession(artifact)

    def self_test(self, artifact: Path, example: Example) -> Mapping[str, str]:
        from shapebench_tvm.static_c.interface import Interface
        from shapebench_tvm.static_c.self_test import source

        return {"example.c": source(Interface.read(artifact), example)}
