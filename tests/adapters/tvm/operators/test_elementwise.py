import numpy as np
import pytest

from shapebench.backend import Unsupported

EXTREMES = np.array(
    [0, -0.0, 1, -1, 0.5, 2.5, -3.5, 1e-6, 30, -30, 100, -100, np.inf, -np.inf, np.nan]
)
EXTREMES = np.tile(EXTREMES, 3).astype(np.float32)


def each(operators, operands="x"):
    return " ".join(f"y{n} = {op}({operands})" for n, op in enumerate(operators.split()))


def test_activations(build):
    names = (
        'Relu Sigmoid Tanh Erf Gelu Gelu<approximate="tanh"> Elu<alpha=0.7> Selu Celu<alpha=2.0>'
    )
    names += " HardSigmoid HardSwish LeakyRelu Softplus Softsign Mish ThresholdedRelu"
    build(each(names), x=(3, 37)).agrees(tolerance=2e-6)


def test_functions_of_one_value(build):
    names = "Abs Neg Sign Floor Ceil Round Exp Log Sqrt Reciprocal Sin Cos Atan Sinh IsNaN IsInf"
    build(each(names), x=(19,)).agrees(tolerance=2e-6)


def test_fast_functions_keep_nan_and_their_limits(build):
    built = build(each("Exp Sigmoid Tanh Erf Relu IsNaN IsInf"), x=EXTREMES)
    for got, want in zip(
        built.load().run(built.feeds()), built.expected(built.feeds()), strict=True
    ):
        np.testing.assert_allclose(got, want, rtol=2e-6, atol=2e-7)


@pytest.mark.parametrize(
    ("a", "b"), [((5, 1, 17), (3, 1)), ((), (1,)), ((2, 3), ()), (("n", 1, "m"), (3, "m"))]
)
def test_broadcasts(build, a, b):
    nodes = each("Add Sub Mul Div Max Min Mean Sum Less GreaterOrEqual Mod<fmod=1>", "a, b")
    build(f"{nodes} yw = Where(y8, a, b)", a=a, b=b).agrees({"n": 2, "m": 1}, {"n": 1, "m": 23})


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integers(build, dtype):
    a, b = np.arange(-18, 19, dtype=dtype), np.resize(np.array([-3, 2, 5], dtype), 37)
    nodes = each("Add Mul Div Mod Mod<fmod=1> Max Equal BitwiseAnd", "a, b")
    build(f"{nodes} ya = Abs(a) yp = Pow(a, two)", {"two": np.array(2, dtype)}, a=a, b=b).agrees()


def test_logic_and_casts(build):
    nodes = each("And Or Xor Equal", "a, b") + " yn = Not(a) yf = Cast<to=1>(a)"
    nodes += " yb = Cast<to=9>(x) yi = Cast<to=6>(x) yh = Cast<to=10>(x)"
    build(nodes, a=np.arange(21) % 2 == 0, b=np.arange(21) % 3 == 0, x=(21,)).agrees(tolerance=0)


def test_powers_and_clips(build):
    nodes = """size = Abs(x)  y0 = Pow(x, three)  y1 = Pow(size, half)  y2 = Pow(size, x)
        y3 = Clip(x, , half)  y4 = Clip(x, half)  y5 = PRelu(x, slope)"""
    build(nodes, {"three": 3.0, "half": 0.5, "slope": (7, 1)}, x=(7, 13)).agrees()


@pytest.mark.parametrize("operator", ["Div", "Mod", "Mod<fmod=1>"])
def test_no_integer_division_ends_the_process(build, operator):
    a, b = np.full(9, -(2**63)), np.full(9, -1)
    session = build(f"y = {operator}(a, b)", a=a, b=b).load()
    assert set(session.run({"a": a, "b": b})[0]) == {-(2**63) if operator == "Div" else 0}
    with pytest.raises(Exception, match="divides an integer by zero"):
        session.run({"a": a, "b": np.arange(9)})


def test_far_values(build):
    x = np.float32([-np.inf, -1e9, -1e4, -20, 20, 1e4, 1e9, np.inf] * 2)
    gaps = np.float32([[gap] + [0] * 15 for gap in (87.2, 90, 95)])
    nodes = """y0 = Tanh(x)  y1 = Erf(x)  y2 = Gelu<approximate="tanh">(x)
        s = Softmax(gaps)  y3 = Log(s)  low = Neg(gaps)  e = Exp(low)  y4 = Log(e)"""
    tanh, erf, gelu, *logs = build(nodes, x=x, gaps=gaps).load().run({"x": x, "gaps": gaps})
    np.testing.assert_array_equal([tanh, erf], [np.sign(x)] * 2)
    np.testing.assert_array_equal(gelu[1:8], np.maximum(x[1:8], 0))
    for each in logs:
        np.testing.assert_allclose(each.min(1), -gaps[:, 0], rtol=1e-4)


def test_an_attribute_that_a_rule_leaves_unread_is_refused(build, monkeypatch):
    from shapebench_tvm.compiler.importer import RULES

    monkeypatch.setitem(RULES, "LeakyRelu", RULES["Relu"])
    build("y = LeakyRelu<alpha=0.01>(x)", x=(3,))  # Its default says nothing.
    with pytest.raises(Unsupported, match=r"LeakyRelu 'leakyrelu0' has the attribute alpha=0\.5"):
        build("y = LeakyRelu<alpha=0.5>(x)", x=(3,))
