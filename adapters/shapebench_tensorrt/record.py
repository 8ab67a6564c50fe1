"""What an artifact says about its engine."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

PLAN = "model.plan"
_FILE = "tensorrt.json"


@dataclass(frozen=True)
class Record:
    tensorrt: str
    gpu: str
    precision: str
    inputs: dict[str, str]
    """The engine's name for each input of the graph."""
    outputs: list[str]
    plan_bytes: int
    version: int = 1

    @classmethod
    def read(cls, artifact: Path) -> "Record":
        return cls(**json.loads((artifact / _FILE).read_text(encoding="utf-8")))

    def write(self, artifact: Path) -> None:
        (artifact / _FILE).write_text(json.dumps(asdict(self), indent=2), encoding="utf-8")
