"""Checking feeds before a runtime sees them: runtimes cast in silence, or crash."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shapebench.arithmetic import evaluate
from shapebench.arrays import dtype_name, show_shape
from shapebench.backend import TensorSpec
from shapebench.errors import Error, listing, suggest


def guard(specs: Sequence[TensorSpec], feeds: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]:
    """The feeds as a session takes them, or an error that says what is wrong with them."""
    names = [spec.name for spec in specs]
    for name in feeds:
        if name not in names:
            raise Error(f"the model has no input '{name}'", suggest(name, names))
    if missing := [name for name in names if name not in feeds]:
        raise Error(f"no value was given for {listing(missing)}", "Feed every input.")
    arrays = {name: np.asarray(feeds[name], order="C") for name in names}
    sizes: dict[str, int] = {}
    for spec in specs:
        for dim, size in zip(spec.shape or (), arrays[spec.name].shape, strict=False):
            if isinstance(dim, str) and dim.isidentifier():
                sizes.setdefault(dim, size)
    for spec in specs:
        _check(spec, arrays[spec.name], sizes)
    return arrays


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
