"""Constants, each in the narrowest type that holds it exactly."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from shapebench_tvm.compiler.tensors.tensor import Array


@dataclass(frozen=True, eq=False)
class Weight:
    """Its values are `stored + offset`. Kernels widen them as they load them."""

    stored: Array
    offset: int = 0

    @classmethod
    def of(cls, array: Array) -> Self:
        if array.size < 64 or array.itemsize == 1 or not np.array_equal(array, np.trunc(array)):
            return cls(array)
        low, high = array.min().item(), array.max().item()
        has_negative_zero = (np.signbit(array) & (array == 0)).any()
        if has_negative_zero or not -(2**15) <= low <= high < 2**15:
            return cls(array)
        if low >= -128 and high < 128:
            return cls(array.astype(np.int8))
        if high - low < 256:
            return cls((array - array.min()).astype(np.uint8), int(low))
        return cls(array.astype(np.int16))
