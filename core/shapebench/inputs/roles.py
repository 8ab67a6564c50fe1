"""What an input is for, going by the names that exporters give."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from shapebench.findings.inputs import MaskLength

if TYPE_CHECKING:
    from shapebench.inputs.signature import InputShapes, Signature

Shapes = Mapping[str, Sequence[int | str]]


class DecoderLengths(NamedTuple):
    past: int | str
    current: int | str
    total: int | str | None
    """The mask's, which is the other two together."""


_HIGHEST_RANK = 8
_IMAGE_SIZE = r"(^|_)(orig[a-z]*|im|img|image|frame|target|out|output)_?(size|shape|hw)s?($|:)"


def named(pattern: str, name: str) -> bool:
    return re.search(pattern, name, re.IGNORECASE) is not None


def is_mask(name: str) -> bool:
    return named("mask", name)


def marks_padding(name: str) -> bool:
    """PyTorch's `key_padding_mask` is true where there is nothing to see."""
    return named("padding_?mask", name)


def may_be_picky(shape: tuple[int, ...]) -> bool:
    """Whether floats of this shape could be a count, a scale, a list of sizes or boxes."""
    short = math.prod(shape) <= _HIGHEST_RANK and sum(size > 1 for size in shape) <= 1
    return short or (len(shape) in (2, 3) and shape[-1] in (4, 5))


def image_size(name: str, point: InputShapes) -> tuple[int, ...] | None:
    """For an input such as `orig_im_size`, the height and width of the largest image."""
    if point.shapes[name][-1:] != (2,) or not named(_IMAGE_SIZE, name):
        return None
    images = (shape for shape in point.shapes.values() if len(shape) in (3, 4) and shape[-1] != 2)
    sizes = (shape[-3:-1] if shape[-1] <= 4 else shape[-2:] for shape in images)
    return max(sizes, key=math.prod, default=None)


def holds_tokens(name: str, shape: Sequence[int | str]) -> bool:
    """It has something for each of a decoder's new tokens, along axis 1."""
    return len(shape) > 1 and named("ids$|embeds$|tokens$", name) and not named("encoder", name)


def cache_axes(signature: Signature, point: InputShapes) -> dict[str, int]:
    """For each input of a decoder's cache, if that grows, the axis that counts its tokens."""
    return _cache_axes(signature.terms, point.shapes)


def _cache_axes(declared: Shapes, shapes: Shapes) -> dict[str, int]:
    axes = {}
    for name, shape in shapes.items():
        if len(shape) >= 3 and named("past|cache", name) and not named("encoder|cross", name):
            terms = declared.get(name, ("",) * len(shape))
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
    if not (tokens := _tokens(point.shapes)) or not cache_axis(signature, point):
        return None
    past, current = past_length(signature, point), point.shapes[tokens][1]
    for name in _masks(point.shapes):
        if (shape := point.shapes[name])[-1] != past + current:
            return MaskLength(name, shape, past, current)
    return None


def decoder_lengths(terms: Shapes) -> DecoderLengths | None:
    """As the model declares them, if it has a cache that grows."""
    if not (tokens := _tokens(terms)) or not (
        cache := next(iter(_cache_axes(terms, terms).items()), None)
    ):
        return None
    total = next((terms[name][-1] for name in _masks(terms)), None)
    return DecoderLengths(terms[cache[0]][cache[1]], terms[tokens][1], total)


def _tokens(shapes: Shapes) -> str | None:
    return next((name for name, shape in shapes.items() if holds_tokens(name, shape)), None)


def _masks(shapes: Shapes) -> list[str]:
    return [n for n, shape in shapes.items() if is_mask(n) and not named("encoder", n) and shape]
