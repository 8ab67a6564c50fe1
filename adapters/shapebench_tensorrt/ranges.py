"""The optimization profile: the sizes that an engine accepts, and those it is tuned for."""

import math
from collections.abc import Sequence
from typing import Any

from shapebench.backend import BuildJob, Unsupported


def fill_profile(profile: Any, tensors: Sequence[Any], job: BuildJob) -> bool:
    """Give each of the network's inputs its range. Return whether any needed one."""
    needed = False
    for port, tensor in zip(job.inputs, tensors, strict=True):
        shape = tuple(tensor.shape)
        if tensor.is_shape_tensor:
            if -1 in shape or port.name not in job.value_ranges:
                raise Unsupported(
                    f"the values of '{port.name}' decide sizes: fix them, or give their range"
                )
            low, high = ([bound] * math.prod(shape) for bound in job.value_ranges[port.name])
            profile.set_shape_input(tensor.name, low, _middle(low, high), high)
            needed = True
        elif -1 in shape:
            if port.name not in job.ranges:
                raise Unsupported(f"'{port.name}' has an open dimension with no range")
            low, high = (list(bound) for bound in job.ranges[port.name])
            # The network must be valid there, and many take only some sizes.
            usual = list(job.usual_shapes.get(port.name) or _middle(low, high))
            profile.set_shape(tensor.name, low, usual, high)
            needed = True
    return needed


def _middle(low: Sequence[int], high: Sequence[int]) -> list[int]:
    """What kernels are tuned for. Unlike a geometric mean, it keeps `total = past + 1` true."""
    return [(least + most) // 2 for least, most in zip(low, high, strict=True)]
