import math

import numpy as np
import pytest

from shapebench.deploy.manifest import Manifest
from shapebench.testing import Conformance, Operators
from shapebench_executorch.rules import RULES


class TestExecuTorch(Conformance, Operators):
    """One class, so that all share their workers: each takes seconds to start."""

    backend = "executorch"
    operators = RULES

    @pytest.mark.parametrize(
        ("products", "left_over"),
        [
            ("p = Mul(h, gate)  y = Mul(p, half)", ""),
            ("p = Mul(half, h)  y = Mul(gate, p)", ""),
            ("p = Mul(gate, half)  y = Mul(h, p)", ""),
            ("p = Mul(x, gate)  y = Mul(p, half)", "erf (1)"),  # It gates another tensor.
        ],
    )
    def test_a_linear_layer_and_its_gelu_all_go_to_xnnpack(self, harness, products, left_over):
        artifact = harness.build(f"""g (float[1, 2, 2] x) => (float[1, 2, 2] y)
            <float[2, 2] w = {{1, -2, 0.5, 1}}, float root = {{1.4142135}}, float one = {{1}},
             float half = {{0.5}}>
            {{ h = MatMul(x, w)  s = Div(h, root)  e = Erf(s)  gate = Add(e, one)  {products} }}""")
        x = np.float32([[[1, 2], [-1, 0.25]]])
        h = x @ np.float32([[1, -2], [0.5, 1]])
        y = (x if left_over else h) * (1 + np.vectorize(math.erf)(h / math.sqrt(2))) / 2
        harness.check(artifact, [({"x": x}, {"y": y.astype(np.float32)})])
        assert Manifest.read(artifact).notes.facts["not_delegated"] == left_over

    def test_nested_branches_with_weights_of_their_own(self, harness):
        artifact = harness.build("""g (float[3] x, bool a, bool b) => (float[3] y) { y = If(a) <
            then_branch = t () => (float[3] p) { p = If(b) <
                then_branch = tt () => (float[3] q) <float[3] w = {1, 2, 3}> { q = Mul(x, w) },
                else_branch = te () => (float[3] r) { r = Identity(x) }> },
            else_branch = e () => (float[3] s) { s = Neg(x) }> }""")
        x = np.float32([1, 1, 1])
        answers = {(True, True): x.cumsum(), (True, False): x, (False, True): -x}
        examples = [
            ({"x": x, "a": np.array(a), "b": np.array(b)}, {"y": y})
            for (a, b), y in answers.items()
        ]
        harness.check(artifact, examples)
