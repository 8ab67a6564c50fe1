"""The options that describe inputs, read and checked against a model."""

import fnmatch
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from shapebench.arithmetic import symbols_in
from shapebench.arrays import Array
from shapebench.backend import TensorSpec
from shapebench.errors import Error, listing, suggest
from shapebench.inputs.data import convert
from shapebench.inputs.signature import Signature, axis_symbol
from shapebench.inputs.syntax import (
    Size,
    Span,
    parse_assignments,
    parse_dims,
    parse_numbers,
    parse_shapes,
)
from shapebench.limits import Limits

Typed = str | Sequence[str] | Mapping[str, Any] | None
"""What follows a flag, once or several times; or the same as a mapping by name."""
File = str | os.PathLike[str]


class InputOptions(TypedDict, total=False):
    """The keywords that every task takes. Each is the flag of the same name."""

    dim: Typed
    shape: Typed
    value: Typed
    freeze: Typed
    keep: str | Sequence[str] | None
    range: Typed
    inputs: File | Sequence[File] | None
    workload: File | None
    seed: int
    limit: Typed


@dataclass(frozen=True)
class Given:
    dims: Mapping[str, list[int] | Span]
    shapes: Mapping[str, list[tuple[Size, ...]]]
    """Several shapes for one input make a sweep."""
    values: Mapping[str, Array]
    """Those of frozen inputs too."""
    frozen: frozenset[str]
    keep: tuple[str, ...]
    ranges: Mapping[str, Span]
    data: tuple[Path, ...]
    log: Path | None
    seed: int
    limits: Limits


def read_options(options: InputOptions, signature: Signature) -> Given:
    if unknown := set(options) - set(InputOptions.__annotations__):
        raise TypeError(f"unexpected keyword argument '{min(unknown)}'")
    dims = read_dims(options.get("dim"), "--dim")
    keep = [name.strip() for text in _texts(options.get("keep")) for name in text.split(",")]
    shapes = _shapes(options.get("shape"), signature, [*signature.symbols, *dims, *keep])
    # A --shape may bring in symbols of its own.
    terms = [t for sweep in shapes.values() for shape in sweep for t in shape if isinstance(t, str)]
    own = [symbol for term in terms for symbol in symbols_in(term) or [term]]
    axes = [axis_symbol(n, a) for n, sweep in shapes.items() for a in range(len(sweep[0]))]
    for symbol in own:
        signature.check_symbol(symbol, "--shape", [*dims, *keep])
    for symbol in dims:
        signature.check_symbol(symbol, "--dim", own)
    for symbol in keep:
        signature.check_symbol(symbol, "--keep", [*own, *axes, *signature.specs])
    ranges = {}
    for symbol, sizes in read_dims(options.get("range"), "--range").items():
        signature.check_symbol(symbol, "--range", [*own, *axes, *signature.specs])
        ranges[symbol] = sizes if isinstance(sizes, Span) else Span(min(sizes), max(sizes))
    frozen = read_values(options.get("freeze"), signature, "--freeze")
    data, log, seed = options.get("inputs") or (), options.get("workload"), options.get("seed", 0)
    if seed < 0:
        raise Error(f"--seed {seed} is negative", "Give 0 or more.")
    return Given(
        dims=dims,
        shapes=shapes,
        values=read_values(options.get("value"), signature, "--value") | frozen,
        frozen=frozenset(frozen),
        keep=tuple(keep),
        ranges=ranges,
        data=tuple(map(Path, [data] if isinstance(data, str | os.PathLike) else data)),
        log=Path(log) if log else None,
        seed=seed,
        limits=Limits.of(options.get("limit")),
    )


def _texts(typed: str | Iterable[str] | None) -> list[str]:
    return [typed] if isinstance(typed, str) else list(typed or ())


def read_dims(typed: Typed, flag: str) -> dict[str, list[int] | Span]:
    if isinstance(typed, Mapping):
        typed = [f"{name}={','.join(map(str, np.ravel(sizes)))}" for name, sizes in typed.items()]
    dims: dict[str, list[int] | Span] = {}
    for name, sizes in (entry for text in _texts(typed) for entry in parse_dims(text, flag)):
        if dims.setdefault(name, sizes) != sizes:
            raise Error(f"{flag} gives {name} twice", f"For a sweep, write --dim {name}=1,8.")
    return dims


def _shapes(
    typed: Typed, signature: Signature, symbols: Sequence[str]
) -> dict[str, list[tuple[Size, ...]]]:
    if isinstance(typed, Mapping):
        typed = [
            f"{name}:" + (s if isinstance(s, str) else f"[{','.join(f'({n})' for n in s)}]")
            for name, s in typed.items()
        ]
    by_pattern: dict[str, list[tuple[Size, ...]]] = {}
    for text in _texts(typed):
        for pattern, shape in parse_shapes(text, signature.specs, symbols):
            if pattern is None and len(signature.specs) != 1:
                remedy = f"Put a name first, as in name:{text}. It has {listing(signature.specs)}."
                raise Error(f"--shape {text} does not say which input it is for", remedy)
            by_pattern.setdefault(pattern or next(iter(signature.specs)), []).append(shape)
    # An input's own name beats a wildcard, wherever it stands.
    patterns = sorted(by_pattern, key=lambda pattern: pattern in signature.specs)
    return {name: by_pattern[p] for p in patterns for name in _matching(p, signature, "--shape")}


def read_values(typed: Typed, signature: Signature, flag: str) -> dict[str, Array]:
    pairs: Iterable[tuple[str, Any]]
    if isinstance(typed, Mapping):
        pairs = typed.items()
    else:
        pairs = [pair for text in _texts(typed) for pair in parse_assignments(text, flag)]
    return {
        name: _value(value, signature.specs[name], flag)
        for pattern, value in pairs
        for name in _matching(pattern, signature, flag)
    }


def _value(value: Any, spec: TensorSpec, flag: str) -> Array:
    try:
        array = np.array(
            parse_numbers(value) if isinstance(value, str) and spec.dtype != "str" else value
        )
    except (ValueError, RecursionError):
        remedy = "Write a number, true or false, or a list such as 0.6,1,0.8."
        raise Error(f"cannot read {flag} {spec.name}={value}", remedy) from None
    return convert(array, spec, flag)


def _matching(pattern: str, signature: Signature, flag: str) -> list[str]:
    if pattern in signature.specs:
        return [pattern]
    wildcard = pattern.replace("[", "[[]")  # Brackets in a name are only brackets.
    if names := [name for name in signature.specs if fnmatch.fnmatchcase(name, wildcard)]:
        return names
    if pattern in signature.symbols:
        remedy = f"It is a dimension: write --dim {pattern}=SIZE."
    else:
        remedy = suggest(pattern, signature.specs)
    raise Error(f"{flag}: the model has no input '{pattern}'", remedy)
