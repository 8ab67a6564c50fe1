"""Dimensions that stay open: their names in the graph, their ranges, and a second shape."""

import contextlib
import itertools
import keyword
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from shapebench.config.syntax import Span
from shapebench.errors import Error
from shapebench.inputs import roles
from shapebench.inputs.signature import InputShapes, Signature, Term, axis_symbol, size_at

BATCH_RANGE = Span(1, 32)
SIZE_RANGE = Span(1, 1024)
MOST_VALUES = 2**22
"""In the inputs at the top of the default ranges. A backend may plan its memory for that."""

Terms = Mapping[str, tuple[Term, ...]]


def true_terms(signature: Signature, points: Sequence[InputShapes], typed: Terms) -> Terms:
    """Each input's shape in symbols, believing only the labels that hold at every point."""

    def term(name: str, axis: int) -> Term:
        sizes = [point.shapes[name][axis] for point in points]
        declared = signature.terms[name][axis] if name in signature.terms else None
        written = typed[name][axis] if name in typed else None
        for label in (written, declared):
            if isinstance(label, str) and [size_at(label, p.sizes) for p in points] == sizes:
                return label
        fixed = isinstance(declared, int) and len(set(sizes)) == 1
        return sizes[0] if fixed else axis_symbol(name, axis)

    first = points[0]
    for point in points:
        if list(map(len, point.key)) != list(map(len, first.key)):
            raise Error("the shapes of one input differ in rank", "Run each rank by itself.")
    return {name: tuple(term(name, a) for a in range(len(s))) for name, s in first.shapes.items()}


