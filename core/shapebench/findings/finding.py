"""What every finding has, and the record that stands for it in a result."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from shapebench.serialization import fields_of, to_json

Level = Literal["failure", "warning", "note"]


@dataclass(frozen=True)
class FindingRecord:
    """One of the sentences in `failures`, `warnings` or `notes`, with the data behind it."""

    level: Level
    kind: str
    text: str
    subject: str | None = None
    """The id of the row, or the label of the model, that the text begins with."""
    remedy: str | None = None
    data: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Finding(ABC):
    level: ClassVar[Level]

    subject: str | None = field(default=None, kw_only=True)

    @abstractmethod
    def seen(self) -> str: ...

    def remedy(self) -> str:
        return ""

    def __str__(self) -> str:
        return f"{f'{self.subject}: ' if self.subject else ''}{self.seen()} {self.remedy()}".strip()

    @classmethod
    def kind(cls) -> str:
        return re.sub(r"(?<=.)(?=[A-Z])", "_", cls.__name__).lower()

    def record(self) -> FindingRecord:
        data = json.loads(to_json(fields_of(self)))
        subject = data.pop("subject")
        return FindingRecord(
            self.level, self.kind(), str(self), subject, self.remedy() or None, data
        )


class Failure(Finding):
    """The command exits with 1."""

    level = "failure"


class Caveat(Finding):
    """A warning: the answer may be less true than it looks."""

    level = "warning"


class Note(Finding):
    level = "note"


def records(findings: Iterable[Finding]) -> tuple[FindingRecord, ...]:
    """What several stages have each found is told once."""
    return tuple({str(each): each.record() for each in findings}.values())


def sentences(found: Iterable[FindingRecord], level: Level) -> tuple[str, ...]:
    return tuple(each.text for each in found if each.level == level)
