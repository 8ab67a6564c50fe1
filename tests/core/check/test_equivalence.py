import ml_dtypes
import numpy as np
import pytest

from shapebench.check.checker import OutputChecker
from shapebench.check.equivalence import FP32, QUANTIZED, difference
from shapebench.check.reference import Reference

RANDOM = np.random.default_rng(0)
VALUES = RANDOM.normal(size=(128, 6)).astype(np.float32)
BOXES = abs(VALUES) * np.float32([400, 400, 400, 400, 400, 0.01])


def passes(got, want, rule=FP32):
    return difference("y", np.asarray(got), np.asarray(want), rule).error <= rule.limit


def changed(array, place, value):
    copy = array.copy()
    copy[place] = value
    return copy


def test_rounding_passes_even_where_values_are_near_zero():
    assert passes(VALUES + RANDOM.normal(0, 1e-5, VALUES.shape).astype(np.float32), VALUES)


@pytest.mark.parametrize(
    ("got", "want"),
    [
        (VALUES * np.float32(1.01), VALUES),
        (VALUES[:, [1, 0, 2, 3, 4, 5]], VALUES),
        (changed(VALUES, (3, 3), np.nan), VALUES),
        (changed(VALUES, (3, 3), -np.inf), changed(VALUES, (3, 3), np.inf)),
        (changed(BOXES, (..., 5), 0), BOXES),
        (changed(VALUES * 2, 0, -1e9), changed(VALUES, 0, -1e9)),
        (np.zeros_like(VALUES), VALUES * np.float32(1e-4)),
        (VALUES.astype(np.float64), VALUES),
        (VALUES[None], VALUES),
        ([2**40 + 1], [2**40]),
        (["a"], ["b"]),
    ],
)
def test_faults_fail(got, want):
    assert not passes(got, want)


@pytest.mark.parametrize(
    "array",
    [
        changed(VALUES, 0, [np.nan, np.inf, -np.inf, 0, 1e30, -1e9]),
        np.zeros((0, 3)),
        np.float32(2),
        VALUES.astype(ml_dtypes.bfloat16),
        VALUES + 1j,
        np.array(["a"]),
    ],
)
def test_anything_matches_itself(array):
    assert passes(array.copy(), array)


def test_the_coarse_rule_lets_quantization_noise_pass_but_not_zeros():
    noisy = VALUES + RANDOM.normal(0, 0.15, VALUES.shape).astype(np.float32)
    assert (passes(noisy, VALUES), passes(noisy, VALUES, QUANTIZED)) == (False, True)
    assert not passes(np.zeros_like(VALUES), VALUES, QUANTIZED)


@pytest.mark.parametrize(
    ("outputs", "random", "status"),
    [
        ([VALUES, -VALUES], (), "ok"),
        ([VALUES, VALUES], (), "unverified"),
        ([VALUES * 1e-8, VALUES * -1e-8], (), "unverified"),
        ([VALUES, -VALUES], ("y",), "unverified"),
    ],
)
def test_a_check_that_could_not_have_failed_proves_nothing(outputs, random, status):
    sets = [{"y": array} for array in outputs]
    reference = Reference([{"x": np.array(n)} for n in range(2)], sets, frozenset(random))
    assert OutputChecker(reference, FP32)(sets).status == status
