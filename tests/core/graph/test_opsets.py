import pytest

from graphs import fixed, noise, parse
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
