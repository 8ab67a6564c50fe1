"""A plugin and a program that were written for the release still work, unedited."""

import subprocess
import sys

from shapebench.testing import Conformance, Operators


class TestConformance(Conformance):
    backend = "frozen"


class TestOperators(Operators):
    """Together, their rules use all that `Node` and `Window` offer."""

    backend = "frozen"
    operators = ("AveragePool", "Gather", "Pad", "ReduceSum", "Slice", "Split", "Sum")


def test_the_program_runs(release, tmp_path):
    command = [sys.executable, release / "program.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "All is as it was released.\n", done.stderr
