import numpy as np
import onnx
import onnxruntime
import pytest

import shapebench
import tiny
from shapebench.analysis.margins import margin_of_share
from shapebench.results.formats.html.page import html

pytestmark = pytest.mark.usefixtures("plugins")

# `fragile` sums large values that cancel, which int8 cannot do.
CHAIN = """g (float[batch, 32] x) => (float[batch, 32] y) {
    first = MatMul(x, a)
    second = MatMul(first, b)
    both = Concat <axis = 1> (second, second)
    loud = Concat <axis = 1> (x, x)
    louder = Mul(loud, gain)
    hidden = Add(both, louder)
    fragile = MatMul(hidden, c)
    y = MatMul(fragile, d)
}"""
FAST = "steady:call_ms=8,int8_share=0.1"


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("chain"), np.random.default_rng(0)
    a, b, half, d = (np.linalg.qr(random.normal(size=(32, 32)))[0].astype("f") for _ in range(4))
    gain = np.repeat(np.float32([90, -90]), 32)
    weights = {"a": a, "b": b, "c": np.vstack([half, half]), "d": d, "gain": gain}
    (folder / "samples").mkdir()
    for number in range(80):
        np.save(folder / "samples" / f"{number}.npy", random.normal(size=(1, 32)).astype("f"))
    return tiny.save(folder / "chain.onnx", CHAIN, **weights), folder / "samples"


def search(chain, *backends, **keywords):
    return tiny.run(chain[0], *backends, inputs=chain[1], precision="auto", requests=80, **keywords)


def cosine(got, want):
    return np.mean((got * want).sum(1) / np.linalg.norm(got, axis=1) / np.linalg.norm(want, axis=1))


def test_the_fragile_layer_stays_in_fp32_and_the_saved_model_keeps_the_standard(chain, tmp_path):
    seen = []

    def check(got, want, inputs):
        seen.append({each["x"].tobytes() for each in inputs})

    result = search(chain, FAST, min_cosine=0.995, check=check, save_model=tmp_path / "out.onnx")
    record, (advice,) = result.workloads[0].precision_search, result.recommendations
    assert not result.failures and advice.use == [record.chosen]
    assert record.layers[0].name == "fragile" and "stay in fp32: fragile." in advice.details[0]
    assert record.mixes[record.fastest].fp32_layers == ["fragile"]
    assert not record.mixes[-1].holds and not record.mixes[-1].fp32_layers
    assert len(seen[-1]) == record.judged_samples == 60 and not seen[0] & seen[-1]
    assert "unseen samples" in html([result])

    onnx.checker.check_model(saved := onnx.load(tmp_path / "out.onnx"), full_check=True)
    assert {node.domain for node in saved.graph.node} == {""}
    fresh = {"x": np.random.default_rng(9).normal(size=(200, 32)).astype("f")}
    got, want = (
        onnxruntime.InferenceSession(path).run(None, fresh)[0]
        for path in (tmp_path / "out.onnx", chain[0])
    )
    assert 0.995 < cosine(got, want) < 1


def test_where_int8_is_slower_nothing_is_chosen_or_written(chain, tmp_path):
    slow, out = "steady:call_ms=4,int8_share=9", tmp_path / "out.onnx"
    result = search(chain, slow, min_cosine=0.9, save_model=out, time="1s")
    assert result.workloads[0].precision_search.chosen is None and not out.exists()
    assert any(note.startswith("Nothing is both good enough and faster") for note in result.notes)
    assert result.failures == [f"{out} was not written, as no mix was chosen."]


def test_too_few_samples_cannot_show_a_high_agreement(chain):
    result = search(chain, FAST, min_agreement=0.99, time="1s")
    record = result.workloads[0].precision_search
    assert (record.chosen, record.samples_needed) == (None, 268) and not result.failures


def test_an_interrupt_keeps_the_frontier_so_far(chain):
    tried = []

    def interrupt(step):
        tried.extend([step] * step.startswith("Trying"))
        if len(tried) == 2:
            raise KeyboardInterrupt

    with pytest.raises(shapebench.Interrupted) as raised:
        search(chain, FAST, min_cosine=0.995, progress=interrupt)
    record = raised.value.result.workloads[0].precision_search
    assert len(record.mixes) == 1 and record.mixes[0].holds and record.chosen is None


def test_build_keeps_the_chosen_mix(chain, tmp_path):
    keywords = {"inputs": chain[1], "precision": "auto", "min_cosine": 0.995, "time": "1s"}
    built = shapebench.build(chain[0], backend=FAST, out=tmp_path / "o", threads=1, **keywords)
    assert built.status == "ok" and any("stay in fp32: fragile" in note for note in built.notes)
    assert "QuantizeLinear" in {n.op_type for n in onnx.load(built.path / "model.onnx").graph.node}


@pytest.mark.parametrize(
    ("keywords", "said"),
    [
        ({"precision": "auto", "inputs": "x"}, "Add --min-cosine"),
        ({"precision": "auto", "min_cosine": 0.9}, "Add --inputs"),
        ({"precision": "int8", "save_model": "x.onnx"}, "Add --precision auto"),
        ({"precision": "auto", "min_cosine": 0.9, "inputs": "x", "rate": 5}, "--save-model"),
    ],
)
def test_a_search_is_refused_with_the_flag_to_add(keywords, said):
    with pytest.raises(shapebench.Error, match=said):
        shapebench.run("m.onnx", **keywords)


def test_the_margin_allows_for_few_samples_and_for_decisions_that_go_together():
    assert margin_of_share([1] * 52, [1] * 52) == pytest.approx(0.0495, abs=1e-4)
    apart, together = [98] * 50, [100] * 49 + [0]
    assert margin_of_share(together, [100] * 50) > 5 * margin_of_share(apart, [100] * 50)


def test_repeats_of_a_sample_count_once(chain, tmp_path):
    for number in range(40):
        np.save(tmp_path / f"{number}.npy", np.full((1, 32), number % 2, "f"))
    with pytest.raises(shapebench.Error, match="different samples or more, and has 2"):
        search((chain[0], tmp_path), min_cosine=0.9)


def test_a_report_cannot_replace_the_saved_model():
    done = tiny.cli("run", "m.onnx", "--save-model", "./o.onnx", "--json", "./o.onnx")
    assert done.returncode == 2 and "both the model and a report" in done.stderr
