"""A list of declines holds both ways."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

TYPE, CASES = "a_type_is_exact_or_declined", "onnx_node_cases[Neg]"
# What the class sets, the test to run, its outcome, and words from that.
SUITES = {
    "no_types": ("pass", f"{TYPE}[int8]", "skipped", "declined: picky"),
    "right_types": ("declined_types = ['int8']", f"{TYPE}[int8]", "skipped", "declined: picky"),
    "taken_type": ("declined_types = ['int8']", f"{TYPE}[bool]", "passed", ""),
    "lost_type": ("declined_types = ()", f"{TYPE}[int8]", "failure", "not listed: picky"),
    "won_type": ("declined_types = ['bool']", f"{TYPE}[bool]", "failure", "but was taken"),
    "built_type": ("declined_types = ['bool']; runs = False", f"{TYPE}[bool]", "failure", "taken"),
    "unknown_type": ("declined_types = ['int7']", f"{TYPE}[bool]", "failure", "the types are"),
    "no_cases": ("pass", CASES, "passed", ""),
    "right_cases": ("declined_cases = ['*_example']", CASES, "passed", ""),
    "lost_case": ("declined_cases = ()", CASES, "failure", "not listed: test_neg_example: picky"),
    "won_case": ("declined_cases = ['test_neg*']", CASES, "failure", "but taken: test_neg"),
    "unknown_case": (
        "declined_cases = ['test_neg', 'test_abs']",
        "each_listed_decline_names_a_case",
        "failure",
        "no such cases: test_abs",
    ),
}
SOURCE = """
from shapebench.testing import Conformance, Operators

class Picky(Conformance, Operators):
    backend, operators = "broken:fault=picky", ["Neg"]
"""


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("author")
    classes = [f"class Test_{name}(Picky): {body}\n" for name, (body, *_) in SUITES.items()]
    (folder / "test_it.py").write_text(SOURCE + "".join(classes))
    chosen = [f"test_it.py::Test_{name}::test_{test}" for name, (_, test, *_) in SUITES.items()]
    paths = [str(Path(__file__).with_name("broken")), os.environ.get("PYTHONPATH", "")]
    command = [sys.executable, "-m", "pytest", "--tb=line", "--junitxml=report.xml", *chosen]
    subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)})
    return {
        case.get("classname").rpartition("Test_")[2]: next(
            ((each.tag, each.get("message")) for each in case), ("passed", "")
        )
        for case in ElementTree.parse(folder / "report.xml").iter("testcase")
    }


@pytest.mark.parametrize("suite", SUITES)
def test_declines_are_held_to_their_list(outcomes, suite):
    *_, outcome, words = SUITES[suite]
    assert outcomes[suite][0] == outcome and words in outcomes[suite][1]
