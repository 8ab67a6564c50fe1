"""From an ONNX file to a library. Only build workers import this."""
