"""Lowered operators give what ONNX Runtime's own kernels give."""

import pytest

from fused import CASES
from graphs import fixed, nodes_in, run
from shapebench.graph.passes.lower_fused import OPERATORS


def lowered(case, opset=17, shapes=None, **settings):
    outcome = fixed(case.model(opset), shapes, lower=OPERATORS, **settings)
    assert not outcome.report.warnings
    assert not any(node.domain for node in nodes_in(outcome.model.graph))
    outcome.check_against(case.feeds, run(outcome.original, case.feeds), 2e-5)
    return outcome


@pytest.mark.parametrize("opset", [12, 23])
@pytest.mark.parametrize("name", CASES)
def test_a_lowered_operator_matches_its_kernel(name, opset):
    assert lowered(CASES[name], opset).report.status == "static"
