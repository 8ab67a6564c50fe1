"""Which shapes to time: one, a sweep of several, or a mix from samples, a range or a log."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from shapebench.config.inputs import InputConfig
from shapebench.config.syntax import Size, Span
from shapebench.errors import Error, listing
from shapebench.findings.finding import Finding
from shapebench.findings.inputs import IgnoredColumns
from shapebench.inputs.options import InputOptions
from shapebench.inputs.samples import Sample, Samples
from shapebench.inputs.signature import InputShapes, Signature, Term, by_x, size_at
from shapebench.inputs.workload_log import Cells, read_log
from shapebench.tally import spread

Kind = Literal["shape", "samples", "range", "log"]
Dims = Mapping[str, int | Span]
Shapes = Mapping[str, tuple[Size, ...]]


@dataclass(frozen=True)
class ShapeDistribution:
    """The shapes of one workload."""

    id: str
    kind: Kind
    points: Sequence[InputShapes]
    """One for each request of a replay, or the one shape that is timed over and over."""
    extremes: Sequence[InputShapes]
    """The smallest and the largest, even if the replay has not drawn them."""
    samples: Sequence[Sample] = ()
    """The user's data for each point; at one shape, for each set that is checked."""
    total: int | None = None
    """The requests in the log or folder."""
    distinct: int | None = None
    """The different shapes in it, if that is known."""
    notices: Sequence[Finding] = ()
    shares: Mapping[object, float] = field(default_factory=dict)
    """In a mix, by each point's key, its true share of all requests."""

    @property
    def fixed(self) -> InputShapes | None:
        """The shape of every request, if they share one."""
        shapes = {point.key for point in [*self.points, *self.extremes]}
        return self.points[0] if len(shapes) == 1 else None


