"""What fixing a graph left undone, or could not check."""

from dataclasses import dataclass

from shapebench.errors import listing
from shapebench.findings.finding import Caveat, Note


@dataclass(frozen=True)
class FailingBranch(Caveat):
    node: str
    reason: str

    def seen(self) -> str:
        return (
            f"One branch of {self.node} cannot run at these shapes, so inputs that take it fail, "
            f"as they do in the original. {self.reason}"
        )

    def remedy(self) -> str:
        return "If an input picks the branch, --freeze it."


@dataclass(frozen=True)
class NoShapeRule(Caveat):
    operators: tuple[str, ...]

    def seen(self) -> str:
        return f"No rule gives the sizes of {listing(self.operators, 4)}, so they stay open."


@dataclass(frozen=True)
class LoopsKept(Caveat):
    nodes: tuple[str, ...]
    most_nodes: int

    def seen(self) -> str:
        return (
            f"{listing(self.nodes, 4)} stays a loop: its trip count is not certain, it draws from "
            f"a seed, or it would make over {self.most_nodes:,} nodes."
        )


@dataclass(frozen=True)
class RoundingDropped(Note):
    reason: str

    def seen(self) -> str:
        return f"Dropped the rewrites that change rounding, as {self.reason}."


class RoundingUnchecked(Note):
    def seen(self) -> str:
        return "Kept the rewrites that change rounding, without a check."


@dataclass(frozen=True)
class RandomOutputs(Note):
    outputs: tuple[str, ...]

    def seen(self) -> str:
        return f"Only shapes were checked of what is random: {listing(self.outputs)}."
