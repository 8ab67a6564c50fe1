"""A rule for each ONNX operator, a file for each family."""
