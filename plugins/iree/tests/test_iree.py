from shapebench.testing import Conformance


class TestConformance(Conformance):
    backend = "iree"
