"""Lowered operators give what ONNX Runtime's own kernels give."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

import shapebench
from fused import CASES, Case, attention, group_query, n_bits, rotary
from graphs import fixed, nodes_in, noise, run, saved
from shapebench.check.verify import NotEquivalent
from shapebench.graph.passes import lower_fused

ROTARY = ", do_rotary = 1", ", cos, sin"


def lowered(model, shapes=None, **settings):
    outcome = fixed(model, shapes, lower=lower_fused.OPERATORS, **settings)
    assert not outcome.report.warnings
    assert not any(node.domain for node in nodes_in(outcome.model.graph))
    assert "com.microsoft" not in [each.domain for each in outcome.model.opset_import]
    return outcome


def agrees(outcome, case, tolerance=2e-5):
    outcome.check_against(case.feeds, run(case.model(), case.feeds), tolerance)


@pytest.mark.parametrize("opset", [11, 23])
@pytest.mark.parametrize("name", CASES)
def test_a_lowered_operator_matches_its_kernel(name, opset):
    outcome = lowered(CASES[name].model(opset))
    assert outcome.report.status == "static"
    agrees(outcome, CASES[name])


@pytest.mark.parametrize("name", CASES)
def test_the_batch_and_the_tokens_may_stay_open(name):
    case = CASES[name]
    batched = {key: array.shape for key, array in case.feeds.items() if array.shape[:1] == (2,)}
    shapes = {
        key: ("batch", "tokens", *dims[2:]) if dims[1:2] == (3,) else ("batch", *dims[1:])
        for key, dims in batched.items()
    }
    agrees(lowered(case.model(), shapes), case)
    if "ms." in case.text:  # ONNX's checker refuses the others.
        agrees(fixed(case.model(), shapes), case)  # It is made first, for every backend.


def test_one_decoder_graph_serves_a_prompt_and_each_step_after_it():
    def decoder(**sizes):
        case = group_query(*ROTARY, packed=True, **sizes)
        feeds = case.feeds | {"mask": np.ones(case.weights.pop("total"), np.int64)}
        text = f"n = Size(mask) total = Cast<to = 6>(n) {case.text}"
        return Case(text, feeds, case.weights)

    cache = ("batch", 2, "past", 16)
    shapes = {"q": ("batch", "new", 128), "pk": cache, "pv": cache, "last": ("batch",)}
    outcome = lowered(decoder().model(), shapes | {"mask": ("past + new",)})
    assert outcome.report.status == "symbolic"
    agrees(outcome, decoder(new=4, past=0, filled=(4, 2, 3)))
    agrees(outcome, decoder(new=1, past=4, filled=(5, 3)))
    agrees(outcome, decoder(new=3, past=2, filled=(5,)))


@pytest.mark.parametrize("name", ["skip rms norm", "fast gelu", "groups, ragged", "4 bits"])
def test_half_precision(name):
    def halved(arrays):
        return {n: a.astype(np.float16) if a.dtype.kind == "f" else a for n, a in arrays.items()}

    case = Case(CASES[name].text, halved(CASES[name].feeds), halved(CASES[name].weights))
    agrees(lowered(case.model(21)), case, 1e-2)


def test_a_norm_in_half_precision_does_not_overflow():
    x, gain = 1000 * noise(2, 16).astype(np.float16), np.ones(16, np.float16)
    case = Case("y = SimplifiedLayerNormalization(x, g)", {"x": x}, {"g": gain})
    outcome = lowered(case.model())
    agrees(outcome, case, 1e-2)
    assert outcome.operators["Cast"] == 2


def test_a_layer_norm_is_lowered_only_where_it_is_not_standard():
    case = Case("y = LayerNormalization(x, g, g)", {"x": noise(2, 16)}, {"g": noise(16)})
    old = lowered(case.model(14))
    agrees(old, case)
    assert "LayerNormalization" not in old.operators
    assert "lower_fused" not in lowered(case.model(17)).report.passes


@pytest.mark.parametrize("name", ["4 bits", "gelu", "skip norm", "groups, ragged"])
def test_a_lowered_graph_can_go_to_an_older_opset(name):
    agrees(lowered(CASES[name].model(21), opset=18), CASES[name])


@pytest.mark.parametrize("opset", [14, 21])
def test_quantized_weights_stay_small(opset):
    model = n_bits(depth=256, columns=256).model(opset)
    assert lowered(model).model.ByteSize() < 1.1 * model.ByteSize()


def test_an_embedding_may_share_its_table_with_a_product():
    product = n_bits(depth=64, columns=80)
    text = """rows = Reshape(w, sizes)
        x = ms.GatherBlockQuantized<block_size = 32>(rows, at, s) """
    weights = product.weights | {"sizes": np.array([80, 32])}
    case = Case(text + product.text, {"at": np.array([[79, 3]])}, weights)
    agrees(lowered(case.model(21), fold_limit=0), case)
    assert fixed(case.model(21), {"at": (1, "n")}).shape("x") == [1, "n", 64]


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (attention(", do_rotary = 1"), "the attribute do_rotary=1"),
        (group_query(", causal = 0"), "the attribute causal=0"),
        (group_query(more=", , , , , , , , n, n", n=noise(16)), "an input 14"),
        (n_bits(more=", , order", order=np.arange(96, dtype=np.int32) % 3), "an input 4"),
        (rotary("<scale = 2.0>"), "the attribute scale=2.0"),
        (
            replace(CASES["skip norm"], text="y, y2 = ms.SkipLayerNormalization(x, skip, g)"),
            "output 1",
        ),
        (Case("y = ms.Inverse(x)", {"x": noise(3, 3)}), "no rule"),
    ],
)
def test_an_unknown_form_stays_as_it_is(case, reason):
    model = case.model()
    outcome = fixed(model, lower=lower_fused.OPERATORS)
    assert [n.op_type for n in nodes_in(outcome.model.graph)] == [model.graph.node[0].op_type]
    assert any(reason in warning.seen() for warning in outcome.report.warnings)


def test_only_portable_lowers(tmp_path):
    source, out = saved(CASES["skip norm"].model(), tmp_path), tmp_path / "out.onnx"
    shapebench.fix(source, out)
    assert {node.domain for node in onnx.load(out).graph.node} == {"com.microsoft"}
    assert shapebench.fix(source, out, portable=True).verification.error < 1e-5
    assert {node.domain for node in onnx.load(out).graph.node} == {""}


def test_a_wrong_rule_fails_verification(tmp_path, monkeypatch):
    monkeypatch.setitem(
        lower_fused._RULES, "com.microsoft.Gelu", lambda n: n.add("Relu", n.input(0))
    )
    with pytest.raises(NotEquivalent):
        shapebench.fix(saved(CASES["gelu"].model(), tmp_path), tmp_path / "out.onnx", portable=True)


def test_the_size_suggested_for_a_cache_is_that_of_a_head(tmp_path):
    model = group_query().model()
    for cache in (value for value in model.graph.input if value.name in ("pk", "pv")):
        cache.type.tensor_type.shape.dim[3].dim_param = "kv_cache_dim"
    with pytest.raises(shapebench.Error, match="--dim kv_cache_dim=16"):
        shapebench.fix(saved(model, tmp_path), tmp_path / "out.onnx")
