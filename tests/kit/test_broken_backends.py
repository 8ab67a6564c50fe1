"""Each test of the kit fails the backend that breaks its promise, and for that reason."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

# A fault, the test that must catch it, and words from its complaint.
FAULTS = {
    "version": ("the_probe_gives_a_version", "without a version"),
    "stale": ("fresh_inputs_give_fresh_outputs", "in call 2"),
    "source": ("fresh_inputs_give_fresh_outputs", "Load failed"),
    "overwrite": ("fresh_inputs_give_fresh_outputs", "changed its input"),
    "scribble": ("fresh_inputs_give_fresh_outputs", "changed its files"),
    "order": ("several_inputs_and_outputs_keep_their_names_and_order", "in call 1"),
    "rank": ("scalars_have_no_dimensions", "square"),
    "narrow": ("a_type_is_exact_or_declined[int64 beyond 32 bits]", "in call 1"),
    "clamp": ("token_ids_pick_rows_from_either_end", "in call 1"),
    "half": ("float32_is_computed_at_the_declared_precision", "in call 1"),
    "batch": ("add_and_matmul_at_each_batch_size", "in call 2"),
    "branch": ("both_branches_of_an_if", "in call 2"),
    "boast": ("a_loop_whose_count_is_an_input", "no loops after all"),
    "vague": ("an_unknown_operator_is_declined_by_name", "does not name the operator"),
    "lossy": ("tuning_candidates_are_valid_and_not_lossy", "is lossy"),
    "names": ("a_profile_names_the_nodes_of_the_job", "no such nodes"),
    "threads": ("the_thread_limit_holds[1]", "threads were at work"),
    "pointer": ("a_kept_artifact_runs_in_a_fresh_process", "refilled"),
    "example": ("the_example_runs_without_shapebench", "may not import shapebench"),
}


@pytest.fixture(scope="module")
def complaints(tmp_path_factory):
    """Run the kit as a plugin's author would."""
    folder = tmp_path_factory.mktemp("author")
    source = "from shapebench.testing import Conformance\n"
    for fault in FAULTS:
        source += f"class Test_{fault}(Conformance): backend = 'broken:fault={fault}'\n"
    (folder / "test_it.py").write_text(source)
    chosen = [f"test_it.py::Test_{fault}::test_{test}" for fault, (test, _) in FAULTS.items()]
    paths = [str(Path(__file__).with_name("broken")), os.environ.get("PYTHONPATH", "")]
    command = [sys.executable, "-m", "pytest", "--tb=line", "--junitxml=report.xml", *chosen]
    subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)})
    return {
        case.get("classname").rpartition("Test_")[2]: failure.get("message")
        for case in ElementTree.parse(folder / "report.xml").iter("testcase")
        for failure in case.iter("failure")
    }


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_backend_fails_the_kit(complaints, fault):
    assert FAULTS[fault][1] in complaints[fault]
