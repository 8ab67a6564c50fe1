"""If, Loop, Scan and sequences."""

import numpy as np
import pytest

from graphs import fixed, noise, parse, run
from shapebench.errors import Error

NESTED = """g (float[n, k] x, int64 rate) => (float[] y, float[] z)
    <int64[1] one = {1}, int64 wide = {16000}> {
    width = Shape<start = 1>(x)  thin = Equal(width, one)  fast = Equal(rate, wide)
    y, z = If(thin) <
        then_branch = a () => (float[] p, float[] c) <float c = {2}> {
            t = Squeeze(x, one)
            p = If(fast) <
                then_branch = b () => (float[] q) { u = Mul(t, c)  q = Sin(u) },
                else_branch = c () => (float[] q) <float d = {5}> { u = Add(t, d)  q = Cos(u) }>
        },
        else_branch = d () => (float[] p, float[] c) <float c = {3}> { t = Exp(x)  p = Mul(t, c) }>
    }"""


@pytest.mark.parametrize(
    ("width", "frozen", "left"),
    [
        (2, {}, {"Exp", "Mul"}),
        (1, {"rate": 16000}, {"Squeeze", "Mul", "Sin"}),
        (1, {"rate": 8000}, {"Squeeze", "Add", "Cos"}),
        (1, {}, {"Equal", "Squeeze", "If", "Mul", "Sin", "Add", "Cos"}),
    ],
)
def test_shapes_and_frozen_inputs_decide_nested_ifs(width, frozen, left):
    result = fixed(parse(NESTED), {"x": (4, width)}, frozen).check()
    assert (set(result.operators), result.report.status) == (left, "static")
    assert [value.name for value in result.model.graph.input] == ["x", "rate"][: 2 - len(frozen)]


def either(first, second):
    return parse(f"""g (float[n] x, bool flag) => (float[] y, int64[?] dims)
        <int64[2] pairs = {{2, 2}}, int64[1] zero = {{0}}> {{
        [choice] y = If(flag) <then_branch = a () => (float[] p) {{ p = {first} }},
                               else_branch = b () => (float[] q) {{ q = {second} }}>
        dims = Shape(y) }}""")


@pytest.mark.parametrize("other", ["Concat<axis = 0>(x, x)", "Unsqueeze(x, zero)"])
def test_branches_that_differ_in_size_or_rank_make_the_result_partial(other):
    result = fixed(either("Identity(x)", other), {"x": (3,)}).check(flag=True).check(flag=False)
    assert result.report.blockers == ("If 'choice'",)


def test_inputs_that_take_a_branch_which_cannot_run_still_fail():
    result = fixed(either("Reshape(x, pairs)", "Neg(x)"), {"x": (3,)}).check(flag=False)
    assert "One branch of If 'choice' cannot run" in str(result.report.warnings[0])
    with pytest.raises(Exception, match="other_branch_cannot_run"):
        run(result.model, {"x": noise(3), "flag": np.array(True)})


def test_an_if_neither_of_whose_branches_can_run_is_refused():
    with pytest.raises(Error, match="cannot reshape"):
        fixed(either("Reshape(x, pairs)", "Reshape(x, pairs)"), {"x": (3,)})


def loop(trips="count", start="yes", again="Identity(more)", step="Add(state, x)", row="Neg(x)"):
    return parse(f"""g (float[n] x, int64 asked, bool flag) => (float[] last, float[] rows)
        <bool yes = {{1}}, bool no = {{0}}, int64 none = {{0}}, int64 two = {{2}},
         int64 endless = {{9223372036854775807}}, float large = {{1000}}, int64[1] zero = {{0}}> {{
        count = Size(x)
        [steps] last, rows = Loop({trips or '""'}, {start or '""'}, x) <
            body = b (int64 i, bool more, float[] state)
                => (bool again, float[] next, float[] row) {{
                peak = ReduceMax<keepdims = 0>(state)
                again = {again}  next = {step}  row = {row} }}> }}""")


