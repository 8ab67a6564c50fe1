import pytest


@pytest.mark.parametrize("n", [19, "n"])
def test_attention_gets_schedules_through_its_definition(build, n):
    nodes = "y = Attention<is_causal=1, q_num_heads=4, kv_num_heads=2>(q, k, k)"
    built = build(nodes, opset=23, q=(2, n, 28), k=(2, n, 14)).agrees({"n": 1}, {"n": 23})
    assert "fallbacks" not in built.notes.facts


def test_attributes_and_their_defaults_reach_the_definition(build):
    built = build("y = Shrink<bias=0.25>(x)  y2 = MeanVarianceNormalization(x)", x=(2, 3, 5, 7))
    assert "fallbacks" not in built.agrees().notes.facts
