"""An old and a new model may name a dimension differently, or only one may leave it open."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from shapebench.backend import TensorSpec
from shapebench.config.inputs import InputConfig
from shapebench.errors import Error
from shapebench.inputs.signature import Signature, Term


def in_own_names(
    config: InputConfig, own: Sequence[TensorSpec], twins: Sequence[TensorSpec]
) -> InputConfig:
    """With each `--dim` that only the twins have applied to the axes that it stands for."""
    dims, symbols = dict(config.dims), Signature(own).symbols
    for name, ours, theirs in _axes(own, twins):
        if isinstance(theirs, int) or theirs in symbols or theirs not in config.dims:
            continue
        sizes = config.dims[theirs]
        dims.pop(theirs, None)
        if isinstance(ours, int) and sizes != [ours]:
            cause = f"--dim {theirs}: the new model has that size of '{name}' fixed at {ours}"
            raise Error(cause, f"Both must take the same requests: give --dim {theirs}={ours}.")
        if isinstance(ours, str) and dims.setdefault(ours, sizes) != sizes:
            cause = f"--dim gives other sizes to {ours} than to {theirs}, its name in the old model"
            raise Error(cause, "Give only one of them.")
    return replace(config, dims=dims)


def fixed_by(twins: Sequence[TensorSpec], own: Sequence[TensorSpec]) -> dict[str, int]:
    """The sizes of our open dimensions, where the twins take no others."""
    axes = _axes(own, twins)
    return {ours: n for _, ours, n in axes if isinstance(ours, str) and isinstance(n, int)}


def _axes(
    own: Sequence[TensorSpec], twins: Sequence[TensorSpec]
) -> Iterator[tuple[str, Term, Term]]:
    theirs = Signature(twins).terms
    for name, terms in Signature(own).terms.items():
        if len(theirs.get(name, ())) == len(terms):
            yield from ((name, *pair) for pair in zip(terms, theirs.get(name, ()), strict=True))