@pytest.mark.parametrize("unroll", [False, True])
@pytest.mark.parametrize(
    ("parts", "last", "rows"),
    [
        ({}, [4], [4, 4]),
        ({"start": ""}, [4], [4, 4]),
        ({"again": "Identity(yes)", "row": "Cast<to = 1>(i)"}, [4], [4]),
        ({"again": "Identity(no)"}, [4], [1, 4]),
        ({"again": "Less(i, two)"}, [4], [3, 4]),
        ({"again": "Less(i, count)", "trips": ""}, [4], [5, 4]),
        ({"again": "Less(i, two)", "trips": "endless"}, [4], [3, 4]),
        ({"row": "Identity(state)", "step": "Identity(state)"}, [4], [4, 4]),
    ],
)
def test_a_loop_with_a_provable_trip_count_is_static_and_unrolls(parts, last, rows, unroll):
    result = fixed(loop(**parts), {"x": (4,)}, unroll_loops=unroll).check()
    assert (result.shape("last"), result.shape("rows")) == (last, rows)
    assert (result.report.status, "Loop" in result.operators) == ("static", not unroll)


@pytest.mark.parametrize("unroll", [False, True])
@pytest.mark.parametrize("parts", [{"trips": "none"}, {"start": "no"}])
def test_a_loop_of_no_trips_returns_its_input_and_no_rows(parts, unroll):
    result, x = fixed(loop(**parts), {"x": (4,)}, unroll_loops=unroll), noise(4)
    feeds = {"x": x, "asked": np.array(0), "flag": np.array(True)}
    result.check_against(feeds, {"last": x})
    assert result.shape("rows")[0] == 0


@pytest.mark.parametrize(
    "parts", [{"again": "Less(peak, large)"}, {"trips": "asked"}, {"start": "flag"}]
)
def test_a_loop_that_may_end_early_is_partial_and_stays(parts):
    result = fixed(loop(**parts), {"x": (4,)}, unroll_loops=True)
    result.check(asked=3, flag=True).check(x=[600] * 4, asked=1, flag=True)
    assert result.report.blockers == ("Loop 'steps'",)
    assert "Loop 'steps' stays" in str(result.report.warnings[0])


def test_rows_that_nothing_reads_go_and_leave_no_size_open():
    model = loop(again="Less(peak, large)")
    del model.graph.output[1]
    result = fixed(model, {"x": (4,)}).check()
    assert (result.report.status, result.operators["Neg"]) == ("static", 0)


def test_a_carried_value_that_grows_is_not_taken_at_its_first_size():
    model = loop(step="Concat<axis = 0>(state, x)", row="Size(state)")
    model.graph.node[1].attribute[0].g.output[2].type.tensor_type.elem_type = 7
    model.graph.output[1].type.tensor_type.elem_type = 7
    assert fixed(model, {"x": (3,)}).check().shape("last") == [12]
    assert fixed(model, {"x": (3,)}, unroll_loops=True).check().report.status == "static"


def test_carried_values_that_swap_places_and_nested_loops_unroll():
    model = parse("""g (float[n] x, float[n] w) => (float[n] y, float[n] z) <int64 three = {3}> {
        y, z = Loop(three, "", x, w) <
            body = outer (int64 i, bool more, float[?] a, float[?] b)
                => (bool again, float[?] b2, float[?] a2) {
                again = Identity(more)  b2 = Identity(b)
                a2 = Loop(i, "", a) <body = inner (int64 j, bool on, float[?] c)
                    => (bool still, float[?] d) { still = Identity(on)  d = Sub(c, b) }> }> }""")
    result = fixed(model, {"x": (2,), "w": (2,)}, unroll_loops=True).check()
    assert result.operators == {"Sub": 3}


@pytest.mark.parametrize("unroll", [False, True])
def test_scan_follows_its_axes_and_directions(unroll):
    model = parse("""g (float[2, n] x) => (float[2] last, float[2, ?] sums) <float[2] s = {1, 2}> {
        last, sums = Scan(s, x) <
            num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [-1],
            body = b (float[2] state, float[2] column) => (float[2] next, float[2] seen) {
                next = Add(state, column)  seen = Neg(next) }> }""")
    result = fixed(model, {"x": (2, 5)}, unroll_loops=unroll).check()
    assert (result.shape("sums"), "Scan" in result.operators) == ([2, 5], not unroll)


