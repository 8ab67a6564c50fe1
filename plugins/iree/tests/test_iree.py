from shapebench.testing import Conformance


class TestConformance(Conformance):
    backend = "iree"
    declined_types = ("bfloat16", "str")
