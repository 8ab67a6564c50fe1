"""The graphs that rows are built from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeVar

from shapebench.backend import Feature, Unsupported
from shapebench.check.reference import Reference
from shapebench.check.verify import NotEquivalent
from shapebench.errors import Error
from shapebench.graph.binding import Binding
from shapebench.graph.canonical import FixSettings
from shapebench.inputs.dynamic_dims import DynamicDims
from shapebench.inputs.model import LoadedModel
from shapebench.inputs.signature import InputShapes


class NotFixed(Error):
    """Our fault, and no lack of the model's or the backend's: the reference has run."""

    def __init__(self, reason: str) -> None:
        remedy = "This is a fault in shapebench; please report it."
        super().__init__("the graph could not be fixed, though the model runs", reason, remedy)


GraphKind = Literal["static", "dynamic"]


@dataclass(frozen=True, eq=False)
class GraphSpec:
    """A model at one shape, or with some dimensions kept open."""

    model: LoadedModel
    point: InputShapes
    kept: DynamicDims | None
    reference: Reference
    """What its graphs are verified against."""

    @property
    def kind(self) -> GraphKind:
        return "dynamic" if self.kept else "static"


@dataclass(frozen=True, eq=False, kw_only=True)
class PartGraph(GraphSpec):
    """A part of a generator. It brings its own shapes, and is verified together with the others."""

    point: InputShapes = field(default_factory=lambda: InputShapes({}, {}))
    kept: None = None
    reference: Reference = field(default_factory=lambda: Reference([], []))
    binding: Binding | None
    """None for the user's file as it is."""
    ranges: Mapping[str, tuple[tuple[int, ...], tuple[int, ...]]] = field(default_factory=dict)

    @property
    def kind(self) -> GraphKind:
        return "dynamic" if self.ranges else "static"


class Needs(Protocol):
    @property
    def opset(self) -> int: ...

    @property
    def features(self) -> frozenset[Feature]: ...

    @property
    def fused_operators(self) -> frozenset[str]: ...


Graph = TypeVar("Graph", bound=Needs)


def adapt_graph(
    fix: Callable[[FixSettings], Graph],
    features: frozenset[Feature],
    opsets: range,
    fused_operators: frozenset[str] = frozenset({"*"}),
) -> Graph:
    """The graph unrolled, lowered and converted to another opset, as far as a backend needs."""
    plain = fix(FixSettings())
    nearest = min(max(plain.opset, opsets.start), opsets.stop - 1)
    unroll = Feature.LOOPS in plain.features - features
    lower = frozenset() if "*" in fused_operators else plain.fused_operators - fused_operators
    opset = None if nearest == plain.opset else nearest
    settings = FixSettings(unroll_loops=unroll, opset=opset, lower=lower)
    try:
        return plain if settings == FixSettings() else fix(settings)
    except (NotEquivalent, NotFixed):
        raise
    except Error as error:
        rewritten = "loops unrolled" if unroll else "fused operators lowered"
        need = f"opset {nearest}, not {plain.opset}" if settings.opset else rewritten
        raise Unsupported(f"it needs {need}, and {error.cause}") from error