@pytest.mark.parametrize(
    ("nodes", "wanted"),
    [
        ("s = SplitToSequence(x, three)  y = SequenceAt(s, last)", [1, 2]),
        ("s = SplitToSequence<keepdims = 0>(x)  y = SequenceAt(s, three)", [2]),
        ("s = SplitToSequence(x, parts)  t = SequenceErase(s)  y = SequenceAt(t, last)", [0, 2]),
        ("s = SplitToSequence(x)  k = SequenceLength(s)  y = Cast<to = 1>(k)", []),
        ("s = SplitToSequence(x)  y = SequenceAt(s, place)", [1, 2]),
        (
            """e = SequenceEmpty()  n = Neg(x)  s = SequenceInsert(e, x)
            t = SequenceInsert(s, n, last)  y = ConcatFromSequence<axis = -1, new_axis = 1>(t)""",
            [7, 2, 2],
        ),
        (
            """s = SplitToSequence(x, three)
            t = SequenceMap(s) <body = b (float[] a) => (float[] c) { c = Transpose(a) }>
            y = ConcatFromSequence<axis = 1>(t)""",
            [2, 7],
        ),
        (
            """e = SequenceEmpty()
            s = Loop(three, "", e) <body = b (int64 i, bool more, seq(float[]) t)
                => (bool again, seq(float[]) u) {
                again = Identity(more)  row = Gather(x, i)  u = SequenceInsert(t, row) }>
            y = ConcatFromSequence<axis = 0>(s)""",
            [6],
        ),
        ("o = Optional(x)  t = OptionalGetElement(o)  y = Neg(t)", [7, 2]),
    ],
)
def test_sequences_become_tensors(nodes, wanted):
    model = parse(f"""g (float[n, 2] x, int64 place) => (float[] y)
        <int64 three = {{3}}, int64 last = {{-1}}, int64[3] parts = {{5, 0, 2}}> {{ {nodes} }}""")
    result = fixed(model, {"x": (7, 2)}).check(place=-2)
    assert (result.report.status, result.shape("y")) == ("static", wanted)
    assert not [name for name in result.operators if "Sequence" in name or "Optional" in name]


def test_a_piece_of_uneven_pieces_chosen_by_value_is_partial():
    model = parse("""g (float[n] x, int64 place) => (float[?] y) <int64 three = {3}> {
        s = SplitToSequence(x, three)  [pick] y = SequenceAt(s, place) }""")
    result = fixed(model, {"x": (7,)}).check(place=0).check(place=2)
    assert result.report.blockers == ("SequenceAt 'pick'",)


@pytest.mark.parametrize(("step", "width"), [("Add(v, v)", 3), ("Concat<axis = 0>(v, v)", None)])
def test_a_sequence_that_a_loop_fills_until_done_blames_the_loop(step, width):
    model = parse(f"""g (float[n] x) => (float[?] y) <int64 most = {{4}}, int64 last = {{-1}},
        float limit = {{500}}> {{
        empty = SequenceEmpty()
        [fill] all, end = Loop(most, "", empty, x) <body = b
            (int64 i, bool more, seq(float[]) some, float[?] v)
            => (bool again, seq(float[]) longer, float[?] w) {{
            w = {step}  peak = ReduceMax<keepdims = 0>(w)  again = Less(peak, limit)
            longer = SequenceInsert(some, w) }}>
        y = SequenceAt(all, last) }}""")
    result = fixed(model, {"x": (3,)}).check().check(x=[600, 0, 0])
    assert "Loop 'fill'" in result.report.blockers
    assert [size if isinstance(size, int) else None for size in result.shape("y")] == [width]


def test_a_sequence_that_a_branch_picks_is_not_sized_by_one_of_them():
    model = parse("""g (float[n] x, bool flag) => (float[?] y) {
        s = If(flag) <then_branch = a () => (seq(float[]) p) { p = SequenceConstruct(x) },
                      else_branch = b () => (seq(float[]) q) { q = SequenceConstruct(x, x) }>
        y = ConcatFromSequence<axis = 0>(s) }""")
    result = fixed(model, {"x": (3,)}).check(flag=True).check(flag=False)
    assert (result.report.status, len(result.shape("y"))) == ("partial", 1)


def test_a_declared_rank_is_dropped_where_it_differs_between_runs():
    model = either("Identity(x)", "Unsqueeze(x, zero)")
    model.graph.output[0].type.tensor_type.shape.dim.add()
    assert fixed(model, {"x": (3,)}).shape("y") is None