@dataclass(frozen=True)
class DistributionMaker:
    signature: Signature
    config: InputConfig
    given: InputOptions
    fallback: Mapping[str, int]
    """Sizes for the symbols that nothing else settles."""

    def all(self, samples: Samples | None) -> list[ShapeDistribution]:
        grid = list(self._grid())
        mixes = {
            "--inputs": samples is not None,
            "--workload": self.config.log is not None,
            "a range": any(self._spans(*cell) for cell in grid),
        }
        if sum(mixes.values()) > 1:
            both = " and ".join(flag for flag, used in mixes.items() if used)
            raise Error(f"{both} each say which shapes to run", "Give only one of them.")
        made = [self._make(dims, shapes, samples) for dims, shapes in grid]
        return list({traffic.id: traffic for traffic in made}.values())

    def _grid(self) -> Iterator[tuple[Dims, Shapes]]:
        """Dimensions multiply. Inputs with several shapes step through them together."""
        dims, shapes = self.config.dims, self.given.shapes
        counts = {name: len(sweep) for name, sweep in shapes.items() if len(sweep) > 1}
        if len(set(counts.values())) > 1:
            told = listing(f"{name} {count}" for name, count in counts.items())
            raise Error(f"inputs have different numbers of shapes: {told}", "Give each as many.")
        choices: list[Sequence[int | Span]] = [
            [sizes] if isinstance(sizes, Span) else sizes for sizes in dims.values()
        ]
        steps = max(counts.values(), default=1)
        total = math.prod(map(len, choices)) * steps
        self.config.limits.check("sweep", total, f"the sweep has {total:,} shapes")
        for sizes in itertools.product(*choices):
            for step in range(steps):
                stepped = {name: sweep[step % len(sweep)] for name, sweep in shapes.items()}
                yield dict(zip(dims, sizes, strict=True)), stepped

    def _make(self, dims: Dims, shapes: Shapes, samples: Samples | None) -> ShapeDistribution:
        if samples:
            return self._from_samples(dims, shapes, samples)
        if self.config.log:
            return self._from_log(dims, shapes)
        if self._spans(dims, shapes):
            return self._from_ranges(dims, shapes)
        point = self._settle(dims, shapes)
        return ShapeDistribution(self.signature.label(point), "shape", [point], [point, point])

    def _settle(self, dims: Dims, shapes: Shapes, drawn: Mapping[object, int] = {}) -> InputShapes:
        def term(key: object, size: Size) -> Term:
            return drawn[key] if isinstance(size, Span) else size

        sizes = {name: int(term(name, size)) for name, size in dims.items()}
        settled = {
            name: tuple(term(self._tie(name, axis, size), size) for axis, size in enumerate(shape))
            for name, shape in shapes.items()
        }
        for name, value in self.given.values.items():
            declared = self.signature.terms.get(name)
            sized = [size_at(t, sizes) for t in declared or ()]
            fits = declared is None or (
                len(declared) == value.ndim
                and all(n in (None, size) for n, size in zip(sized, value.shape, strict=True))
            )
            if fits:
                settled.setdefault(name, value.shape)
        return self.signature.settle(sizes, settled, self.fallback)

    def _tie(self, name: str, axis: int, size: Size) -> object:
        """Axes take the same draw if they have one symbol, or no symbol but one place and range."""
        declared = self.signature.specs[name].shape or ()
        label = declared[axis] if axis < len(declared) else None
        return (label if isinstance(label, str) else axis, size)

    def _spans(self, dims: Dims, shapes: Shapes) -> dict[object, Span]:
        spans: dict[object, Span] = {n: size for n, size in dims.items() if isinstance(size, Span)}
        for name, shape in shapes.items():
            sizes = enumerate(shape)
            spans |= {self._tie(name, a, size): size for a, size in sizes if isinstance(size, Span)}
        return spans

    def _from_ranges(self, dims: Dims, shapes: Shapes) -> ShapeDistribution:
        spans, random = self._spans(dims, shapes), np.random.default_rng(self.config.seed)
        # Even steps through each range, paired at random, cover it better than free draws.
        steps = (np.arange(self.config.requests) + 0.5) / self.config.requests
        columns = {
            key: [span.low + int(s * (span.high - span.low + 1)) for s in random.permutation(steps)]
            for key, span in spans.items()
        }
        draws = [
            {key: sizes[n] for key, sizes in columns.items()} for n in range(self.config.requests)
        ]
        ends = [{k: getattr(span, end) for k, span in spans.items()} for end in ("low", "high")]
        points = [self._settle(dims, shapes, drawn) for drawn in [*ends, *draws]]
        share = 1 / math.prod(span.high - span.low + 1 for span in spans.values())
        shares: dict[object, float] = {point.key: share for point in points}
        return ShapeDistribution(
            _typed(dims, shapes), "range", points[2:], points[:2], shares=shares
        )

    def _from_log(self, dims: Dims, shapes: Shapes) -> ShapeDistribution:
        path = self.config.log
        assert path is not None
        log = read_log(path, self.signature)
        if twice := [name for name in log.columns if name in dims or name in shapes]:
            raise Error(f"{twice[0]} is given by a flag and by {path}", "Leave out the flag.")

        def settle(cells: Cells) -> InputShapes:
            named = dict(zip(log.columns, cells, strict=True))
            sizes = {name: named.pop(name)[0] for name in self.signature.symbols if name in named}
            return self._settle({**dims, **sizes}, {**shapes, **named})

        tally, drawn = log.tally, spread(log.tally.weights, self.config.requests)
        points = {cells: settle(cells) for cells in drawn}
        ignored = [IgnoredColumns(path.name, tuple(log.ignored))] if log.ignored else []
        return ShapeDistribution(
            id=f"{path.stem} {_typed(dims, shapes)}".strip(),
            kind="log",
            points=[points[cells] for cells in drawn],
            extremes=[settle(cells) for cells in tally.extremes()],
            total=tally.total,
            shares={p.key: tally.weights[cells] / tally.total for cells, p in points.items()},
            distinct=len(tally.weights) if tally.exact else None,
            notices=[*ignored, *log.notices],
        )

    def _from_samples(self, dims: Dims, shapes: Shapes, samples: Samples) -> ShapeDistribution:
        points = [self._settle_sample(dims, shapes, sample) for sample in samples.read]
        ends = [extreme(points, key=lambda point: point.elements) for extreme in (min, max)]
        distinct = len({point.key for point in points})
        if distinct == 1 and (not samples.folder or samples.total == 1):
            return ShapeDistribution(
                self.signature.label(points[0]), "shape", points[:1], ends, samples.read
            )
        source = samples.folder or self.config.data[0]
        # Among some of a folder, a shape's first appearance says only that it exists.
        luck, counts = len(points) < samples.total, Counter(point.key for point in points)
        turns = [number % len(points) for number in range(self.config.requests)]
        return ShapeDistribution(
            id=f"{source.resolve().stem} {_typed(dims, shapes)}".strip(),
            kind="samples",
            points=[points[turn] for turn in turns],
            extremes=ends,
            samples=[samples.read[turn] for turn in turns],
            total=samples.total,
            shares={k: max((n - luck) / len(points), 1 / samples.total) for k, n in counts.items()},
            distinct=distinct if len(points) == samples.total else None,
        )

    def _settle_sample(self, dims: Dims, shapes: Shapes, sample: Sample) -> InputShapes:
        real = {name: array.shape for name, array in sample.inputs.items()}
        point = self._settle(dims, {**shapes, **real})
        for name, shape in real.items():
            declared = self.signature.terms.get(name, ())
            typed: Sequence[Size | None] = [term if term in dims else None for term in declared]
            typed = shapes.get(name, typed)
            wanted = [size_at(t, point.sizes) if isinstance(t, int | str) else None for t in typed]
            if typed and (
                len(wanted) != len(shape)
                or any(size not in (None, n) for size, n in zip(wanted, shape, strict=True))
            ):
                cause = f"'{name}' in --inputs is {by_x(shape)}, which --dim or --shape contradicts"
                raise Error(cause, "Leave out the flag: the data gives the shape.")
        return point


def _typed(dims: Dims, shapes: Shapes) -> str:
    named = [f"{name}={size}" for name, size in dims.items()]
    return " ".join(sorted(named) + sorted(f"{n}={by_x(shape)}" for n, shape in shapes.items()))
