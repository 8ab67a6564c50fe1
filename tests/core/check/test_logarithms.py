import numpy as np
import pytest

from shapebench.check.checker import OutputChecker
from shapebench.check.equivalence import FP32
from shapebench.check.kinds import OutputKinds
from shapebench.check.reference import Reference


@pytest.mark.parametrize(
    ("got", "want", "is_logarithm", "passes"),
    [
        (-90, -np.inf, True, True),
        (-90, -np.inf, False, False),
        (-np.inf, -90, True, False),
        (-87, -np.inf, True, False),
        (-1e9, -np.inf, True, False),
    ],
)
def test_a_row_may_keep_a_subnormal_that_the_reference_loses(got, want, is_logarithm, passes):
    reference = Reference([{}], [{"y": np.float32([-1, want])}], frozenset())
    kinds = OutputKinds(logarithms=frozenset(["y"] * is_logarithm))
    found = OutputChecker(reference, FP32, kinds)([{"y": np.float32([-1, got])}])
    assert (found.status != "mismatch") == passes
