"""What the user said about inputs, held against the model's own names and types."""

import contextlib
import fnmatch
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shapebench.arithmetic import symbols_in
from shapebench.arrays import Array
from shapebench.backend import TensorSpec
from shapebench.config.inputs import InputConfig, Shape, Values
from shapebench.config.syntax import Size, parse_numbers, parse_shapes
from shapebench.errors import Error, listing, suggest
from shapebench.inputs.data import convert
from shapebench.inputs.signature import Signature, axis_symbol


@dataclass(frozen=True)
class InputOptions:
    """The parts of the configuration that name inputs, by each input's own name."""

    shapes: Mapping[str, list[tuple[Size, ...]]]
    """Several shapes for one input make a sweep."""
    values: Mapping[str, Array]
    """Those of frozen inputs too."""
    frozen: frozenset[str]


def resolve_options(config: InputConfig, signature: Signature) -> InputOptions:
    given = [*config.dims, *config.keep]
    shapes = _shapes(config.shapes, signature, [*signature.symbols, *given])
    # A --shape may bring in symbols of its own.
    terms = [t for sweep in shapes.values() for shape in sweep for t in shape if isinstance(t, str)]
    own = [symbol for term in terms for symbol in symbols_in(term) or [term]]
    axes = [axis_symbol(n, a) for n, sweep in shapes.items() for a in range(len(sweep[0]))]
    for symbol in own:
        signature.check_symbol(symbol, "--shape", given)
    for symbol in config.dims:
        signature.check_symbol(symbol, "--dim", own)
    for flag, symbols in (("--keep", config.keep), ("--range", config.ranges)):
        for symbol in symbols:
            signature.check_symbol(symbol, flag, [*own, *axes, *signature.specs])
    frozen = resolve_values(config.frozen, signature, "--freeze")
    values = resolve_values(config.values, signature, "--value")
    return InputOptions(shapes, values | frozen, frozenset(frozen))


def resolve_values(values: Values, signature: Signature, flag: str) -> dict[str, Array]:
    return {
        name: _value(value, signature.specs[name], flag)
        for pattern, value in values
        for name in _matching(pattern, signature, flag)
    }


def _shapes(
    given: Sequence[Shape], signature: Signature, symbols: Sequence[str]
) -> dict[str, list[tuple[Size, ...]]]:
    by_pattern: dict[str, list[tuple[Size, ...]]] = {}
    for each in given:
        entries = parse_shapes(each, signature.specs, symbols) if isinstance(each, str) else [each]
        for pattern, shape in entries:
            if pattern is None and len(signature.specs) != 1:
                remedy = f"Put a name first, as in name:{each}. It has {listing(signature.specs)}."
                raise Error(f"--shape {each} does not say which input it is for", remedy)
            by_pattern.setdefault(pattern or next(iter(signature.specs)), []).append(shape)
    # An input's own name beats a wildcard, wherever it stands.
    patterns = sorted(by_pattern, key=lambda pattern: pattern in signature.specs)
    return {name: by_pattern[p] for p in patterns for name in _matching(p, signature, "--shape")}


def _value(value: Any, spec: TensorSpec, flag: str) -> Array:
    try:
        parse = _parse_texts if spec.dtype == "str" else parse_numbers
        array = np.array(parse(value) if isinstance(value, str) else value)
    except (ValueError, RecursionError):
        remedy = "Write a number, true or false, or a list such as 0.6,1,0.8."
        raise Error(f"cannot read {flag} {spec.name}={value}", remedy) from None
    return convert(array, spec, flag)


def _parse_texts(text: str) -> Any:
    """One string, commas and all, unless it is a JSON list of strings."""
    with contextlib.suppress(ValueError):
        if re.match(r'\[[\s\[]*"', text):
            return json.loads(text)
    return text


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
