"""From models and options to all that a command needs: shapes, bindings and arrays."""

import contextlib
import copy
import functools
import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import onnx_ir as ir

from shapebench.arrays import Arrays, dtype_named, show_values
from shapebench.backend import TensorSpec
from shapebench.config.config import Config
from shapebench.config.syntax import Span
from shapebench.containers import is_container, own_shape, plain_inputs, plain_outputs
from shapebench.errors import Error
from shapebench.findings.finding import Finding
from shapebench.findings.inputs import (
    DefaultLength,
    DefaultSizes,
    FaintNoise,
    FixedSizeChanged,
    FoundByRetrying,
    GuessedFromName,
)
from shapebench.graph import interface
from shapebench.graph.binding import Binding
from shapebench.graph.canonical import ModelCannotRun, Report, canonicalize
from shapebench.graph.load import load
from shapebench.graph.shapes.state import RunNode
from shapebench.inputs import roles
from shapebench.inputs.caches import RealCache
from shapebench.inputs.computed_sizes import check_computed_sizes
from shapebench.inputs.constraints import read_constraints, turns_to_cover
from shapebench.inputs.distribution import DistributionMaker, ShapeDistribution
from shapebench.inputs.dynamic_dims import DynamicDims, true_terms
from shapebench.inputs.fitting import fitted
from shapebench.inputs.generate import FAINT, FEW, VARIANTS, Generator
from shapebench.inputs.guesses import Guess
from shapebench.inputs.index_ranges import Indices, index_ranges
from shapebench.inputs.lengths import default_lengths
from shapebench.inputs.model import LoadedModel
from shapebench.inputs.options import resolve_options
from shapebench.inputs.samples import read_samples
from shapebench.inputs.signature import InputShapes, Signature, axis_symbol, by_x
from shapebench.inputs.twins import fixed_by, in_own_names
from shapebench.inputs.variations import Variations
from shapebench.inputs.workload import WorkloadData, make_workload
from shapebench.limits import show_bytes

MOST_NEARBY = 8
MOST_CATEGORY_SETS = 256


