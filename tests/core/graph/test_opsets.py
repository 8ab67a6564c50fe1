import numpy as np
import pytest

from graphs import fixed, noise, parse, run
from shapebench.errors import Error


@pytest.mark.parametrize(("source", "target"), [(11, 13), (11, 21), (13, 11), (17, 12)])
@pytest.mark.parametrize("node", ["Softmax<axis = 1>", "LogSoftmax", "LogSoftmax<axis = 0>"])
def test_operators_whose_meaning_changed_convert(node, source, target):
    model = parse(f"g (float[n, 3, 4] x) => (float[n, 3, 4] y) {{ y = {node}(x) }}", source)
    result = fixed(model, {"x": (2, 3, 4)}, opset=target).check(1e-6)
    assert (result.model.opset_import[0].version, result.report.status) == (target, "static")


@pytest.mark.parametrize(("source", "target"), [(13, 18), (21, 16)])
def test_functions_branches_and_weights_on_disk_get_through(source, target):
    text = f"""g (float[n, 64] x, bool flag) => (float[] y) <int64[1] one = {{1}}> {{
        h = MatMul(x, w)
        y = If(flag) <then_branch = a () => (float[] p) {{ p = local.Lift(h, one) }},
                      else_branch = b () => (float[] q) {{ q = Unsqueeze(x, one) }}> }}
        <domain: "local", opset_import: ["" : {source}]> Lift (a, axis) => (b) {{
            b = Unsqueeze(a, axis) }}"""
    result = fixed(parse(text, source, w=noise(64, 64)), {"x": (2, 64)}, opset=target)
    assert result.check(flag=True).check(flag=False).shape("y") == [2, 1, 64]


def test_operators_for_which_onnx_has_no_way_down_convert():
    text = """g (float[n, 4] x) => (float[n, 2] y, float[n, 4] copy) <float two = {2}> {
        normal = BatchNormalization<training_mode = 0>(x, w, w, w, w)
        a, b = Split<axis = 1, num_outputs = 2>(normal)
        squared = Pow(a, two)  y = Add(squared, b)  copy = Identity(x) }"""
    result = fixed(parse(text, 18, w=abs(noise(4))), {"x": (3, 4)}, opset=13).check()
    assert [(each.domain, each.version) for each in result.model.opset_import] == [("", 13)]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = AveragePool<kernel_shape = [2], dilations = [2]>(x)", "dilations"),
        ("y, rest = Split<axis = 2, num_outputs = 2>(x)", "Split"),
    ],
)
def test_what_the_target_cannot_say_is_refused(nodes, message):
    with pytest.raises(Error, match=message):
        fixed(parse(f"g (float[1, 1, 5] x) => (float[] y) {{ {nodes} }}", 19), opset=17)


def test_an_operator_that_the_target_lacks_is_named():
    model = parse("g (float[2] x) => (float[2] y) { y = LayerNormalization(x, w) }", w=noise(2))
    with pytest.raises(Error, match="LayerNormalization needs opset 17"):
        fixed(model, opset=13)


@pytest.mark.parametrize("scales", [(0.6, 0.6), (0.6, 1.7), (2, 2)])
@pytest.mark.parametrize("known", [True, False])
def test_nearest_resize_keeps_its_rounding_from_opset_10(scales, known):
    text = f"""g (float[1, 1, 7, 9] x{", float[4] s" * (not known)}) => (float[?, ?, ?, ?] y) {{
        y = Resize <mode = "nearest"> (x, s) }}"""
    given = {"s": np.float32([1, 1, *scales])}
    model, feeds = parse(text, 10, **given if known else {}), {"x": noise(1, 1, 7, 9), **given}
    converted = fixed(model, opset=13).model
    np.testing.assert_array_equal(run(converted, feeds)["y"], run(model, feeds)["y"])


X, W3, W4 = noise(2, 3, 4, 4), noise(3), noise(4)


@pytest.mark.parametrize(
    ("opset", "node", "right"),
    [
        (6, "Add <broadcast = 1, axis = 1> (x, w3)", X + W3[:, None, None]),
        (6, "Mul <broadcast = 1, axis = 2> (x, w4)", X * W4[:, None]),
        (6, "Sub <broadcast = 1> (x, w4)", X - W4),
        (6, "PRelu(x, w3)", np.where(X > 0, X, X * W3[:, None, None])),
        (6, "Dropout <is_test = 1> (x)", X),
        (4, "Reshape <shape = [0, -1]> (x)", X.reshape(2, -1)),
        (3, "Concat(x, x)", np.concatenate([X, X], 1)),
        (1, "Relu <consumed_inputs = [0]> (x)", np.maximum(X, 0)),
        (1, 'Cast <to = "FLOAT"> (x)', X),
        (1, "Pad <paddings = [0, 0, 0, 1, 0, 0, 0, 0]> (x)", np.pad(X, [(0, 0)] * 3 + [(1, 0)])),
        (6, "Upsample <height_scale = 2.0, width_scale = 1.0> (x)", X.repeat(2, axis=2)),
    ],
)
def test_opsets_before_7_are_upgraded(opset, node, right):
    text = f"g (float[2, 3, 4, 4] x) => (float[] y) {{ y = {node} }}"
    upgraded = fixed(parse(text, opset, w3=W3, w4=W4)).model
    assert upgraded.opset_import[0].version == 7
    np.testing.assert_allclose(run(upgraded, {"x": X})["y"], right, rtol=1e-6)
