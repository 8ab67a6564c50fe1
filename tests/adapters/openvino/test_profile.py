import numpy as np
import onnx
import pytest

import direct
from shapebench_openvino import OpenVino, Options


@pytest.mark.parametrize("device", ["CPU", "AUTO"])
@pytest.mark.parametrize("rows", ["8", "N"])
def test_kernels_come_in_order_with_the_nodes_that_they_fused(tmp_path, rows, device):
    model = direct.parse(f"""g (float[{rows}, 128, 256] x) => (float[256, 128, {rows}] y) {{
        [product] p = MatMul(x, w)  [bias] s = Add(p, b)  [relu] r = Relu(s)
        [sum] c = CumSum(r, axis)  [turn] y = Transpose(c) }}""")
    weights = np.random.default_rng(0).standard_normal((257, 256), np.float32)
    for name, array in {"w": weights[1:], "b": weights[0], "axis": np.array(2)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    feeds = {"x": np.ones((8, 128, 256), np.float32)}
    kernels = direct.profile(OpenVino(Options(device=device)), model, tmp_path, feeds)
    nodes = [each.nodes for each in kernels if each.nodes]
    assert nodes == [("product", "bias", "relu"), ("sum",), ("turn",)]
    assert [each.nodes for each in kernels if each.layout and each.nodes] == [("turn",)]
    assert sum(each.ms for each in kernels) > 0
