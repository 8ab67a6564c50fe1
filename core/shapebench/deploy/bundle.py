"""A bundle is a folder: `bundle.json`, and an artifact each for the fallback and the clones."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

from shapebench.deploy.routing import CloneShapes, Padding
from shapebench.errors import Error
from shapebench.serialization import fields_of, from_json, to_json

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
        document = {"bundle_version": VERSION, **fields_of(self)}
        (folder / BUNDLE).write_text(to_json(document, indent=2) + "\n", encoding="utf-8")

    @staticmethod
    def read(folder: Path) -> Bundle:
        try:
            fields = json.loads((folder / BUNDLE).read_text(encoding="utf-8-sig"))
            if fields["bundle_version"] > VERSION:
                raise Error(f"{folder} was built by a newer shapebench", "Upgrade shapebench.")
            return from_json(Bundle, {key: fields[key] for key in ("clones", "padding")})
        except (OSError, ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
            raise damaged(folder, "cannot be read") from error


def damaged(folder: Path, fault: str) -> Error:
    remedy = "Make it again with `shapebench specialize`."
    return Error(f"the bundle is damaged: {folder / BUNDLE} {fault}", remedy)
