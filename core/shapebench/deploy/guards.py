"""Checking feeds before a runtime sees them: runtimes cast in silence, or crash."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shapebench.arithmetic import evaluate
from shapebench.arrays import dtype_name, show_shape
from shapebench.backend import TensorSpec
from shapebench.containers import is_container, unwrap
from shapebench.errors import Error, listing, suggest


def guard(specs: Sequence[TensorSpec], feeds: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]:
    """The feeds as a session takes them, or an error that says what is wrong with them."""
    names = [spec.name for spec in specs]
    for name in feeds:
        if name not in names:
            raise Error(f"the model has no input '{name}'", suggest(name, names))
    needed = (spec.name for spec in specs if unwrap(spec.dtype)[0] != "optional")
    if missing := [name for name in needed if name not in feeds]:
        raise Error(f"no value was given for {listing(missing)}", "Feed every input.")
    tensors = [spec for spec in specs if not is_container(spec)]
    arrays = {spec.name: np.asarray(feeds[spec.name], order="C") for spec in tensors}
    sizes: dict[str, int] = {}
    for spec in tensors:
        for dim, size in zip(spec.shape or (), arrays[spec.name].shape, strict=False):
            if isinstance(dim, str) and dim.isidentifier():
                sizes.setdefault(dim, size)
    return {
        spec.name: _taken(spec, arrays.get(spec.name, feeds.get(spec.name)), sizes)
        for spec in specs
    }


def _taken(spec: TensorSpec, value: Any, sizes: dict[str, int]) -> Any:
    kind, inner = unwrap(spec.dtype)
    if not kind:
        _check(spec, array := np.asarray(value, order="C"), sizes)
        return array
    if kind == "optional":
        return None if value is None else _taken(replace(spec, dtype=inner), value, sizes)
    if kind == "sequence" and isinstance(value, list | tuple):
        return [_taken(replace(spec, dtype=inner), item, {}) for item in value]
    if kind == "map" and isinstance(value, Mapping):
        key_type, value_type = inner.split(", ")
        keys = _as_python(list(value), key_type)
        if keys and (values := _as_python(list(value.values()), value_type)):
            return dict(zip(keys, values, strict=True))
    form = (
        "a list of arrays" if kind == "sequence" else "a dict of those types, with an entry or more"
    )
    raise Error(f"input '{spec.name}' takes a {spec.dtype}", f"Feed {form}.")


def _as_python(items: list[Any], dtype: str) -> list[Any]:
    """Empty if they are not of that kind. Python has one type for floats of any width."""
    kinds = "U" if dtype == "str" else "iu" if "int" in dtype else "iuf"
    if not all(np.isscalar(item) and np.array(item).dtype.kind in kinds for item in items):
        return []
    return list(map(str if dtype == "str" else int if "int" in dtype else float, items))


def _check(spec: TensorSpec, array: NDArray[Any], sizes: dict[str, int]) -> None:
    if dtype_name(array) != spec.dtype or not array.dtype.isnative:
        cause = f"input '{spec.name}' is {array.dtype}, but the artifact takes {spec.dtype}"
        raise Error(cause, f"Convert it with .astype('{spec.dtype}').")
    if spec.shape is None:
        return
    wanted = [_size(dim, sizes) for dim in spec.shape]
    if len(wanted) != array.ndim or any(
        size not in (None, real) for size, real in zip(wanted, array.shape, strict=True)
    ):
        bound = [f"{dim}={sizes[dim]}" for dim in spec.shape if dim in sizes]
        raise Error(
            f"input '{spec.name}' has shape {show_shape(array.shape)}, but the artifact takes "
            + show_shape(spec.shape)
            + (f" with {', '.join(bound)}" if bound else ""),
            "Feed that shape, or build an artifact for this one.",
        )


def _size(dim: int | str | None, sizes: Mapping[str, int]) -> int | None:
    try:
        return evaluate(dim, sizes) if isinstance(dim, str) else dim
    except KeyError:
        return None
