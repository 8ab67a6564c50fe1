"""Made-up inputs that a model takes: by its graph, by their names, and by retrying."""

import numpy as np
import onnxruntime
import pytest

import shapebench
import tiny
from plans import plan
from tabular import save

ENCODE = "ai.onnx.ml.OneHotEncoder <zeros = 0, cats_{}>"
TABLE = f"""g (string[n, 2] words, float[n, 3] numbers)
    => (float[] a, float[] b, float[] c, float[] d)
    <int64[1] first = {{0}}, int64[1] second = {{1}}, int64[1] third = {{2}},
     int64[2] two = {{0, 1}}> {{
    sex = Gather <axis = 1> (words, first)
    port = ai.onnx.ml.ArrayFeatureExtractor(words, second)
    a = {ENCODE.format('strings = ["f", "m"]')} (sex)
    b = {ENCODE.format('strings = ["C", "Q", "S"]')} (port)
    last = ai.onnx.ml.ArrayFeatureExtractor(numbers, third)
    class = Cast <to = 7> (last)
    c = {ENCODE.format("int64s = [10, 20, 30]")} (class)
    rest = Gather <axis = 1> (numbers, two)
    d = ai.onnx.ml.Scaler <offset = [5000.0, -1.0], scale = [0.01, 1.0]> (rest) }}"""
LOOKUP = """g (string[n] city) => (float[n] y) {{
    y = ai.onnx.ml.LabelEncoder <keys_strings = [{}], values_floats = [{}]> (city) }}"""


def made(tmp_path, text, **options):
    """Three sets, each of which ONNX Runtime has taken."""
    found = plan(path := save(tmp_path / "m.onnx", text), **options)
    sets, session = found.sets_at(found.only_shape()), onnxruntime.InferenceSession(path)
    return sets, [session.run(None, feeds) for feeds in sets]


def test_each_column_gets_its_own_categories_and_scale(tmp_path):
    sets, _ = made(tmp_path, TABLE, dim="n=1")
    words, numbers = (np.concatenate([each[name] for each in sets]) for name in sets[0])
    assert (set(words[:, 0]), set(words[:, 1])) == ({"f", "m"}, {"C", "Q", "S"})
    assert set(numbers[:, 2]) == {10, 20, 30}
    assert (abs(numbers[:, 0] - 5000) < 500).all()


def test_inputs_that_are_joined_and_picked_again_keep_their_categories(tmp_path):
    text = f"""g (int64[n, 1] p, int64[n, 1] q) => (float[] a, float[] b) {{
        both = Concat <axis = 1> (p, q)
        u, v = Split <axis = 1, num_outputs = 2> (both)
        a = {ENCODE.format("int64s = [500, 600]")} (u)
        b = {ENCODE.format("int64s = [-7, 900]")} (v) }}"""
    sets, _ = made(tmp_path, text, dim="n=4")
    assert (set(sets[0]["p"].flat), set(sets[0]["q"].flat)) == ({500, 600}, {-7, 900})


def test_a_column_is_found_beside_scaled_ones(tmp_path):
    text = f"""g (float[n, 2] p, float[n, 2] q) => (float[] y) <int64[1] last = {{3}}> {{
        scaled = ai.onnx.ml.Scaler <offset = [0.0], scale = [1.0]> (p)
        row = Concat <axis = 1> (scaled, q)
        column = Gather <axis = 1> (row, last)
        y = {ENCODE.format("int64s = [40, 50]")} (column) }}"""
    sets, _ = made(tmp_path, text, dim="n=4")
    assert set(sets[0]["q"][:, 1]) == {40, 50}
    assert (abs(sets[0]["q"][:, 0]) < 9).all()


def test_text_that_is_cast_holds_numbers(tmp_path):
    text = "g (string[n] x) => (float[n] y) { y = Cast <to = 1> (x) }"
    _, outputs = made(tmp_path, text, dim="n=5")
    assert len(set(outputs[0][0])) == 5


