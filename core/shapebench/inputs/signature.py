"""A model's inputs with their open dimensions, and how given sizes settle them."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from shapebench import shell
from shapebench.arithmetic import evaluate, symbols_in
from shapebench.arrays import show_shape
from shapebench.backend import TensorSpec
from shapebench.errors import Error, listing, suggest
from shapebench.inputs import roles

Term = int | str
"""A size, a symbol, or arithmetic on symbols."""
Shapes = Mapping[str, tuple[int, ...]]
Sizes = Mapping[str, int]
Fit = Callable[[Sizes, Callable[[Sizes], Shapes]], Sizes]
"""From likely sizes, and the shapes that any sizes make, to sizes that the model takes."""

# Exporters make such names up. They tell a reader nothing.
MADE_UP = re.compile(r".*\.\d+|unk_*\d+|[su]\d+|.*_dim_?\d+|.*dynamic_axes_\d+", re.IGNORECASE)
_PAST = 16


@dataclass(frozen=True)
class InputShapes:
    """One shape for each input, and the size of each symbol there."""

    shapes: Shapes
    sizes: Mapping[str, int]
    defaulted: tuple[str, ...] = ()
    """The batch dimensions that nobody gave a size."""

    @property
    def key(self) -> tuple[tuple[int, ...], ...]:
        return tuple(self.shapes.values())

    @property
    def elements(self) -> int:
        return sum(map(math.prod, self.shapes.values()))


def axis_symbol(name: str, axis: int) -> str:
    """The name of a dimension that has none of its own."""
    return f"{name}.{axis}"


def size_at(term: Term, sizes: Mapping[str, int]) -> int | None:
    try:
        return term if isinstance(term, int) else evaluate(term, sizes)
    except (KeyError, ArithmeticError, TypeError):
        return None


def by_x(shape: Iterable[object]) -> str:
    return "x".join(map(str, shape)) or "[]"


class Signature:
    """The inputs that will be fed."""

    def __init__(
        self, specs: Sequence[TensorSpec], command: str = "", fit: Fit | None = None
    ) -> None:
        """`command` is what the user typed, for an error to complete with sizes that `fit`."""
        self._fit = fit
        self.specs = {spec.name: spec for spec in specs}
        self.command = command
        self.terms: dict[str, tuple[Term, ...]] = {
            spec.name: tuple(
                axis_symbol(spec.name, axis) if dim is None else dim
                for axis, dim in enumerate(spec.shape)
            )
            for spec in specs
            if spec.shape is not None
        }
        self._labels = [t for terms in self.terms.values() for t in terms if isinstance(t, str)]
        self.symbols = list(dict.fromkeys(s for t in self._labels for s in self.parts(t)))

    def parts(self, term: Term) -> list[str]:
        """The symbols in a term. A label such as `batch-size` is one name, not a difference."""
        if isinstance(term, int):
            return []
        parts = symbols_in(term)
        if parts is None or (
            term in self._labels
            and re.fullmatch(r"[\w/-]+", term)
            and not all(part in self._labels for part in parts)
        ):
            return [term]
        return parts

    def axes(self, symbol: str) -> list[tuple[str, int]]:
        return [
            (name, axis)
            for name, terms in self.terms.items()
            for axis, term in enumerate(terms)
            if symbol in self.parts(term)
        ]

    def is_batch(self, symbol: str) -> bool:
        axes = self.axes(symbol)
        leads = all(axis == 0 and len(self.terms[name]) > 1 for name, axis in axes)
        vague = bool(MADE_UP.fullmatch(symbol)) or symbol.lower() in ("n", "b", "bs")
        return "batch" in symbol.lower() or (bool(axes) and leads and vague)

    def check_symbol(self, symbol: str, flag: str, others: Sequence[str] = ()) -> None:
        if symbol in self.symbols or symbol in self._labels or symbol in others:
            return
        if symbol in self.specs:
            remedy = f"It is an input: give its whole shape, with --shape {symbol}:SIZExSIZE."
        else:
            starting = [known for known in self.symbols if known.startswith(symbol)]
            remedy = f"Did you mean '{starting[0]}'?" if len(starting) == 1 else ""
            remedy = remedy or suggest(symbol, [*self.symbols, *others])
        cause = f"{flag}: the model has no open dimension '{symbol}'"
        raise Error(cause, remedy or "Its shapes are all fixed; --shape can change one.")

    def settle(
        self,
        sizes: Mapping[str, int],
        shapes: Mapping[str, tuple[Term, ...]],
        fallback: Mapping[str, int] | None = None,
    ) -> InputShapes:
        """An input's own shape comes first, then symbols, then `fallback`, then a batch of 1."""
        for name, shape in shapes.items():
            if name in self.terms and len(shape) != len(self.terms[name]):
                raise Error(
                    f"input '{name}' has {len(self.terms[name])} dimensions, "
                    f"{show_shape(self.specs[name].shape)}, but {by_x(shape)} has {len(shape)}",
                    "Give one size for each.",
                )
        known, disputed = self._learn(sizes, shapes)
        spare = {s: n for s, n in (fallback or {}).items() if s not in known}
        known, disputed = self._learn({**spare, **known}, shapes)
        terms = {name: shapes.get(name, self.terms.get(name)) for name in self.specs}
        batches = [s for s in self._lacking(terms, known) if self.is_batch(s) and s not in disputed]
        known |= dict.fromkeys(batches, 1)
        if self._lacking(terms, known) or None in terms.values():
            raise self._missing(terms, known)
        settled = {name: _sizes(name, shape or (), known) for name, shape in terms.items()}
        for name, shape in settled.items():
            known |= {axis_symbol(name, axis): size for axis, size in enumerate(shape)}
        return InputShapes(settled, known, tuple(batches))

    def label(self, point: InputShapes) -> str:
        """The point in few words, which do not depend on how it was typed."""
        symbols: list[str] = []
        spelled = []
        for name, shape in point.shapes.items():
            terms = self.terms.get(name)
            parts = [part for term in terms or () for part in self.parts(term)]
            true = terms is not None and tuple(size_at(t, point.sizes) for t in terms) == shape
            if true and all(p in point.sizes and not MADE_UP.fullmatch(p) for p in parts):
                symbols += parts
            else:
                spelled.append(f"{name}={by_x(shape)}")
        named = [f"{symbol}={point.sizes[symbol]}" for symbol in dict.fromkeys(symbols)]
        return " ".join(named + spelled) or "fixed shapes"

    def examples(self, symbols: Iterable[str], known: Mapping[str, int]) -> dict[str, int]:
        """Likely sizes for these. A decoder's make one step, and agree with the known ones."""
        sizes = {symbol: _example_size(symbol) for symbol in symbols if symbol not in known}
        if not (lengths := roles.decoder_lengths(self.terms)):
            return sizes
        past, current, total = lengths
        sizes = {s: {past: _PAST, current: 1}.get(s, size) for s, size in sizes.items()}
        before, now, both = (size_at(term or 0, {**sizes, **known}) for term in lengths)
        if len({past, current, total}) == 3 and before is not None and now is not None:
            if isinstance(total, str) and total in sizes:
                sizes[total] = before + now
            elif (
                isinstance(past, str)
                and past in sizes
                and both
                and past not in self.parts(total or 0)
            ):
                sizes[past] = max(0, both - now)
        return sizes

    def _learn(
        self, sizes: Mapping[str, int], shapes: Mapping[str, tuple[Term, ...]]
    ) -> tuple[dict[str, int], set[str]]:
        """Add the sizes that the given shapes agree on, and name the symbols where they do not."""
        seen: dict[str, set[int]] = {}
        for name, shape in shapes.items():
            for label, term in zip(self.terms.get(name, ()), shape, strict=False):
                size = size_at(term, sizes)
                if isinstance(label, str) and self.parts(label) == [label] and size is not None:
                    seen.setdefault(label, set()).add(size)
        agreed = {symbol: min(found) for symbol, found in seen.items() if len(found) == 1}
        return agreed | dict(sizes), set(seen) - set(agreed)

    def _lacking(
        self, terms: Mapping[str, tuple[Term, ...] | None], known: Mapping[str, int]
    ) -> list[str]:
        open_terms = [t for shape in terms.values() for t in shape or () if t not in known]
        return list(dict.fromkeys(s for t in open_terms for s in self.parts(t) if s not in known))

    def _missing(
        self, terms: Mapping[str, tuple[Term, ...] | None], known: Mapping[str, int]
    ) -> Error:
        lines, flags, whole = [], [], []

        def shapes_at(sizes: Sizes) -> Shapes:
            ranked = {name: shape for name, shape in terms.items() if shape is not None}
            return {name: _sizes(name, shape, {**sizes, **known}) for name, shape in ranked.items()}

        examples: Sizes = self.examples(self._lacking(terms, known), known)
        examples = self._fit(examples, shapes_at) if self._fit else examples
        for symbol in self._lacking(terms, known):
            axes = self.axes(symbol)
            users = list(dict.fromkeys(name for name, _ in axes))
            if axes and symbol == axis_symbol(*axes[0]):
                lines.append(f"axis {axes[0][1]} of {users[0]}")
            else:
                lines.append(f"{symbol}, in {listing(users, 3) or '--shape'}")
            if MADE_UP.fullmatch(symbol) and len(users) == 1:
                whole += users
            else:
                flags += ["--dim", f"{symbol}={examples[symbol]}"]
        for name, shape in terms.items():
            if shape is None:
                lines.append(f"the whole shape of {name}, whose rank is not declared")
                flags += ["--shape", f"{name}:1x128"]
            elif name in whole:
                sizes = [size_at(term, {**examples, **known}) for term in shape]
                flags += ["--shape", f"{name}:{by_x(128 if s is None else s for s in sizes)}"]
        paste = f"{self.command} {shell.join(flags)}".strip()
        cause = "these dimensions need a size:" if len(lines) > 1 else "a dimension needs a size:"
        return Error(cause, *lines, "Give the sizes that you deploy with, as in:", paste)


def _example_size(symbol: str) -> int:
    word = symbol.lower()
    if "height" in word or "width" in word:
        return 224
    return 3 if "channel" in word else _PAST if "past" in word else 128


def _sizes(name: str, terms: Sequence[Term], known: Mapping[str, int]) -> tuple[int, ...]:
    sizes = [size_at(term, known) for term in terms]
    for term, size in zip(terms, sizes, strict=True):
        if size is None or size < 0:
            value = "no number" if size is None else size
            raise Error(f"the size {term} of input '{name}' comes to {value}", "Check the sizes.")
    return tuple(size or 0 for size in sizes)
