"""Random chains of operators against ONNX Runtime, on values from the whole range of each type."""

import functools
import random

import numpy as np
import onnx
import onnxruntime
import pytest

from shapebench_tvm.static_c.backend import COptions

COUNT, CHAINS = 203, 12
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
ON_ANY = ["Abs(@)", "Neg(@)", "Sign(@)", "Max(@, b)", "Min(b, @)", "Clip(@, low, high)"]
ON_ANY += ["Relu(@)", "Where(flag, @, b)"]
ON_INTEGERS = [
    "Add(@, b)",
    "Sub(b, @)",
    "Sub(low, @)",
    "Mul(@, b)",
    "Div(@, divisor)",
    "Mod(@, divisor)",
]
ON_INTEGERS += ["BitwiseAnd(@, b)", "BitwiseOr(@, b)", "BitwiseXor(@, b)", "BitwiseNot(@)"]
ON_FLOATS = ["Floor(@)", "Ceil(@)", "Round(@)", "Div(@, b)", "Mod<fmod=1>(@, b)"]
# These may round otherwise than ONNX Runtime, so nothing follows them.
LAST_OF_FLOATS = ["Add(@, b)", "Mul(@, b)", "Sqrt(@)", "Reciprocal(@)", "Exp(@)", "Log(@)"]
LAST_OF_FLOATS += ["Tanh(@)", "Erf(@)", "Sigmoid(@)", "Softplus(@)", "Elu(@)", "HardSigmoid(@)"]
LAST_OF_FLOATS += ["LeakyRelu(@)", "Softsign(@)", "IsNaN(@)", "IsInf(@)", "Cast<to=9>(@)"]
LAST_OF_INTEGERS = [f"Cast<to={kind}>(@)" for kind in (1, 2, 3, 6, 7, 9, 11, 13)]
LAST_OF_ANY = ["Less(@, b)", "GreaterOrEqual(@, b)", "Equal(@, b)"]


def values(generator, dtype):
    """Every magnitude is as likely as any other, and the ends of the range are among them."""
    x = np.frombuffer(generator.bytes(COUNT * np.dtype(dtype).itemsize), dtype).copy()
    if dtype in INTEGERS:
        x >>= generator.integers(0, 8 * x.itemsize, COUNT).astype(dtype)
        ends = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, np.array(-1).astype(dtype)]
    else:
        x[::2] = generator.standard_normal(len(x[::2])) * 30
        x[np.isnan(x)] = np.nan  # Not the signalling kind.
        info = np.finfo(dtype)
        ends = [info.min, info.max, info.smallest_subnormal, 0, np.inf, -np.inf, np.nan, 0.5, -2.5]
    x[generator.choice(COUNT, 4 * len(ends), replace=False)] = np.array(ends * 4, dtype)
    return x


@functools.cache
def is_taken(step, dtype):
    kind = {"float32": "float", "float64": "double"}.get(dtype, dtype)
    ports = ", ".join(f"{kind} {name}" for name in ("a", "b", "divisor", "low", "high"))
    head = f'<ir_version: 10, opset_import: ["": 21]> g ({ports}, bool flag) => (y)'
    model = onnx.parser.parse_model(f"{head} {{ y = {step.replace('@', 'a')} }}")
    try:
        onnxruntime.InferenceSession(onnx.shape_inference.infer_shapes(model).SerializeToString())
    except Exception:
        return False
    return True


@pytest.mark.parametrize("options", [{}, COptions(lanes=1)], ids=["vectors", "scalars in C"])
@pytest.mark.parametrize("dtype", [*INTEGERS, "float32", "float64"])
def test_random_chains(build, dtype, options):
    choose, generator = random.Random(dtype), np.random.default_rng(0)
    own, last = (
        (ON_INTEGERS, LAST_OF_INTEGERS) if dtype in INTEGERS else (ON_FLOATS, LAST_OF_FLOATS)
    )
    steps, ends = (
        [s for s in each if is_taken(s, dtype)] for each in (ON_ANY + own, LAST_OF_ANY + last)
    )
    chains = [[*choose.choices(steps, k=choose.randrange(3)), end] for end in ends]
    chains += [choose.choices(steps, k=4) for _ in range(CHAINS)]
    nodes = []
    for number, chain in enumerate(chains):
        names = ["a", *(f"v{number}_{place}" for place in range(len(chain) - 1)), f"y{number}"]
        nodes += [f"{names[n + 1]} = {step.replace('@', names[n])}" for n, step in enumerate(chain)]
    a, b, divisor = (values(generator, dtype) for _ in range(3))
    divisor[(divisor == 0) | (divisor == -1)] = 3  # ONNX Runtime raises, or crashes.
    limits = {"low": np.array(2, dtype), "high": np.array(100, dtype)}
    flag = generator.random(COUNT) < 0.5
    built = build(" ".join(nodes), limits, options=options, a=a, b=b, divisor=divisor, flag=flag)
    feeds = built.feeds()
    for chain, got, want in zip(
        chains, built.load().run(feeds), built.expected(feeds), strict=True
    ):
        assert got.dtype == want.dtype
        if want.dtype.kind == "f" and chain[-1] in LAST_OF_FLOATS:
            np.testing.assert_allclose(got, want, rtol=2e-6, atol=3e-7, err_msg=str(chain))
        else:
            np.testing.assert_array_equal(got, want, err_msg=str(chain))
