"""The tests that every backend must pass. A plugin gets them by naming its backend:

class TestMine(shapebench.testing.Conformance):
    backend = "mine"
"""

from shapebench.testing.cases import NodeCase, node_cases
from shapebench.testing.conformance import Conformance
from shapebench.testing.operators import Operators

__all__ = ["Conformance", "NodeCase", "Operators", "node_cases"]
