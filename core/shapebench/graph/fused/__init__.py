"""ONNX Runtime's own operators, written in standard ones as its CPU kernels compute them."""
