from shapebench.testing import Conformance


class TestTvm(Conformance):
    backend = "tvm"
    declined_types = ("bfloat16", "str")