@dataclass(frozen=True)
class DynamicDims:
    """Shapes in which the chosen symbols are open, and all else is a number."""

    signature: Signature
    terms: Terms
    symbols: tuple[str, ...]

    @staticmethod
    def of(
        signature: Signature, terms: Terms, keep: Collection[str], at: InputShapes
    ) -> "DynamicDims":
        plain = {term for shape in terms.values() for term in shape}

        def narrowed(name: str, axis: int, term: Term) -> Term:
            parts = signature.parts(term)
            if not any(part in keep for part in parts):
                return at.shapes[name][axis]
            if parts == [term]:
                return term
            # A runtime learns a symbol's size from an axis, so it needs one that is just that.
            if not all(part in at.sizes and (part in plain or part not in keep) for part in parts):
                return axis_symbol(name, axis)
            return _substitute(str(term), {p: at.sizes[p] for p in parts if p not in keep})

        shapes = {n: tuple(narrowed(n, a, t) for a, t in enumerate(s)) for n, s in terms.items()}
        used = [p for shape in shapes.values() for term in shape for p in signature.parts(term)]
        return DynamicDims(signature, shapes, tuple(dict.fromkeys(used)))

    def for_graph(self) -> Terms:
        """The same with identifiers for symbols, as graphs and runtimes need them."""
        names: dict[Term, Term] = {s: s for s in self.symbols if _is_name(s)}
        for symbol in self.symbols:
            name = re.sub(r"\W+", "_", symbol, flags=re.ASCII)
            while symbol not in names and (not _is_name(name) or name in names.values()):
                name = f"d_{name}"
            names.setdefault(symbol, name)
        return {n: tuple(names.get(t, t) for t in shape) for n, shape in self.terms.items()}

    def batch_symbols(self) -> list[str]:
        """Failing a name that says so, the one that leads the first input."""
        leading = [shape[0] for shape in self.terms.values() if shape][:1]
        named = [symbol for symbol in self.symbols if self.signature.is_batch(symbol)]
        return named or [symbol for symbol in self.symbols if symbol in leading]

    def batch_axes(self) -> dict[str, int]:
        batches = self.batch_symbols()
        axes = (
            (name, a, term) for name, shape in self.terms.items() for a, term in enumerate(shape)
        )
        return {name: axis for name, axis, term in axes if term in batches}

    def joined(self, point: InputShapes, count: int) -> InputShapes:
        """Of so many requests together."""
        return self.at({**point.sizes, **{s: point.sizes[s] * count for s in self.batch_symbols()}})

    def at(self, sizes: Mapping[str, int]) -> InputShapes:
        shapes = {n: tuple(size_at(t, sizes) or 0 for t in s) for n, s in self.terms.items()}
        return self.signature.settle({s: sizes[s] for s in self.symbols}, shapes)

    def spans(self, given: Mapping[str, Span], points: Sequence[InputShapes]) -> dict[str, Span]:
        """Each symbol's range: the user's, or a wide one that does not give away the points."""
        spans = {}
        for symbol in self.symbols:
            least, most = (extreme(p.sizes[symbol] for p in points) for extreme in (min, max))
            span = given.get(symbol) or self._default_span(symbol, least, most)
            if least < span.low or most > span.high:
                size = least if least < span.low else most
                raise Error(f"{symbol}={size} lies outside --range {span}", "Widen the range.")
            spans[symbol] = span
        return spans

    def affordable(
        self, given: Mapping[str, Span], points: Sequence[InputShapes]
    ) -> dict[str, Span]:
        """The same for a backend: defaults are halved, widest first, down to twice a point."""
        spans = self.spans(given, points)
        most = {s: max(1, *(p.sizes[s] for p in points)) for s in spans if s not in given}
        while self.at({s: span.high for s, span in spans.items()}).elements > MOST_VALUES:
            room = {s: spans[s].high / size for s, size in most.items()}
            if (widest := max(room.values(), default=0)) < 4:
                break
            spans |= {s: Span(spans[s].low, spans[s].high // 2) for s in room if room[s] == widest}
        return spans

    def nearby(self, point: InputShapes, spans: Mapping[str, Span]) -> Iterator[InputShapes]:
        """Shapes close to a point, the likeliest to run first. Equal sizes move together."""
        groups: dict[tuple[bool, int], list[str]] = {}
        total = self._total_length(point)
        for symbol in (each for each in reversed(self.symbols) if each not in total):
            size = point.sizes[symbol]
            groups.setdefault((self.signature.is_batch(symbol), size), []).append(symbol)
        for (_, size), symbols in sorted(groups.items(), key=lambda g: (g[0][0], g[0][1] < 2)):
            step = max(1, round(size * 3 / 128))  # 500 beside 512.
            # Many image models run only at multiples of their strides or patches.
            for other in dict.fromkeys([size - step, size - 8, size - 32, size + step, size + 32]):
                inside = all(spans[s].low <= other <= spans[s].high for s in symbols)
                if inside and size / 2 <= other <= max(2, size * 2):
                    sizes = {**point.sizes, **dict.fromkeys(symbols, other)}
                    yield self.at(sizes | {s: size_at(t, sizes) or 0 for s, t in total.items()})

    def moved(
        self, point: InputShapes, symbol: str, sizes: Iterable[int], spans: Mapping[str, Span]
    ) -> Iterator[InputShapes]:
        """The point with a dimension at each of these sizes: alone, then with others that may be
        tied to it, as a mask's length is to a cache's.
        """
        size = point.sizes[symbol]
        others = [s for s in self.symbols if s != symbol and not self.signature.is_batch(s)]
        equal = [s for s in self.symbols if s != symbol and point.sizes[s] == size]
        groups = dict.fromkeys([(), *((s,) for s in others), tuple(equal), tuple(others)])
        for other, group in itertools.product(sizes, groups):
            changed = {s: point.sizes[s] + other - size for s in (symbol, *group)}
            if other != size and all(
                spans[s].low <= n <= spans[s].high for s, n in changed.items()
            ):
                with contextlib.suppress(Error):  # A size that follows from it is negative.
                    yield self.at({**point.sizes, **changed})

    def _total_length(self, point: InputShapes) -> dict[str, str]:
        """A decoder's mask may have a symbol of its own, which follows from two others."""
        past, current, total = roles.decoder_lengths(self.terms) or (0, 0, None)
        if total not in self.symbols or total in (past, current):
            return {}
        both = f"{past} + {current}"
        return {str(total): both} if size_at(both, point.sizes) == point.sizes[str(total)] else {}

    def _default_span(self, symbol: str, least: int, most: int) -> Span:
        span = BATCH_RANGE if self.signature.is_batch(symbol) else SIZE_RANGE
        high = span.high
        while high < most:
            high *= 2
        return Span(0 if least == 0 or "past" in symbol.lower() else span.low, high)


def _is_name(symbol: str) -> bool:
    return symbol.isascii() and symbol.isidentifier() and not keyword.iskeyword(symbol)


def _substitute(expression: str, sizes: Mapping[str, int]) -> str:
    return re.sub(r"\w+", lambda word: str(sizes.get(word[0], word[0])), expression)
