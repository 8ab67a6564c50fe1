"""Models with the operators of classic machine learning, as skl2onnx arranges them."""

import onnx


def save(path, text, opset=18, **weights):
    imports = f'"" : {opset}, "ai.onnx.ml" : 2, "com.microsoft" : 1'
    model = onnx.parser.parse_model(f"<ir_version: 9, opset_import: [{imports}]>{text}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, n) for n, a in weights.items())
    onnx.save(model, path)
    return path


def classifier(path, labels='"pear", "apple", "fig"', weight=1.0):
    """Nothing but its ZipMap is beyond a backend for neural networks. Its keys are not sorted."""
    return save(
        path,
        f"""g (float[n, 2] x) => (seq(map(string, float)) y)
        <float[2, 3] w = {{{weight}, -1, 0.5, 0.25, 2, -2}}> {{
            z = MatMul(x, w)
            p = Softmax(z)
            y = ai.onnx.ml.ZipMap <classlabels_strings = [{labels}]> (p) }}""",
    )
