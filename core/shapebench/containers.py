"""Sequences, maps and optionals as plain arrays, which is how all but a session sees them.

A container's numbers keep its name. Arrays named `NAME#keys`, `NAME#shapes` and `NAME#present`
hold its layout. Golden sets store them so. Needs only NumPy.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shapebench.arrays import Array, Arrays, dtype_named
from shapebench.backend import TensorSpec

KEYS, SHAPES, PRESENT = "#keys", "#shapes", "#present"


def unwrap(dtype: str) -> tuple[str, str]:
    """The kind of a type and what it holds, as `("sequence", "float32")`. A tensor has no kind."""
    kind, bracket, inner = dtype.partition("(")
    return (kind, inner.removesuffix(")")) if bracket else ("", dtype)


def is_container(spec: TensorSpec) -> bool:
    return "(" in spec.dtype


def is_layout(name: str) -> bool:
    return name.endswith((KEYS, SHAPES, PRESENT))


def plain_inputs(specs: Iterable[TensorSpec]) -> list[TensorSpec]:
    """A sequence is stacked, and so has its length for a first axis."""

    def parts(spec: TensorSpec) -> list[TensorSpec]:
        kind, inner = unwrap(spec.dtype)
        if kind == "optional":
            return [*parts(replace(spec, dtype=inner)), TensorSpec(spec.name + PRESENT, "bool", ())]
        if kind == "map":
            key, value = inner.split(", ", 1)
            keys = TensorSpec(spec.name + KEYS, key, (f"{spec.name}.0",))
            return [TensorSpec(spec.name, value, (None,)), keys]
        if kind == "sequence":
            return [
                TensorSpec(spec.name, inner, None if spec.shape is None else (None, *spec.shape))
            ]
        return [spec]

    return [part for spec in specs for part in parts(spec)]


def own_shape(spec: TensorSpec, plain: tuple[Any, ...]) -> tuple[Any, ...]:
    """The shape of the tensors inside an input, given that of its plain array."""
    return plain[1:] if "sequence(" in spec.dtype or "map(" in spec.dtype else plain


def nest(specs: Iterable[TensorSpec], arrays: Mapping[str, Array]) -> dict[str, Any]:
    """Those of the inputs that are there, as a session takes them."""

    def value(name: str, dtype: str) -> Any:
        kind, inner = unwrap(dtype)
        if kind == "optional":
            return value(name, inner) if arrays[name + PRESENT] else None
        if kind == "map":
            return dict(zip(arrays[name + KEYS].tolist(), arrays[name].tolist(), strict=True))
        return [np.asarray(item) for item in arrays[name]] if kind else arrays[name]

    return {spec.name: value(spec.name, spec.dtype) for spec in specs if spec.name in arrays}


def plain_outputs(specs: Iterable[TensorSpec]) -> list[TensorSpec]:
    def parts(name: str, dtype: str) -> list[TensorSpec]:
        kind, inner = unwrap(dtype)
        if kind == "optional":
            return [*parts(name, inner), TensorSpec(name + PRESENT, "bool", ())]
        if kind == "map":
            key, value = inner.split(", ", 1)
            return [TensorSpec(name, value, None), TensorSpec(name + KEYS, key, None)]
        if kind == "sequence" and not unwrap(inner)[0]:
            return [TensorSpec(name, inner, None), TensorSpec(name + SHAPES, "str", None)]
        return parts(name, inner) if kind else [TensorSpec(name, dtype, None)]

    return [p for s in specs for p in (parts(s.name, s.dtype) if is_container(s) else [s])]


def flatten(specs: Sequence[TensorSpec], results: Sequence[Any]) -> Arrays:
    """A session's outputs, by the names of `plain_outputs`."""
    if len(results) != len(specs):
        raise RuntimeError(f"it returned {len(results)} outputs, not {len(specs)}")
    arrays: Arrays = {}
    for spec, result in zip(specs, results, strict=True):
        arrays |= _flatten(spec.name, spec.dtype, result)
    return arrays


def _flatten(name: str, dtype: str, value: Any) -> Arrays:
    kind, inner = unwrap(dtype)
    if not kind:
        return {name: np.asarray(value)}
    if kind == "optional":
        if not (present := value is not None):
            value = [] if unwrap(inner)[0] else np.empty(0, dtype_named(inner))
        return _flatten(name, inner, value) | {name + PRESENT: np.array(present)}
    if kind == "map":
        table = _table(name, inner, [value or {}])
        return table | {name: table[name][0]}
    if unwrap(inner)[0] == "map":
        return _table(name, unwrap(inner)[1], value)
    items = [np.asarray(item) for item in value]
    if len({item.shape for item in items}) == 1:
        joined = np.stack(items)
    else:
        joined = np.concatenate(
            [item.ravel() for item in items] or [np.empty(0, dtype_named(inner))]
        )
    shapes = ["x".join(map(str, item.shape)) for item in items]
    return {name: joined, name + SHAPES: np.array(shapes, str)}


def _table(name: str, types: str, maps: Sequence[Mapping[Any, Any]]) -> Arrays:
    """A row for each map, and a column for each key, in sorted order."""
    key_type, value_type = map(dtype_named, types.split(", ", 1))
    keys = sorted(maps[0]) if maps else []
    if any(each.keys() != maps[0].keys() for each in maps):
        raise RuntimeError(f"the maps of '{name}' have different keys")
    values = np.array([[each[key] for key in keys] for each in maps], value_type)
    return {name: values.reshape(len(maps), len(keys)), name + KEYS: np.array(keys, key_type)}


def split(array: Array, shapes: Array) -> list[Array]:
    """The tensors of a sequence. Expected values that do not fit the `shapes` stay whole."""
    dims = [tuple(map(int, filter(str.isdecimal, text.split("x")))) for text in shapes.flat]
    sizes = list(map(math.prod, dims))
    if not dims or sum(sizes) != array.size:
        return [array]
    pieces = np.split(array.ravel(), np.cumsum(sizes)[:-1])
    return [piece.reshape(shape) for piece, shape in zip(pieces, dims, strict=True)]


def copy_of(value: Any) -> Any:
    """Of a container, which the session's next call may overwrite."""
    if isinstance(value, list):
        return list(map(copy_of, value))
    return None if value is None else value.copy()
