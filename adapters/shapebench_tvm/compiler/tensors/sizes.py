"""Sizes: plain integers, or TVM expressions of the inputs' open dimensions.

TVM's analyzer cannot tell that `a * (b + 1)` is `b * a + a`, on which every reshape depends. So
sizes are kept as polynomials, whose atoms are symbols and whatever else the analyzer leaves.
"""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

import tvm_ffi
from tvm import sym, tirx

Size: TypeAlias = Any
Shape: TypeAlias = tuple[Size, ...]
Check: TypeAlias = tuple[Any, str]
"""A condition on sizes, and what it means if that fails."""
_Polynomial: TypeAlias = dict[tuple[int, ...], int]

LARGEST = 2**31 - 1
_TYPICAL = 256
_analyzer, _guesser = sym.Analyzer(), sym.Analyzer()
_symbols: list[Size] = []
_atoms: list[Size] = []
_atom_numbers: dict[int, int] = {}
_rebuilt: dict[tuple[Any, ...], Size] = {}
_expanded: dict[int, _Polynomial] = {}
"""Of each size in `_rebuilt`, by its `id`. A model has few sizes, and meets each very often."""
_checks: ContextVar[list[Check]] = ContextVar("checks")


def symbol(name: str, typical: int) -> Size:
    variable = tirx.Var(name, "int64")
    _analyzer.update(variable, sym.ConstIntBound(0, LARGEST))
    _guesser.bind(variable, expression(typical))
    _symbols.append(variable)
    return variable


def is_of_inputs(size: Size) -> bool:
    return not tirx.analysis.undefined_vars(expression(size), _symbols)


def expression(size: Size) -> Any:
    return tirx.IntImm("int64", size) if isinstance(size, int) else size


def is_fixed(*sizes: Size) -> bool:
    return all(isinstance(size, int) for size in sizes)


def reduced(value: Any) -> Any:
    """Any scalar expression, simplified with what is known of the symbols."""
    return _analyzer.simplify(value)


def simplify(size: Size) -> Size:
    return size if isinstance(size, int) else _rebuild(_expand(size))


def same(a: Size, b: Size) -> bool:
    """Whether two sizes are certain to be equal."""
    return bool(a == b) if is_fixed(a, b) else a is b or _expand(a) == _expand(b)


def same_shape(a: Sequence[Size], b: Sequence[Size]) -> bool:
    return len(a) == len(b) and all(map(same, a, b))


def is_one(size: Size) -> bool:
    return isinstance(size, int) and size == 1


def is_zero(size: Size) -> bool:
    return isinstance(size, int) and size == 0


def is_multiple(size: Size, of: int) -> bool:
    return all(factor % of == 0 for factor in _expand(size).values())


def product(sizes: Iterable[Size]) -> Size:
    if is_fixed(*(sizes := list(sizes))):
        return math.prod(sizes)
    return _rebuild(functools.reduce(_multiply, map(_expand, sizes), {(): 1}))


def count_steps(size: Size, step: Size) -> Size:
    return simplify((size + (step - 1)) // step)


def least(a: Size, b: Size) -> Size:
    return min(a, b) if is_fixed(a, b) else tirx.min(expression(a), expression(b))


def most(a: Size, b: Size) -> Size:
    return max(a, b) if is_fixed(a, b) else tirx.max(expression(a), expression(b))


def typical(size: Size) -> int:
    """A guess, for choices that affect only speed."""
    guess = size if isinstance(size, int) else _guesser.simplify(size)
    return int(guess) if isinstance(guess, int | tirx.IntImm) else _TYPICAL


@contextmanager
def collecting_checks() -> Iterator[list[Check]]:
    """Gather what `require` could not settle, to be tested before anything else runs."""
    checks: list[Check] = []
    token = _checks.set(checks)
    try:
        yield checks
    finally:
        _checks.reset(token)


def require(condition: Any, problem: str) -> None:
    condition = tirx.const(condition, "bool") if isinstance(condition, bool) else reduced(condition)
    if not isinstance(condition, tirx.IntImm) or not condition:
        _checks.get().append((condition, problem))


def unify(a: Size, b: Size, problem: str) -> Size:
    """The simpler of two sizes that must be equal."""
    if same(a, b):
        return a
    require(tirx.EQ(expression(a), expression(b)), problem)
    return min(a, b, key=lambda size: 0 if is_fixed(size) else len(str(size)))


def _expand(size: Size, settled: bool = False) -> _Polynomial:
    if id(size) in _expanded:
        return _expanded[id(size)]
    if isinstance(size, int | tirx.IntImm):
        return {(): int(size)} if int(size) else {}
    if isinstance(size, tirx.Cast) and str(size.value.ty.dtype) in ("int32", "int64"):
        return _expand(size.value, settled)
    if isinstance(size, tirx.Add | tirx.Sub | tirx.Mul):
        left, right = _expand(size.a, settled), _expand(size.b, settled)
        if isinstance(size, tirx.Mul):
            return _multiply(left, right)
        terms = Counter(left)
        (terms.update if isinstance(size, tirx.Add) else terms.subtract)(right)
        return {atoms: factor for atoms, factor in terms.items() if factor}
    key = tvm_ffi.structural_hash(size)
    if key not in _atom_numbers:
        if isinstance(size, tirx.Div | tirx.FloorDiv) and (exact := _divide(size.a, size.b)):
            return exact
        if not settled:
            return _expand(reduced(size), settled=True)
        _atom_numbers[key] = len(_atoms)
        _atoms.append(size)
    return {(_atom_numbers[key],): 1}


def _multiply(left: _Polynomial, right: _Polynomial) -> _Polynomial:
    terms: _Polynomial = {}
    for (ours, factor), (theirs, by) in itertools.product(left.items(), right.items()):
        atoms = tuple(sorted(ours + theirs))
        terms[atoms] = terms.get(atoms, 0) + factor * by
    return {atoms: factor for atoms, factor in terms.items() if factor}


def _divide(dividend: Size, divisor: Size) -> _Polynomial | None:
    """The quotient, if the divisor is one term that divides every term of the dividend."""
    if len(by := _expand(divisor)) != 1:
        return None
    ((shared, constant),) = by.items()
    quotient = {}
    for atoms, factor in _expand(dividend).items():
        if factor % constant or Counter(shared) - Counter(atoms):
            return None
        quotient[tuple((Counter(atoms) - Counter(shared)).elements())] = factor // constant
    return quotient


def _rebuild(terms: _Polynomial) -> Size:
    if (key := tuple(sorted(terms.items(), reverse=True))) not in _rebuilt:
        _rebuilt[key] = size = sum(
            math.prod(_atoms[atom].astype("int64") for atom in atoms) * factor
            for atoms, factor in key
        )
        _expanded[id(size)] = terms
    return _rebuilt[key]