class InputPlan:
    """Several models share one plan when they are to be compared on the same requests."""

    def __init__(self, models: Sequence[LoadedModel], config: Config, run_node: RunNode) -> None:
        self._models, self._config, self._run_node = models, config, run_node
        self._subject = next(model for model in models if model.role == "subject")
        specs, baselines = _all_inputs(models), [m for m in models if m.role == "baseline"]
        twins = plain_inputs(spec for model in baselines for spec in model.inputs)
        self._inputs = inputs = in_own_names(config.inputs, specs, twins)
        self.typed_ranges, self.nan_source = inputs.ranges, ""
        self.given = given = resolve_options(inputs, Signature(specs))
        outputs = plain_outputs(spec for model in models for spec in model.outputs)
        _refuse_frozen_containers(self._subject, given.frozen)
        samples = None
        if inputs.data:
            samples = read_samples(
                inputs.data, specs, outputs, inputs.requests, inputs.seed, inputs.in_order
            )
        self._samples = [sample.inputs for sample in samples.read] if samples else []
        # An input with a default is fed only if the user says something about it.
        named = {*given.shapes, *given.values, *(samples.read[0].inputs if samples else ())}
        needed = {
            name
            for model in models
            for name in {s.name for s in plain_inputs(model.inputs)}
            - {*interface.defaults(model.ir)}
        }
        command = config.command_line(self._subject.source.text, *config.command)
        fit = functools.partial(fitted, self._subject, run_node)
        self.signature = Signature([s for s in specs if s.name in needed | named], command, fit)
        fallback = self._example_sizes() | fixed_by(twins, specs) | {**self._subject.source.sizes}
        constraints = read_constraints([model.ir for model in models])
        self._lengths = default_lengths(self._subject.ir, constraints)
        fallback = self._lengths | fallback
        self.typed = {*given.values, *(samples.read[0].inputs if samples else ())}
        """The inputs whose values the user gave."""
        self.traffic = DistributionMaker(self.signature, inputs, given, fallback).all(samples)
        self._points = [p for each in self.traffic for p in [*each.points, *each.extremes]]
        for traffic in self.traffic:
            self._check_sizes(traffic.extremes[1])
        self._generator = Generator(self.signature, given.values, inputs.seed, {}, constraints)
        self._indices: dict[object, dict[str, Indices]] = {}

    def within(
        self, domains: Mapping[str, tuple[float, float]], nan_source: str = ""
    ) -> "InputPlan":
        """The same plan, but that it draws these inputs from these intervals.

        `nan_source` is a node that makes NaN of them all the same.
        """
        plan = self._using(replace(self._generator, domains=domains))
        plan.nan_source = "" if self._inputs.data else nan_source
        return plan

    def guessing(self, guesses: Mapping[str, Guess]) -> "InputPlan":
        """The same plan, but that it makes up these inputs in these ways."""
        return self._using(replace(self._generator, guesses=guesses))

    def remembering(self, caches: Mapping[str, RealCache]) -> "InputPlan":
        """The same plan, but that it fills these inputs from these caches."""
        return self._using(replace(self._generator, caches=caches))

    def fainter(self, names: frozenset[str]) -> "InputPlan":
        """The same plan, but that these inputs get faint noise."""
        return self._using(replace(self._generator, faint=names))

    def plain_noise(self, point: InputShapes) -> frozenset[str]:
        """The float inputs of whose scale nothing is known."""
        known = self.typed | self._generator.constraints.keys()
        return frozenset(
            name
            for name, shape in point.shapes.items()
            if "float" in self.signature.specs[name].dtype and math.prod(shape) > FEW
            if name not in known and not roles.is_mask(name)
        )

    def _using(self, generator: Generator) -> "InputPlan":
        plan = copy.copy(self)
        plan._generator = generator
        return plan

    def canonical(
        self, model: LoadedModel, point: InputShapes, kept: DynamicDims | None = None
    ) -> tuple[ir.Model, Report]:
        """A copy of the model at these shapes, to learn its sizes from. It is not verified."""
        graph = load(model.source.path)
        return graph, canonicalize(graph, self.binding(model, point, kept), self._run_node)

    def check_computed_sizes(self) -> None:
        """Modest inputs can make huge tensors, and the graph knows it before any run."""
        for traffic, model in itertools.product(self.traffic, self._models):
            largest, workload = traffic.extremes[1], functools.partial(self.workload, traffic)
            limits = self._inputs.limits
            check_computed_sizes(model, largest.shapes, workload, limits, self._run_node)

    def only_shape(self) -> InputShapes:
        """For a command that makes one graph."""
        point = self.traffic[0].fixed
        if point is None or len(self.traffic) > 1:
            remedy = "Give one size for each dimension; --keep leaves one open."
            raise Error(
                f"`{self._config.command[0]}` takes one shape, not a sweep or a mix", remedy
            )
        return point

    def findings(self) -> Iterator[Finding]:
        """What was assumed or changed on the user's behalf, and what looks wrong."""
        yield from (notice for each in self.traffic for notice in each.notices)
        if defaulted := dict.fromkeys(s for point in self._points for s in point.defaulted):
            yield DefaultSizes(tuple(defaulted))
        for name, terms in self.signature.terms.items():
            for axis, term in enumerate(terms):
                sizes = {point.shapes[name][axis] for point in self._points} - {term}
                if isinstance(term, int) and sizes:
                    yield FixedSizeChanged(name, axis, term, tuple(sorted(sizes)))
        masks = filter(None, (roles.mask_warning(self.signature, p) for p in self._points))
        yield from itertools.islice(masks, 1)
        yield from self._about_values()

    def _about_values(self) -> Iterator[Finding]:
        point, generator = self.traffic[0].fixed or self.traffic[0].extremes[1], self._generator
        said = {*self.typed, *self.given.shapes}
        for name in point.shapes:
            if (symbol := axis_symbol(name, 0)) in self._lengths.keys() - self._inputs.dims.keys():
                yield from [DefaultLength(name, point.sizes[symbol])] * (name not in said)
        made = [name for name in point.shapes if name not in self.typed and self._config.verify]
        named = [name for name in made if generator.guessed_from_name(name, point)]
        for kind, names in ((GuessedFromName, named), (FoundByRetrying, list(generator.guesses))):
            if names:
                feeds = self._feeds(self.traffic[0].extremes[0], point, {}, 0)
                yield kind({name: show_values(feeds[name]) for name in names})
        if generator.faint:
            yield FaintNoise(tuple(sorted(generator.faint)), FAINT)

    def kept(self, everything: bool = False) -> DynamicDims | None:
        """The dimensions of --keep and those that vary; without --keep, `everything` or none."""
        return self._open(self._inputs.keep, everything)

    def declared_open(self) -> DynamicDims | None:
        return self._open((), everything=True)

    def _open(self, names: Sequence[str], everything: bool) -> DynamicDims | None:
        typed = {
            name: tuple(size if isinstance(size, str) else 0 for size in sweep[0])
            for name, sweep in self.given.shapes.items()
        }
        terms = true_terms(self.signature, self._points, typed)
        parts = {
            n: [p for t in shape for p in self.signature.parts(t)] for n, shape in terms.items()
        }
        symbols = {symbol for listed in parts.values() for symbol in listed}
        keep = {symbol for name in names for symbol in parts.get(name, [name])}
        if everything and not keep:
            keep = symbols - {symbol for name in self.given.frozen for symbol in parts[name]}
        keep |= {s for s in symbols if len({point.sizes.get(s) for point in self._points}) > 1}
        kept = DynamicDims.of(self.signature, terms, keep, self._points[0])
        return kept if kept.symbols else None

    def binding(
        self, subject: LoadedModel, point: InputShapes, kept: DynamicDims | None = None
    ) -> Binding:
        shapes = kept.for_graph() if kept else point.shapes
        own = {spec.name: spec for spec in subject.inputs}
        fed = own.keys() - self.given.frozen
        frozen = InputShapes({n: point.shapes[n] for n in own.keys() - fed}, point.sizes)
        return Binding(
            {name: own_shape(own[name], shape) for name, shape in shapes.items() if name in fed},
            self._generator.feeds(frozen, {}, {}),
            keep_defaults=self._config.keep_defaults,
        )

    def fed(self, subject: LoadedModel) -> tuple[TensorSpec, ...]:
        """The inputs that a model gets when it is run as it is."""
        return tuple(spec for spec in subject.inputs if spec.name in self.signature.specs)

    def ranges(self, kept: DynamicDims) -> dict[str, tuple[tuple[int, ...], tuple[int, ...]]]:
        """The smallest and the largest shape of each input that has open dimensions."""
        spans = self.built_spans(kept)
        low = kept.at({symbol: span.low for symbol, span in spans.items()}).shapes
        high = kept.at({symbol: span.high for symbol, span in spans.items()}).shapes
        open_inputs = (n for n, terms in kept.terms.items() if str in map(type, terms))
        return {name: (low[name], high[name]) for name in open_inputs}

    def spans(self, kept: DynamicDims) -> dict[str, Span]:
        return kept.spans(self._inputs.ranges, self._to_take(kept))

    def built_spans(self, kept: DynamicDims) -> dict[str, Span]:
        return kept.affordable(self._inputs.ranges, self._to_take(kept))

    def check_batches(self, kept: DynamicDims) -> None:
        for point in self._to_take(kept)[len(self._points) :]:
            self._check_sizes(point)

    def _to_take(self, kept: DynamicDims) -> list[InputShapes]:
        count = self._inputs.max_batch
        largest = [kept.joined(each.extremes[1], count) for each in self.traffic if count > 1]
        return [*self._points, *largest]

    def workload(self, traffic: ShapeDistribution) -> WorkloadData:
        feeds = functools.partial(self._feeds, traffic.extremes[0])
        return make_workload(traffic, feeds, self._inputs.seed)

    def nearby(self, point: InputShapes, kept: DynamicDims) -> Iterator[tuple[InputShapes, Arrays]]:
        """Requests at other shapes than `point`, the best first. Not all of them will run."""
        near = kept.nearby(point, self.spans(kept))
        return self.requests_at(itertools.islice(near, MOST_NEARBY))

    def requests_at(self, points: Iterable[InputShapes]) -> Iterator[tuple[InputShapes, Arrays]]:
        for point in points:
            try:
                self._check_sizes(point)
                yield point, self._feeds(point, point, {}, 0)
            except Error:  # A --value does not fit there, or the model cannot run there.
                continue

    def sets_at(self, point: InputShapes) -> list[Arrays]:
        """One made-up set of each variant."""
        return [self._feeds(point, point, {}, number) for number in range(VARIANTS)]

    def stream(self, traffic: ShapeDistribution, count: int) -> list[Arrays]:
        """Requests of one shape: the user's samples in their order, over and over."""
        point, given = traffic.extremes[0], itertools.cycle(self._samples or [{}])
        return [self._feeds(point, point, next(given), VARIANTS * n) for n in range(count)]

    def outside_domains(self, point: InputShapes) -> list[Arrays]:
        """The ordinary noise that `within` or `fainter` keeps out, if they do."""
        narrowed = self._generator.domains or self._generator.faint
        return self.within({}).fainter(frozenset()).sets_at(point)[:1] if narrowed else []

    def widened(self, point: InputShapes) -> Arrays:
        return self._generator.widened(self._feeds(point, point, {}, VARIANTS))

    def variations(self, smallest: InputShapes) -> Variations:
        fixed, constraints = self.given.values.keys(), self._generator.constraints
        return Variations(fixed, self._ranges(smallest), self._inputs.seed, constraints)

    def categories(self, model: LoadedModel, point: InputShapes) -> list[Arrays]:
        """Sets that go through the categories and words that this one model knows."""
        constraints = read_constraints([model.ir])
        generator, indices = replace(self._generator, constraints=constraints), self._ranges(point)
        count = min(turns_to_cover(constraints, point.shapes), MOST_CATEGORY_SETS)
        return [generator.feeds(point, indices, {}, number) for number in range(count)]

    def _feeds(
        self, smallest: InputShapes, point: InputShapes, given: Arrays, number: int
    ) -> Arrays:
        # Made-up indices must suit a whole mix. The user's own are judged at their own shape.
        return self._generator.feeds(
            point, self._ranges(point if given else smallest), given, number
        )

    def _check_sizes(self, point: InputShapes) -> None:
        for name, shape in point.shapes.items():
            self._check_size(f"input '{name}'", shape, self.signature.specs[name].dtype)

    def _check_size(self, what: str, shape: Sequence[int], dtype: str) -> None:
        size = math.prod(shape) * max(1, dtype_named(dtype).itemsize)
        said = f"{what} at {by_x(shape)} would take {show_bytes(size)}"
        self._inputs.limits.check("tensor", size, said)

    def _ranges(self, point: InputShapes) -> dict[str, Indices]:
        if point.key not in self._indices:
            merged: dict[str, Indices] = {}
            for subject in self._models:
                found = index_ranges(subject.ir, point.shapes, trust_annotations=False)
                if None in found.values():  # A table's size depends on the shapes.
                    with contextlib.suppress(ModelCannotRun):  # A real run will tell.
                        model, _ = self.canonical(subject, point)
                        found = index_ranges(model, point.shapes, trust_annotations=True)
                merged |= {n: r & merged.get(n, r) for n, r in found.items() if r}
            self._indices[point.key] = merged
        return self._indices[point.key]

    def _example_sizes(self) -> dict[str, int]:
        """A kept dimension needs no size from the user, but verifying needs one."""
        if not self._config.guess_kept_sizes:
            return {}
        terms = [t for name in self._inputs.keep for t in self.signature.terms.get(name, [name])]
        symbols = [symbol for term in terms for symbol in self.signature.parts(term)]
        known = {s: n[0] for s, n in self._inputs.dims.items() if isinstance(n, list)}
        sizes = self.signature.examples(symbols, known)
        sizes |= {symbol: 2 for symbol in sizes if self.signature.is_batch(symbol)}
        for symbol, span in self._inputs.ranges.items():
            if symbol in sizes:
                sizes[symbol] = min(max(sizes[symbol], span.low), span.high)
        return sizes


def _all_inputs(subjects: Sequence[LoadedModel]) -> list[TensorSpec]:
    specs: dict[str, TensorSpec] = {}
    for spec in (spec for subject in subjects for spec in subject.inputs):
        if (first := specs.setdefault(spec.name, spec)).dtype != spec.dtype:
            cause = f"input '{spec.name}' is {first.dtype} in one model, {spec.dtype} in the other"
            raise Error(cause, "Convert it with its inputs' types kept, or run the two apart.")
    return plain_inputs(specs.values())


def _refuse_frozen_containers(model: LoadedModel, frozen: Collection[str]) -> None:
    for spec in filter(is_container, model.inputs):
        if any(part.name in frozen for part in plain_inputs([spec])):
            cause = f"--freeze takes tensors, and '{spec.name}' is a {spec.dtype}"
            raise Error(cause, "Use --value, which leaves it an input.")
