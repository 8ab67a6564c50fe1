"""What a decoder is checked on."""

import numpy as np
import pytest

from evidence import prepared
from graphs import noise, parse, saved
from shapebench.check.equivalence import QUANTIZED
from shapebench.check.liveness import is_alive, is_tracked


def input_sets(folder, output="present", **sizes):
    """Of a decoder whose cache holds 100 times each token's position, from 1."""
    text = f"""g (int64[batch, new] position_ids, int64[batch, total] attention_mask,
        float[batch, past, 1] past_0) => (float[batch, total, 1] {output}_0)
        <int64[1] last = {{2}}, float hundred = {{100}}> {{
        at = Cast<to = 1>(position_ids)  column = Unsqueeze(at, last)
        scaled = Mul(column, hundred)  entry = Add(scaled, hundred)
        {output}_0 = Concat<axis = 1>(past_0, entry) }}"""
    sizes = {"batch": 2, "new": 1, "total": sizes["past"] + sizes.get("new", 1)} | sizes
    with prepared(saved(parse(text), folder), dim=sizes) as ((case,), _):
        return case.reference.inputs


def test_a_cache_is_filled_with_what_the_model_makes(tmp_path):
    first, second, *_ = (feeds["past_0"][..., 0] for feeds in input_sets(tmp_path, past=50))
    np.testing.assert_allclose(first[0, :32], 100 * np.arange(1, 33), rtol=0.1)
    assert (first[:, 1:] > 150).all() and (second[:, 1:] > 150).all()  # One first token only.
    assert (first[0] != first[1]).all() and (first != second).all()


def test_a_cache_that_no_output_fills_is_noise(tmp_path):
    assert abs(input_sets(tmp_path, "other", past=50)[0]["past_0"]).max() < 10


@pytest.mark.parametrize(("past", "new", "least"), [(2, 8, 8), (9, 1, 5), (0, 8, 4)])
def test_a_mask_after_a_cache_still_counts_the_new_tokens(tmp_path, past, new, least):
    sets = input_sets(tmp_path, past=past, new=new)
    assert min(feeds["attention_mask"][0].sum() for feeds in sets) == least


def test_logits_with_a_large_offset_are_evidence_only_for_a_row_that_is_close():
    want = [20 + 2 * noise(500, seed=seed) for seed in range(3)]
    assert not is_alive(want, QUANTIZED)
    assert is_tracked([each + 0.1 * noise(500, seed=9) for each in want], want, QUANTIZED)
    assert not is_tracked([want[0]] * 3, want, QUANTIZED)
    assert not is_tracked([np.full(500, 20, np.float32)] * 3, want, QUANTIZED)
