"""A generator is a folder: `generator.json`, and an artifact for each of its parts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from shapebench.deploy.generation.wiring import Wiring
from shapebench.deploy.manifest import Manifest
from shapebench.deploy.versioned import UNREADABLE, read_versioned, write_versioned
from shapebench.errors import Error
from shapebench.serialization import from_json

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
        write_versioned(folder / GENERATOR, VERSION, self)

    @staticmethod
    def read(folder: Path) -> Layout:
        try:
            fields = read_versioned(folder / GENERATOR, VERSION)
            return from_json(Layout, fields)
        except UNREADABLE as error:
            raise damaged(folder, "cannot be read") from error

    def check(self, folder: Path, manifests: Sequence[Manifest]) -> None:
        """That its wiring feeds every input of these parts, and that they give what it reads."""
        wiring, steps = self.wiring, [part for part in self.parts if part.role == "step"]
        fed = {wiring.tokens, wiring.mask, wiring.positions, wiring.cache_position, wiring.branch}
        fed |= {
            *wiring.constants,
            *wiring.from_encoder,
            *(t.past for t in wiring.cache + wiring.cross),
        }
        fits = steps and all((part.slots is None) == (self.cache_size is None) for part in steps)
        for part, manifest in zip(self.parts, manifests, strict=True):
            read = {each.present for each in wiring.cache} | (
                {wiring.logits} if part in steps else set()
            )
            is_fed = {spec.name for spec in manifest.inputs} <= fed
            gives = read <= {spec.name for spec in manifest.outputs}
            fits = fits and (part.role == "encoder" or (is_fed and gives))
        if not fits or (self.cache_size or 0) > (steps[-1].slots or 0) + 1:
            raise damaged(folder, "does not match its graphs")


def damaged(folder: Path, fault: str) -> Error:
    remedy = "Make it again with `shapebench generate -o`."
    return Error(f"the generator is damaged: {folder / GENERATOR} {fault}", remedy)
