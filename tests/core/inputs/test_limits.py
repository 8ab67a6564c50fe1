import pytest

import tiny
from plans import plan
from shapebench import Error

SQUARE = """g (float[n, 1] x) => (float[1, 1] y) {
    t = Transpose(x)
    [square] product = MatMul(x, t)
    y = ReduceMax(product)
}"""
SIZES = ",".join(map(str, range(1, 10)))


@pytest.mark.parametrize(
    ("options", "message", "raised"),
    [
        ({"dim": "batch=1000000000,seq=4"}, "input 'x' .* would take 119 GB", "tensor=120GB"),
        ({"dim": "batch=1..1000000000,seq=4"}, "input 'x' .* would take 119 GB", "tensor=120GB"),
        ({"dim": f"batch={SIZES} seq={SIZES}"}, "the sweep has 81 shapes", "sweep=81"),
    ],
)
def test_a_limit_names_the_flag_that_raises_it(layer, options, message, raised):
    with pytest.raises(Error, match=f"(?s){message}.*--limit {raised}"):
        plan(layer, **options)
    assert plan(layer, **options | {"limit": raised}).traffic


def test_a_huge_tensor_inside_the_graph_is_refused_before_any_run(tmp_path):
    with pytest.raises(Error, match="MatMul 'square' at 1000000x1000000 would take 3,725 GB"):
        tiny.run(tiny.save(tmp_path / "m.onnx", SQUARE), dim="n=1000000")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"limit": "node=5"}, "Did you mean 'nodes'"),
        ({"limit": "sweep=many"}, "Give a whole number"),
        ({"limit": {"nodes": 2}}, "--limit nodes="),
        ({"requests": 10**9}, "--limit requests="),
    ],
)
def test_limits_reach_run(layer, keywords, message):
    with pytest.raises(Error, match=message):
        tiny.run(layer, dim="seq=4", **keywords)
