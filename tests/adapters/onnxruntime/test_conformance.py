from shapebench.testing import Conformance


class TestOnnxRuntime(Conformance):
    backend = "onnxruntime"
    declined_types = ()
