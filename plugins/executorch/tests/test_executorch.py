import numpy as np
import onnx
import pytest

import shapebench
from shapebench.testing import Conformance, Operators
from shapebench_executorch.rules import RULES


class TestConformance(Conformance):
    backend = "executorch"


class TestOperators(Operators):
    backend = "executorch"
    operators = RULES


def row_of(tmp_path, text, **weights):
    model = onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 18]>' + text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, n) for n, a in weights.items())
    onnx.save(model, tmp_path / "model.onnx")
    options = {"backend": "executorch", "original": False, "quick": True, "launches": 1}
    (row,) = shapebench.run(tmp_path / "model.onnx", threads=1, **options).rows
    assert row.status == "ok", row.problem
    return row


@pytest.mark.parametrize(
    ("products", "left_over"),
    [
        ("p = Mul(h, gate)  y = Mul(p, half)", ""),
        ("p = Mul(half, h)  y = Mul(gate, p)", ""),
        ("p = Mul(gate, half)  y = Mul(h, p)", ""),
        ("p = Mul(x, gate)  y = Mul(p, half)", "erf (1)"),  # It gates another tensor: no GELU.
    ],
)
def test_a_linear_layer_and_its_gelu_all_go_to_xnnpack(tmp_path, products, left_over):
    text = f"""g (float[2, 4, 8] x) => (float[2, 4, 8] y)
        <float root = {{1.4142135}}, float one = {{1}}, float half = {{0.5}}> {{
        h = MatMul(x, w)  s = Div(h, root)  e = Erf(s)  gate = Add(e, one)  {products} }}"""
    row = row_of(tmp_path, text, w=np.random.default_rng(0).standard_normal((8, 8), np.float32))
    assert row.facts["not_delegated"] == left_over


def test_nested_branches_with_weights_of_their_own(tmp_path):
    text = """g (float[3] x, bool a, bool b) => (float[3] y) { y = If(a) <
        then_branch = t () => (float[3] p) { p = If(b) <
            then_branch = tt () => (float[3] q) <float[3] w = {1, 2, 3}> { q = Mul(x, w) },
            else_branch = te () => (float[3] r) { r = Identity(x) }> },
        else_branch = e () => (float[3] s) { s = Neg(x) }> }"""
    row_of(tmp_path, text)
