"""What an input is for, going by the names that exporters give."""

import math
import re

from shapebench.findings.inputs import MaskLength
from shapebench.inputs.signature import InputShapes, Signature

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


def cache_axis(signature: Signature, point: InputShapes) -> tuple[str, int] | None:
    """The input and axis that count the tokens in a decoder's cache, if that grows."""
    for name, shape in point.shapes.items():
        if len(shape) >= 3 and named("past|cache", name) and not named("encoder|cross", name):
            terms = signature.terms.get(name, ("",) * len(shape))
            labelled = [axis for axis, term in enumerate(terms) if named("past|seq", str(term))]
            axis = labelled[-1] if labelled else len(shape) - 2
            if isinstance(terms[axis], str):
                return name, axis
    return None


def past_length(signature: Signature, point: InputShapes) -> int:
    found = cache_axis(signature, point)
    return point.shapes[found[0]][found[1]] if found else 0


def mask_warning(signature: Signature, point: InputShapes) -> MaskLength | None:
    """Exporters mislabel a decoder's mask, and the model then runs with wrong logits."""
    tokens = [
        shape[1]
        for name, shape in point.shapes.items()
        if len(shape) > 1 and named("ids$|embeds$|tokens$", name) and not named("encoder", name)
    ]
    if not tokens or not cache_axis(signature, point):
        return None
    past, current = past_length(signature, point), tokens[0]
    for name, shape in point.shapes.items():
        if is_mask(name) and not named("encoder", name) and shape and shape[-1] != past + current:
            return MaskLength(name, shape, past, current)
    return None
