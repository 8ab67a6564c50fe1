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
class NotLowered(Caveat):
    nodes: tuple[str, ...]
    reason: str

    def seen(self) -> str:
        return f"{listing(self.nodes, 2)} was not lowered to standard operators: {self.reason}."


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


@dataclass(frozen=True)
class NotCovered(Caveat):
    outputs: tuple[str, ...]
    branches: tuple[str, ...]

    def seen(self) -> str:
        parts = [*(f"the output '{name}'" for name in self.outputs), *self.branches]
        return f"The inputs that were tried prove nothing about {listing(parts, 4)}."

    def remedy(self) -> str:
        return "Give real ones with --inputs."


@dataclass(frozen=True)
class HalfOverflow(Caveat):
    model: str
    nodes: tuple[str, ...]
    peak: float | None
    """At the first of them. None if the reference overflowed too."""

    def seen(self) -> str:
        first, *others = self.nodes
        reaches = f"reaches {self.peak:.3g}, beyond" if self.peak else "goes beyond"
        also = f", as do {len(others)} more" if others else ""
        return (
            f"{self.model} would overflow in true fp16, as on a GPU: {first} {reaches} 65504{also}."
            " A CPU hides that by computing in fp32."
        )

    def remedy(self) -> str:
        return "Keep that part in fp32."


@dataclass(frozen=True)
class NodeCrashed(Caveat):
    operator: str
    problem: str

    def seen(self) -> str:
        return f"A {self.operator} stays as it is, as ONNX Runtime failed on it: {self.problem}."


@dataclass(frozen=True)
class OpsetUpgraded(Note):
    model: str
    opset: int

    def seen(self) -> str:
        return f"Upgraded {self.model} from opset {self.opset}, as runtimes begin at 7."
