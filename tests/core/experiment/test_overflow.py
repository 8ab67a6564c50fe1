import numpy as np
import pytest

import tiny
from tiny import run

NORM = """g (float[4, 8] x, float[4, 8] mask) => (float[4, 8] y)
<float two = {2}, float fill = {-3e38}, float one = {1}> {
    big = Mul(x, gain)
    [square] squared = Pow(big, two)
    mean = ReduceMean(squared)  root = Sqrt(mean)  normed = Div(big, root)
    hidden = Sub(one, mask)  bias = Mul(hidden, fill)  masked = Add(normed, bias)
    y = Softmax(masked)
}"""


@pytest.mark.parametrize(("gain", "nodes"), [(500, [["Pow 'square'"]]), (20, [])])
def test_an_overflow_that_the_cpu_hides_is_named_and_a_mask_is_none(tmp_path, gain, nodes):
    result = run(tiny.save(tmp_path / "m.onnx", NORM, gain=np.array(gain, "f")), precision="fp16")
    assert [f.data["nodes"] for f in result.findings if f.kind == "half_overflow"] == nodes
