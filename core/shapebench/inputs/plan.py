"""From models and options to all that a task needs: shapes, bindings and arrays."""

import functools
import itertools
import math
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from shapebench.arrays import Arrays, dtype_named
from shapebench.backend import TensorSpec
from shapebench.errors import Error, listing
from shapebench.graph import interface
from shapebench.graph.binding import Binding
from shapebench.graph.canonical import canonicalize
from shapebench.graph.load import load, weight_locations
from shapebench.graph.nodes import label, static_shape
from shapebench.inputs import roles
from shapebench.inputs.distribution import DistributionMaker, ShapeDistribution
from shapebench.inputs.dynamic_dims import DynamicDims, true_terms
from shapebench.inputs.generate import Generator
from shapebench.inputs.index_ranges import Indices, index_ranges
from shapebench.inputs.options import InputOptions, read_options
from shapebench.inputs.samples import read_samples
from shapebench.inputs.signature import InputShapes, Signature, by_x, example_size
from shapebench.inputs.source import Source
from shapebench.inputs.syntax import Span
from shapebench.inputs.workload import WorkloadData, make_workload
from shapebench.limits import Limits

DEFAULT_REQUESTS = 400
MOST_NEARBY = 8
MODEST_SIZE, MODEST_ELEMENTS = 2048, 2**20


@dataclass(frozen=True)
class LoadedModel:
    """A model as the user has it. Nothing may change `model`: a fix loads its own copy."""

    source: Source
    model: ir.Model
    variant: str | None = None
    """Its name, if it stands beside the user's model as a lossy version of that."""
    converted: bool = False
    """We made it, with `--precision`."""

    @staticmethod
    def open(source: Source, limits: Limits = Limits()) -> "LoadedModel":  # noqa: B008
        return LoadedModel(source, load(source.path, limits))

    @functools.cached_property
    def inputs(self) -> tuple[TensorSpec, ...]:
        return interface.input_specs(self.model)

    @functools.cached_property
    def outputs(self) -> tuple[TensorSpec, ...]:
        return interface.output_specs(self.model)

    @functools.cached_property
    def files(self) -> list[Path]:
        """The model's own, then those of its external weights."""
        path = self.source.path
        return [path, *(path.parent / location for location in sorted(weight_locations(path)))]

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in self.files)


