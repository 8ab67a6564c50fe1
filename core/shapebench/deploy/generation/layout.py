"""A generator is a folder: `generator.json`, and an artifact for each of its parts."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from shapebench.deploy.generation.wiring import Wiring
from shapebench.errors import Error
from shapebench.serialization import fields_of, from_json, to_json

VERSION = 1
GENERATOR = "generator.json"

Role = Literal["encoder", "first", "chunk", "step"]
"""`first` starts a generation with no cache, and `chunk` only fills the cache."""


@dataclass(frozen=True)
class Part:
    role: Role
    tokens: int | None = None
    """How many a call takes, if that is fixed."""
    slots: int | None = None
    """The tokens that its static cache has room for."""

    @property
    def folder(self) -> str:
        return self.role if self.slots is None else f"{self.role}-{self.slots}"


@dataclass(frozen=True)
class Layout:
    wiring: Wiring
    parts: tuple[Part, ...]
    """By their slots, within a role."""
    cache_size: int | None = None
    """The most tokens of a static cache. None: the cache grows."""
    in_place: bool = False
    """Its operators can use one buffer for a past and its present."""

    def write(self, folder: Path) -> None:
        document = {"generator_version": VERSION, **fields_of(self)}
        (folder / GENERATOR).write_text(to_json(document, indent=2) + "\n", encoding="utf-8")

    @staticmethod
    def read(folder: Path) -> Layout:
        try:
            fields = json.loads((folder / GENERATOR).read_text(encoding="utf-8-sig"))
            if fields["generator_version"] > VERSION:
                raise Error(f"{folder} was built by a newer shapebench", "Upgrade shapebench.")
            if not any(part["role"] == "step" for part in fields["parts"]):
                raise ValueError("no step")
            return from_json(Layout, fields)
        except (OSError, ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
            cause = f"the generator is damaged: {folder / GENERATOR} cannot be read"
            raise Error(cause, "Make it again with `shapebench generate -o`.") from error
