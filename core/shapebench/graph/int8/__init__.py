"""int8 for some layers of a graph, with the scales that ONNX Runtime's quantizer chose."""