class InputPlan:
    """Several subjects share one plan when they are to be compared on the same requests."""

    def __init__(
        self,
        subjects: Sequence[LoadedModel],
        options: InputOptions,
        task: str,
        requests: int = DEFAULT_REQUESTS,
    ) -> None:
        self.subjects, self._task, self._flags = subjects, task, _flags(options)
        specs = _all_inputs(subjects)
        self.given = given = read_options(options, Signature(specs))
        outputs = [spec for subject in subjects for spec in subject.outputs]
        given.limits.check("requests", requests, f"--requests is {requests:,}")
        samples = None
        if given.data:
            samples = read_samples(given.data, specs, outputs, requests, given.seed)
        # An input with a default is fed only if the user says something about it.
        named = {*given.shapes, *given.values, *(samples.read[0].inputs if samples else ())}
        needed = {s.name for each in subjects for s in each.inputs} - set.intersection(
            *(set(interface.defaults(subject.model)) for subject in subjects)
        )
        command = self.command(task, subjects[0])
        self.signature = Signature([s for s in specs if s.name in needed | named], command)
        fallback = {**self._example_sizes(), **subjects[0].source.sizes}
        self.traffic = DistributionMaker(self.signature, given, fallback, requests).all(samples)
        self._points = [p for each in self.traffic for p in [*each.points, *each.extremes]]
        for traffic in self.traffic:
            self._check_sizes(traffic.extremes[1])
        self._generator = Generator(self.signature, given.values, given.seed)
        self._indices: dict[object, dict[str, Indices]] = {}

    def command(self, task: str, subject: LoadedModel, *flags: str) -> str:
        """A command line for the same inputs."""
        return shlex.join(["shapebench", task, subject.source.text, *self._flags, *flags])

    def check_computed_sizes(self) -> None:
        """Modest inputs can make huge tensors, as attention squares a length. A run would take
        all the machine's memory to find that out, and the graph knows it beforehand.
        """
        for point in (traffic.extremes[1] for traffic in self.traffic):
            sizes = [size for shape in point.shapes.values() for size in shape]
            if max(sizes, default=0) > MODEST_SIZE or point.elements > MODEST_ELEMENTS:
                model = load(self.subjects[0].source.path)
                canonicalize(model, self.binding(self.subjects[0], point))
                for node, value in ((n, v) for n in model.graph.all_nodes() for v in n.outputs):
                    if value.dtype and (shape := static_shape(value)):
                        name = interface.dtype_name(value.dtype)
                        self._check_size(f"the output of {label(node)}", shape, name)

    def only_shape(self) -> InputShapes:
        """For a task that makes one graph."""
        point = self.traffic[0].fixed
        if point is None or len(self.traffic) > 1:
            remedy = "Give one size for each dimension; --keep leaves one open."
            raise Error(f"`{self._task}` takes one shape, not a sweep or a mix", remedy)
        return point

    def notices(self) -> list[str]:
        """What was assumed or changed on the user's behalf."""
        defaulted = dict.fromkeys(s for point in self._points for s in point.defaulted)
        told = [notice for each in self.traffic for notice in each.notices]
        if defaulted:
            told.append(f"Took {listing(f'{s}=1' for s in defaulted)}, as no size was given.")
        for name, terms in self.signature.terms.items():
            for axis, term in enumerate(terms):
                sizes = {point.shapes[name][axis] for point in self._points} - {term}
                if isinstance(term, int) and sizes:
                    change = f"from {term} to {listing(map(str, sorted(sizes)), 3)}"
                    told.append(f"Changed axis {axis} of {name}, a fixed size, {change}.")
        return list(dict.fromkeys(told))

    def warnings(self) -> list[str]:
        found = filter(None, (roles.mask_warning(self.signature, p) for p in self._points))
        return list(itertools.islice(found, 1))

    def kept(self, everything: bool = False) -> DynamicDims | None:
        """The dimensions of --keep and those that vary; without --keep, `everything` or none."""
        typed = {
            name: tuple(size if isinstance(size, str) else 0 for size in sweep[0])
            for name, sweep in self.given.shapes.items()
        }
        terms = true_terms(self.signature, self._points, typed)
        parts = {
            n: [p for t in shape for p in self.signature.parts(t)] for n, shape in terms.items()
        }
        symbols = {symbol for listed in parts.values() for symbol in listed}
        keep = {symbol for name in self.given.keep for symbol in parts.get(name, [name])}
        if everything and not keep:
            keep = symbols - {symbol for name in self.given.frozen for symbol in parts[name]}
        keep |= {s for s in symbols if len({point.sizes.get(s) for point in self._points}) > 1}
        kept = DynamicDims.of(self.signature, terms, keep, self._points[0])
        return kept if kept.symbols else None

    def binding(
        self, subject: LoadedModel, point: InputShapes, kept: DynamicDims | None = None
    ) -> Binding:
        """Defaults are kept only for `fix`: every other task wants a graph that has none."""
        shapes = kept.for_graph() if kept else point.shapes
        own = {spec.name for spec in subject.inputs}
        frozen = InputShapes({n: point.shapes[n] for n in self.given.frozen & own}, point.sizes)
        return Binding(
            {name: shape for name, shape in shapes.items() if name in own - self.given.frozen},
            self._generator.feeds(frozen, {}, {}),
            keep_defaults=self._task == "fix",
        )

    def fed(self, subject: LoadedModel) -> tuple[TensorSpec, ...]:
        """The inputs that a model gets when it is run as it is."""
        return tuple(spec for spec in subject.inputs if spec.name in self.signature.specs)

    def ranges(self, kept: DynamicDims) -> dict[str, tuple[tuple[int, ...], tuple[int, ...]]]:
        """The smallest and the largest shape of each input that has open dimensions."""
        spans = self.spans(kept)
        low = kept.at({symbol: span.low for symbol, span in spans.items()}).shapes
        high = kept.at({symbol: span.high for symbol, span in spans.items()}).shapes
        open_inputs = (n for n, terms in kept.terms.items() if str in map(type, terms))
        return {name: (low[name], high[name]) for name in open_inputs}

    def spans(self, kept: DynamicDims) -> dict[str, Span]:
        return kept.spans(self.given.ranges, self._points)

    def workload(self, traffic: ShapeDistribution) -> WorkloadData:
        feeds = functools.partial(self._feeds, traffic.extremes[0])
        return make_workload(traffic, feeds, self.given.seed)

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
        said = f"{what} at {by_x(shape)} would take {size // 2**30:,} GB"
        self.given.limits.check("tensor", size, said)

    def _ranges(self, point: InputShapes) -> dict[str, Indices]:
        if point.key not in self._indices:
            merged: dict[str, Indices] = {}
            for subject in self.subjects:
                found = index_ranges(subject.model, point.shapes, trust_annotations=False)
                if None in found.values():  # A table's size depends on the shapes.
                    model = load(subject.source.path)
                    canonicalize(model, self.binding(subject, point))
                    found = index_ranges(model, point.shapes, trust_annotations=True)
                merged |= {n: r & merged.get(n, r) for n, r in found.items() if r}
            self._indices[point.key] = merged
        return self._indices[point.key]

    def _example_sizes(self) -> dict[str, int]:
        """A kept dimension needs no size from the user, but verifying needs one."""
        if self._task in ("run", "profile", "specialize"):
            return {}
        terms = [t for name in self.given.keep for t in self.signature.terms.get(name, [name])]
        sizes = {
            symbol: 2 if self.signature.is_batch(symbol) else example_size(symbol)
            for term in terms
            for symbol in self.signature.parts(term)
        }
        for symbol, span in self.given.ranges.items():
            if symbol in sizes:
                sizes[symbol] = min(max(sizes[symbol], span.low), span.high)
        return sizes


def _all_inputs(subjects: Sequence[LoadedModel]) -> list[TensorSpec]:
    specs: dict[str, TensorSpec] = {}
    for spec in (spec for subject in subjects for spec in subject.inputs):
        if (first := specs.setdefault(spec.name, spec)).dtype != spec.dtype:
            cause = f"input '{spec.name}' is {first.dtype} in one model, {spec.dtype} in the other"
            raise Error(cause, "Convert it with its inputs' types kept, or run the two apart.")
    return list(specs.values())


def _flags(options: InputOptions) -> list[str]:
    def texts(typed: Any) -> list[str]:
        if isinstance(typed, Mapping):
            return [f"{name}={','.join(map(str, np.ravel(v)))}" for name, v in typed.items()]
        return [*map(str, typed)] if isinstance(typed, list | tuple) else [str(typed)]

    pairs = (
        (f"--{name}", text) for name, typed in options.items() if typed for text in texts(typed)
    )
    return [word for pair in pairs for word in pair]
