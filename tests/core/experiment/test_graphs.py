from types import SimpleNamespace

import pytest

from shapebench import Error, NotEquivalent
from shapebench.backend import Unsupported
from shapebench.experiment.graphs import adapt_graph


@pytest.mark.parametrize(
    ("raised", "expected"),
    [(Error("Foo has no such version", ""), Unsupported), (NotEquivalent("It is."), NotEquivalent)],
)
def test_a_conversion_that_goes_wrong_is_our_fault_and_no_decline(raised, expected):
    def fix(settings):
        if settings.opset:
            raise raised
        return SimpleNamespace(opset=21, features=frozenset())

    with pytest.raises(expected):
        adapt_graph(fix, frozenset(), range(1, 16))


@pytest.mark.parametrize(("taken", "lowered"), [((), "AB"), ("A", "B"), ("AB", ""), ("*", "")])
def test_a_backend_keeps_only_the_fused_operators_that_it_names(taken, lowered):
    def fix(settings):
        fused = frozenset("AB") - settings.lower
        return SimpleNamespace(opset=21, features=frozenset(), fused_operators=fused)

    graph = adapt_graph(fix, frozenset(), range(1, 30), frozenset(taken))
    assert graph.fused_operators == set("AB") - set(lowered)
