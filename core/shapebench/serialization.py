"""Dataclasses as JSON and back, where pydantic is not at hand: in workers and deployments."""

import dataclasses
import functools
import json
import types
import typing
from collections.abc import Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import Any, TypeVar

Value = TypeVar("Value")


def to_json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, default=_plain, indent=indent)


def fields_of(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def from_json(kind: type[Value], document: Any) -> Value:
    """Build a value from parsed JSON. Fields that a later release has added are passed over."""
    return typing.cast(Value, _build(kind, document))


def _plain(value: Any) -> object:
    if dataclasses.is_dataclass(value):
        return fields_of(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, frozenset | set):
        return sorted(value, key=str)
    if isinstance(value, range):
        return [value.start, value.stop]
    if isinstance(value, Enum):
        return value.value
    return value.tolist() if hasattr(value, "tolist") else str(value)  # NumPy's, or a path.


def _build(kind: Any, value: Any) -> object:
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        # Of several kinds besides None, each is one of JSON's own.
        first, *others = (part for part in parts if part is not types.NoneType)
        return value if value is None or others else _build(first, value)
    if origin is tuple and parts[-1] is not Ellipsis:
        return tuple(_build(part, item) for part, item in zip(parts, value, strict=True))
    if origin in (tuple, frozenset, list, Sequence):
        items = map(int, value) if parts[0] is int else (_build(parts[0], item) for item in value)
        return (list if origin is Sequence else origin)(items)
    if origin in (dict, Mapping):
        return {key: _build(parts[1], item) for key, item in value.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = _field_types(kind)
        return kind(**{key: _build(hints[key], v) for key, v in value.items() if key in hints})
    if kind is range:
        return range(*value)
    return kind(value) if kind in (int, Path) or isinstance(kind, type(Enum)) else value


@functools.cache
def _field_types(kind: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(kind)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind)}