def test_a_minmax_scaler_gets_the_range_that_it_was_fitted_on(tmp_path):
    text = """g (float[n, 2] x) => (float[n, 2] y)
        <float[2] s = {0.001, 10}, float[2] b = {-3, 0}> {
        t = Mul(x, s)  y = Add(t, b) }"""
    _, outputs = made(tmp_path, text, dim="n=200")
    assert np.median(outputs[0][0], axis=0) == pytest.approx([0.5, 0.5], abs=0.1)


def test_text_is_made_of_the_words_that_the_model_counts(tmp_path):
    text = """g (string[n] text) => (float[] y) {
        lower = StringNormalizer <case_change_action = "LOWER"> (text)
        tokens = com.microsoft.Tokenizer
            <mark = 0, mincharnum = 1, pad_value = "#", tokenexp = "[a-zé]+"> (lower)
        y = TfIdfVectorizer <max_gram_length = 1, min_gram_length = 1, max_skip_count = 0,
            mode = "TF", ngram_counts = [0], ngram_indexes = [0, 1, 2],
            pool_strings = ["café", "tea", "milk"]> (tokens) }"""
    model, golden = save(tmp_path / "m.onnx", text), tmp_path / "y.npz"
    assert [row.status for row in tiny.run(model, dim="n=2").rows] == ["ok"]
    assert shapebench.inspect(model, dim="n=2").fixed.outputs[0].shape[-1] == 3
    # With or without the locale that StringNormalizer asks for.
    tiny.run(model, dim="n=2", value='text=["CAFÉ, Tea", "milk milk"]', save_outputs=golden)
    assert np.load(golden)["y"].tolist() == [[1, 1, 0], [0, 0, 2]]


def test_the_gate_tries_every_category(tmp_path):
    keys, values = ", ".join(f'"c{k}"' for k in range(30)), [f"{k}.0" for k in range(30)]
    old = save(tmp_path / "old.onnx", LOOKUP.format(keys, ", ".join(values)))
    values[17] = "3.0"
    new = save(tmp_path / "new.onnx", LOOKUP.format(keys, ", ".join(values)))
    assert "'y' is off" in " ".join(tiny.run(new, baseline=old, dim="n=1").failures)


ROI = "y = RoiAlign <output_height = 2, output_width = 2> (x, boxes, which)"


def test_indices_into_the_batch_stay_within_it(tmp_path):
    text = (
        f"g (float[n, 1, 8, 8] x, float[20, 4] boxes, int64[20] which) => (float[] y) {{ {ROI} }}"
    )
    sets, _ = made(tmp_path, text, dim="n=3")
    assert set(sets[0]["which"]) == {0, 1, 2}


def test_so_does_such_a_column_among_floats(tmp_path):
    text = f"""g (float[1, 1, 8, 8] x, float[20, 5] rois) => (float[] y)
        <int64 zero = {{0}}, int64[4] rest = {{1, 2, 3, 4}}> {{
        first = Gather <axis = 1> (rois, zero)  which = Cast <to = 7> (first)
        boxes = Gather <axis = 1> (rois, rest)  {ROI} }}"""
    sets, _ = made(tmp_path, text)
    assert not sets[0]["rois"][:, 0].any()
    assert sets[0]["rois"][:, 3:].all()


def test_a_length_is_known_by_its_use(tmp_path):
    text = "g (float[t, 2] x, int64[2] k) => (float[t, 2] y) { y = ReverseSequence(x, k) }"
    sets, _ = made(tmp_path, text, dim="t=3")
    assert sets[0]["k"].tolist() == [3, 3]


RESIZE = """g (float[1, 1, 12, 20] x, float[2] {0}) => (float[] y) <int64[2] lead = {{1, 1}}> {{
    {1}  whole = Cast <to = 7> (size)  sizes = Concat <axis = 0> (lead, whole)
    y = Resize <mode = "linear"> (x, "", "", sizes) }}"""


def test_a_float_that_is_a_size_is_a_whole_number(tmp_path):
    _, outputs = made(tmp_path, RESIZE.format("q", "size = Identity(q)"))
    assert all(min(each[0].shape[2:]) >= 16 for each in outputs)


