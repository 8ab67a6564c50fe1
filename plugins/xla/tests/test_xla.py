from shapebench.testing import Conformance, Operators
from shapebench_xla.rules import RULES


class TestConformance(Conformance):
    backend = "xla"


class TestOperators(Operators):
    backend = "xla"
    operators = RULES
