from shapebench.testing import Conformance, Operators
from shapebench_xla.rules import RULES


class TestXla(Conformance, Operators):
    backend = "xla"
    operators = RULES
