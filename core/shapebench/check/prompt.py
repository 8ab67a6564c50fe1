"""Filling a decoder's cache by a prompt.

On a cache of noise a real decoder is chaotic: rounding alone can change all of its logits.
"""

import re

import numpy as np

from shapebench.check.equivalence import is_float
from shapebench.check.runner import ModelRunner
from shapebench.inputs import roles
from shapebench.inputs.caches import RealCache
from shapebench.inputs.model import LoadedModel
from shapebench.inputs.plan import InputPlan
from shapebench.inputs.signature import InputShapes
from shapebench.workers.client import WorkerError

TOKENS = 32


def prompted(plan: InputPlan, model: LoadedModel, runner: ModelRunner) -> InputPlan:
    """The plan with real caches. It stays as it is if the model takes no such prompt."""
    point = plan.traffic[0].extremes[0]
    if not (axes := roles.cache_axes(plan.signature, point)):
        return plan
    caches = {}
    for _, feeds in plan.requests_at([_prompt(point, axes)]):
        try:
            (outputs,) = runner.run(model.file, [feeds])
        except WorkerError:
            return plan
        for name, axis in axes.items():
            made = outputs.get(re.sub("past(_key_values)?", "present", name))
            full = _resized(point.shapes[name], axis, TOKENS)
            if (
                made is not None
                and made.shape == full
                and is_float(made)
                and np.isfinite(made).all()
            ):
                caches[name] = RealCache(made, axis)
    return plan.remembering(caches)


def _prompt(point: InputShapes, axes: dict[str, int]) -> InputShapes:
    shapes = dict(point.shapes)
    for name, shape in point.shapes.items():
        if name in axes:
            shapes[name] = _resized(shape, axes[name], 0)
        elif roles.holds_tokens(name, shape):
            shapes[name] = _resized(shape, 1, TOKENS)
        elif (
            shape and roles.named("mask|cache_position", name) and not roles.named("encoder", name)
        ):
            shapes[name] = _resized(shape, len(shape) - 1, TOKENS)
    return InputShapes(shapes, point.sizes)


def _resized(shape: tuple[int, ...], axis: int, size: int) -> tuple[int, ...]:
    return (*shape[:axis], size, *shape[axis + 1 :])
