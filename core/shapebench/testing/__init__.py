"""The tests that every backend must pass. A plugin gets them by naming its backend:

class TestMine(shapebench.testing.Conformance):
    backend = "mine"
"""

from shapebench.testing.conformance import Conformance
from shapebench.testing.operators import NodeCase, Operators, node_cases

__all__ = ["Conformance", "NodeCase", "Operators", "node_cases"]
