"""About the old model of a gate."""

from dataclasses import dataclass

from shapebench.errors import listing
from shapebench.findings.finding import Caveat, Failure

_OWN_FOLDER = "Check the old model out into a folder of its own, with its weights."


@dataclass(frozen=True)
class SameWeights(Failure):
    file: str

    def seen(self) -> str:
        return f"the baseline is the new model: it has the same graph, and reads {self.file} too."

    def remedy(self) -> str:
        return _OWN_FOLDER


@dataclass(frozen=True)
class SharedWeightFile(Caveat):
    file: str

    def seen(self) -> str:
        return f"The old model reads its weights from the new one's file, {self.file}."

    def remedy(self) -> str:
        return _OWN_FOLDER


@dataclass(frozen=True)
class OneSizeOnly(Caveat):
    dimensions: tuple[str, ...]

    def seen(self) -> str:
        names = listing(self.dimensions, 3)
        return f"Outputs were compared at one size of {names}: the old model took no other."

    def remedy(self) -> str:
        return "If it takes some, sweep them with --dim."