def test_what_is_guessed_from_a_name_is_told(tmp_path):
    model = save(tmp_path / "m.onnx", RESIZE.format("orig_im_size", "size = Floor(orig_im_size)"))
    result = tiny.run(model)
    assert [row.status for row in result.rows] == ["ok"]
    assert "Guessed from the name alone: orig_im_size=12,20. --value sets others." in result.notes
    assert "Guessed" not in " ".join(tiny.run(model, value="orig_im_size=5,5").notes)


RETRIED = {
    "size": RESIZE.format("q", "size = Floor(q)"),
    "index": """g (float[3, 2] x, int64[40] q) => (float[] y) <int64 two = {2}> {
        twice = Mul(q, two)  y = Gather(x, twice) }""",
    "total": """g (float[1, 37] x, int64[1] q) => (float[] y) <int64[1] one = {1}> {
        shape = Concat <axis = 0> (q, one)  y = Reshape(x, shape) }""",
    "rate": """g (float[1, 4] x, int64 q) => (float[] y) <int64 rate = {22050}> {
        off = Sub(q, rate)  far = Mul(off, off)  y = Gather(x, far) }""",
    "parts": "g (float[100] x, int64[3] q) => (float[] y) { a, b, y = Split(x, q) }",
    "boxes": f"""g (float[1, 1, 8, 8] x, float[20, 4] q, int64[20] which) => (float[] y)
        <float stride = {{2}}> {{ boxes = Mul(q, stride)  {ROI} }}""",
    "two at different nodes": """g (float[1, 37] x, int64[1] p, int64[9] q) => (float[] y)
        <int64[1] one = {1}, int64 far = {99}> {
        shape = Concat <axis = 0> (p, one)  column = Reshape(x, shape)
        place = Mul(q, far)  y = Gather(column, place) }""",
}


@pytest.mark.parametrize("text", RETRIED.values(), ids=RETRIED)
def test_a_failed_run_is_retried_and_the_values_that_ran_are_timed(tmp_path, text):
    result = tiny.run(save(tmp_path / "m.onnx", text))
    assert [row.status for row in result.rows] == ["ok"]
    (found,) = [each for each in result.findings if each.kind == "found_by_retrying"]
    assert "q" in found.data["values"]


def test_if_nothing_runs_the_error_names_the_input_and_the_flag(tmp_path):
    text = """g (float[1, 40] x, int64 other, int64 key) => (float[] y, int64 z)
        <int64 k = {1234567}> {
        z = Neg(other)  off = Sub(key, k)  far = Mul(off, off)  y = Gather(x, far) }"""
    model = save(tmp_path / "m.onnx", text)
    with pytest.raises(shapebench.Error, match="values of 'key' with --value key=VALUES"):
        tiny.run(model)
    assert [row.status for row in tiny.run(model, value="key=1234567").rows] == ["ok"]


SPEECH = """g (float[1, 64] style) => (float[] y)
    <float zero = {{0}}, float one = {{1}}, float rate = {{{}}}> {{
    size = Abs(style)  total = ReduceSum <keepdims = 0> (size)  long = Mul(total, rate)
    frames = Ceil(long)  times = Range(zero, frames, one)  y = Mul(times, total) }}"""


def test_noise_that_makes_the_outputs_far_larger_is_turned_down(tmp_path):
    model, saved = save(tmp_path / "m.onnx", SPEECH.format(20)), tmp_path / "x.npz"
    result = tiny.run(model, save_inputs=saved)
    assert [row.status for row in result.rows] == ["ok"]
    assert [f.data["inputs"] for f in result.findings if f.kind == "faint_noise"] == [["style"]]
    assert np.load(saved)["style"].std() == pytest.approx(0.1, rel=0.3)


@pytest.mark.parametrize(("rate", "options"), [(2, {}), (20, {"value": "style=1.5"})])
def test_it_stays_if_the_outputs_are_small_or_the_values_are_given(tmp_path, rate, options):
    model, saved = save(tmp_path / "m.onnx", SPEECH.format(rate)), tmp_path / "x.npz"
    result = tiny.run(model, save_inputs=saved, **options)
    assert "faint_noise" not in [each.kind for each in result.findings]
    assert abs(np.load(saved)["style"]).max() > 1
