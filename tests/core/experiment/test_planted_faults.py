"""benchmarks/verdicts.py does the same on more seeds, and on real models."""

import itertools

import onnx
import pytest

from evidence import gate
from faulty_exports import TIMED_LENGTH, differ, known_inputs, random_model, rewritten, with_fault

FAULTS = 10


def verdict(new, old, folder):
    paths = [folder / "new.onnx", folder / "old.onnx"]
    for model, path in zip((new, old), paths, strict=True):
        onnx.save(model, path)
    return gate(*paths, dim={"seq": TIMED_LENGTH})


def test_no_fault_passes_and_nine_in_ten_fail_outright(tmp_path):
    made = ((seed, old := random_model(seed), *with_fault(old, seed)) for seed in itertools.count())
    telling = (each for each in made if differ(each[2], each[1], known_inputs()))
    found = {
        f"seed {seed}: {fault}": verdict(new, old, tmp_path).status
        for seed, old, new, fault in itertools.islice(telling, FAULTS)
    }
    assert "ok" not in found.values(), found
    assert [*found.values()].count("mismatch") >= 0.9 * FAULTS, found


@pytest.mark.parametrize("seed", range(3))
def test_a_copy_and_an_equivalent_rewrite_pass(seed, tmp_path):
    old = random_model(seed)
    for new in (old, rewritten(old, seed)):
        found = verdict(new, old, tmp_path)
        assert found.status == "ok", found.reason
