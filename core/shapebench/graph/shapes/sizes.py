"""Sizes that may be symbolic.

A size is an int, or a polynomial in symbols that stand for integers from zero up. Whatever is no
polynomial (a rounded quotient, the lesser of two sizes) gets a symbol of its own, the same one for
the same formula. So two sizes that compare equal are equal in every run.
"""

import math
import re
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, TypeAlias

import sympy

Size: TypeAlias = Any
"""An int or a SymPy expression; None where nothing is known."""
Dims: TypeAlias = tuple[Size, ...]


class CannotRun(Exception):
    """An operator is certain to fail on its operands. The message follows the node's label."""

    def __init__(self, message: str, unequal: tuple[int, int] | None = None) -> None:
        super().__init__(message)
        self.unequal = unequal
        """Two sizes that it needs to be equal, if that is the fault."""


def is_static(dims: Sequence[Size] | None) -> bool:
    return dims is not None and all(isinstance(dim, int) for dim in dims)


def show(dims: Sequence[Size] | None) -> str:
    if dims is None:
        return "[unknown rank]"
    return "[" + ", ".join("?" if dim is None else str(dim) for dim in dims) + "]"


def axes_of(axes: Sequence[int], rank: int) -> list[int]:
    if not all(-rank <= axis < rank for axis in axes):
        raise CannotRun(f"has the axes {show(axes)}, but a tensor of rank {rank}")
    return [axis % rank for axis in axes]


def tidy(size: Size) -> Size:
    """The one form in which a size is stored and compared."""
    if size is None or isinstance(size, int):
        return size
    size = sympy.expand(size)
    return int(size) if size.is_Integer else size


def total(sizes: Iterable[Size]) -> Size:
    terms = list(sizes)
    return None if None in terms else tidy(sum(terms))


def product(sizes: Iterable[Size]) -> Size:
    factors = list(sizes)
    return None if None in factors else tidy(math.prod(factors))


def at_least(size: Size, bound: int) -> bool:
    """Whether `size >= bound` is certain."""
    if size is None:
        return False
    return size >= bound if isinstance(size, int) else bool((size - bound).is_nonnegative)


def exact_quotient(dividend: Size, divisor: Size) -> Size:
    """The quotient if it is a polynomial with whole coefficients, else None."""
    if dividend is None or divisor is None or divisor == 0:
        return None
    if isinstance(dividend, int) and isinstance(divisor, int):
        return None if dividend % divisor else dividend // divisor
    quotient = sympy.expand(dividend / divisor)
    if not quotient.is_integer:
        quotient = sympy.cancel(quotient)
    return tidy(quotient) if quotient.is_polynomial() and quotient.is_integer else None


def in_fixed_ratio(first: Size, second: Size) -> bool:
    """Whether one is the same multiple or fraction of the other in every run."""
    if first is None or second is None:
        return False
    return is_static((first, second)) or (second != 0 and bool((first / second).is_Rational))


def symbols_in(size: Size) -> set[Size]:
    return set() if size is None or isinstance(size, int) else set(size.free_symbols)


class Symbols:
    """The symbols of one graph: those that the user keeps, and those made up for other sizes."""

    def __init__(self) -> None:
        self.kept: dict[str, Size] = {}
        self.made: list[Size] = []
        self.from_values: set[Size] = set()
        """Symbols for sizes that depend on values, any of which may well be zero."""
        self._by_formula: dict[Hashable, Size] = {}
        self._covered: set[tuple[Size, Size]] = set()

    def forget_made(self) -> None:
        for store in (self.made, self.from_values, self._by_formula, self._covered):
            store.clear()

    def parse(self, text: str) -> Size:
        """A kept symbol, or arithmetic on kept symbols."""
        names = re.findall(r"[^\W\d]\w*", text)
        if not text.isidentifier() and re.fullmatch(r"[\w\s()+*-]+", text) and "**" not in text:
            # Positional names, as SymPy would read `lambda` or `N` as something else.
            places = {name: f"s{index}" for index, name in enumerate(names)}
            source = re.sub(r"[^\W\d]\w*", lambda name: places[name[0]], text)
            scope = {place: self._keep(name) for name, place in places.items()}
            try:
                return tidy(sympy.parse_expr(source, scope))
            except (SyntaxError, TypeError):
                pass
        return self._keep(text)

    def fresh(self) -> Size:
        name = f"size_{len(self.made)}"
        while name in self.kept:
            name += "_"
        self.made.append(_symbol(name))
        return self.made[-1]

    def named(self, *formula: Hashable) -> Size:
        """The symbol for a size that the given operator and operands determine."""
        if None in formula:
            return None
        if formula not in self._by_formula:
            self._by_formula[formula] = self.fresh()
        return self._by_formula[formula]

    def floor_quotient(self, dividend: Size, divisor: int, plus: int = 0) -> Size:
        """`dividend // divisor + plus`, which the caller knows not to be negative."""
        if dividend is None:
            return None
        dividend = tidy(dividend + plus * divisor)
        if isinstance(dividend, int):
            return dividend // divisor
        rest = int(dividend.as_coeff_Add()[0]) % divisor
        whole = exact_quotient(tidy(dividend - rest), divisor)
        return whole if whole is not None else self.named("//", dividend, divisor)

    def least(self, first: Size, second: Size) -> Size:
        """The lesser of two sizes that are not negative."""
        if at_least(tidy(second - first), 0):
            return first
        if at_least(tidy(first - second), 0):
            return second
        lesser = self.named("min", frozenset((first, second)))
        for size, cap in ((first, second), (second, first)):
            if at_least(cap, 1):
                self._covered.add((size, lesser))
        return lesser

    def broadcast(self, first: Size, second: Size) -> Size:
        if first == second or second == 1:
            return first
        if first == 1:
            return second
        if isinstance(first, int) and isinstance(second, int):
            raise ValueError(first, second)
        # The symbolic one is that number or 1, in any run that succeeds.
        for size, other in ((first, second), (second, first)):
            # And n with min(n, 512), as a table of positions is cut to length, gives n.
            if isinstance(size, int) or (size, other) in self._covered:
                return size
        if first is None or second is None:
            return None
        wider = self.named("broadcast", frozenset((first, second)))
        self._covered.update([(wider, first), (wider, second)])
        return wider

    def _keep(self, name: str) -> Size:
        return self.kept.setdefault(name, _symbol(name))


def _symbol(name: str) -> Size:
    return sympy.Symbol(name, integer=True, nonnegative=True)
