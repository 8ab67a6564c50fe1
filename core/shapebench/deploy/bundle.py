"""A bundle is a folder: `bundle.json`, and an artifact each for the fallback and the clones."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from shapebench.deploy.routing import CloneShapes, Padding
from shapebench.deploy.versioned import UNREADABLE, read_versioned, write_versioned
from shapebench.errors import Error
from shapebench.serialization import from_json

VERSION = 1
BUNDLE = "bundle.json"
FALLBACK = "fallback"


def clone_folder(place: int) -> str:
    return f"clone-{place + 1}"


@dataclass(frozen=True)
class Bundle:
    clones: tuple[CloneShapes, ...] = ()
    padding: Padding | None = None

    def folders(self) -> list[str]:
        return [FALLBACK, *map(clone_folder, range(len(self.clones)))]

    def write(self, folder: Path) -> None:
        write_versioned(folder / BUNDLE, VERSION, self)

    @staticmethod
    def read(folder: Path) -> Bundle:
        try:
            fields = read_versioned(folder / BUNDLE, VERSION)
            return from_json(Bundle, {key: fields[key] for key in ("clones", "padding")})
        except UNREADABLE as error:
            raise damaged(folder, "cannot be read") from error


def damaged(folder: Path, fault: str) -> Error:
    remedy = "Make it again with `shapebench specialize`."
    return Error(f"the bundle is damaged: {folder / BUNDLE} {fault}", remedy)
