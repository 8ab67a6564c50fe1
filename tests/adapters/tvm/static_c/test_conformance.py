from shapebench.testing import Conformance


class TestC(Conformance):
    backend = "c"
    declined_types = ("bfloat16", "float16", "str")
