"""Properties of the fixer on random models."""

from hypothesis import given, settings
from hypothesis import strategies as st

from graphs import fixed, noise, run
from random_graphs import grown

SEEDS = st.integers(0, 2**32)


@settings(max_examples=100)
@given(SEEDS, st.booleans())
def test_outputs_are_equal_shapes_are_true_and_fixing_twice_changes_nothing(seed, unroll):
    model, sizes = grown(seed)
    options = {"unroll_loops": unroll, "rounding": False}
    result = fixed(model, {"x": tuple(sizes.values())}, **options)
    x = noise(*sizes.values())
    result.check_against({"x": x}, run(model, {"x": x}), 1e-5)
    check_if_the_original_runs(result, -3 * x)
    assert result.again(**options).model == result.model


@settings(max_examples=60)
@given(SEEDS, st.sets(st.sampled_from("nchw"), min_size=1))
def test_kept_dimensions_work_at_every_size_that_the_original_takes(seed, kept):
    model, sizes = grown(seed)
    result = fixed(model, {"x": tuple(s if s in kept else n for s, n in sizes.items())})
    x = noise(*sizes.values())
    result.check_against({"x": x}, run(model, {"x": x}), 1e-4)
    for other in (1, 2, 7):
        check_if_the_original_runs(result, noise(*(sizes | dict.fromkeys(kept, other)).values()))


def check_if_the_original_runs(result, x):
    try:
        wanted = run(result.original, {"x": x})
    except Exception:
        return
    if all(array.size for array in wanted.values()):
        result.check_against({"x": x}, wanted, 1e-4)
