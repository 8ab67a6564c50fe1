"""What an input is for, going by the names that exporters give."""

import re

from shapebench.findings.inputs import MaskLength
from shapebench.inputs.signature import InputShapes, Signature


def named(pattern: str, name: str) -> bool:
    return re.search(pattern, name, re.IGNORECASE) is not None


def is_mask(name: str) -> bool:
    return named("mask", name)


def marks_padding(name: str) -> bool:
    """PyTorch's `key_padding_mask` is true where there is nothing to see."""
    return named("padding_?mask", name)


def holds_tokens(name: str, shape: tuple[int, ...]) -> bool:
    """It has something for each of a decoder's new tokens, along axis 1."""
    return len(shape) > 1 and named("ids$|embeds$|tokens$", name) and not named("encoder", name)


def cache_axes(signature: Signature, point: InputShapes) -> dict[str, int]:
    """For each input of a decoder's cache, if that grows, the axis that counts its tokens."""
    axes = {}
    for name, shape in point.shapes.items():
        if len(shape) >= 3 and named("past|cache", name) and not named("encoder|cross", name):
            terms = signature.terms.get(name, ("",) * len(shape))
            labelled = [axis for axis, term in enumerate(terms) if named("past|seq", str(term))]
            axis = labelled[-1] if labelled else len(shape) - 2
            if isinstance(terms[axis], str):
                axes[name] = axis
    return axes


def cache_axis(signature: Signature, point: InputShapes) -> tuple[str, int] | None:
    return next(iter(cache_axes(signature, point).items()), None)


def past_length(signature: Signature, point: InputShapes) -> int:
    found = cache_axis(signature, point)
    return point.shapes[found[0]][found[1]] if found else 0


def mask_warning(signature: Signature, point: InputShapes) -> MaskLength | None:
    """Exporters mislabel a decoder's mask, and the model then runs with wrong logits."""
    tokens = [shape[1] for name, shape in point.shapes.items() if holds_tokens(name, shape)]
    if not tokens or not cache_axis(signature, point):
        return None
    past, current = past_length(signature, point), tokens[0]
    for name, shape in point.shapes.items():
        if is_mask(name) and not named("encoder", name) and shape and shape[-1] != past + current:
            return MaskLength(name, shape, past, current)
    return None
