"""LSTM, GRU and RNN. One matrix product takes in the whole sequence, before the loop over time."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from tvm import tirx

from shapebench_tvm.compiler.operators.activations import relu
from shapebench_tvm.compiler.operators.matmul import matmul
from shapebench_tvm.compiler.operators.op import Op, Rule, Rules
from shapebench_tvm.compiler.schedules.recurrence import Stage, Values, recur
from shapebench_tvm.compiler.tensors import sizes
from shapebench_tvm.compiler.tensors.concat import concatenate
from shapebench_tvm.compiler.tensors.functions import sigmoid, tanh
from shapebench_tvm.compiler.tensors.maps import astype, pointwise, positions
from shapebench_tvm.compiler.tensors.scalars import Expr, like, select
from shapebench_tvm.compiler.tensors.tensor import Tensor, constant

_ACTIVATIONS = {"Relu": relu, "Sigmoid": sigmoid, "Tanh": tanh}
Activation = Callable[[Expr], Expr]


@dataclass(frozen=True)
class _Kind:
    gates: str
    """A letter for each, in ONNX's order. A cell sees `x` and `b` before it: its input and bias."""
    states: str
    activations: Sequence[str]
    stages: Callable[[Op, Tensor, Sequence[Activation]], list[Stage]]


def _sums(gates: str, products: Sequence[Expr], v: Values) -> list[Expr]:
    return [v[f"x{g}"] + v[f"b{g}"] + product for g, product in zip(gates, products, strict=True)]


def _lstm(op: Op, weights: Tensor, activations: Sequence[Activation]) -> list[Stage]:
    gate, candidate, output = activations

    def cell(products: Sequence[Expr], v: Values) -> list[Expr]:
        i, o, f, g = _sums("iofg", products, v)
        if "pi" in v:
            i, f = i + v["pi"] * v["c"], f + v["pf"] * v["c"]
        c = gate(f) * v["c"] + gate(i) * candidate(g)
        return [gate(o + v["po"] * c if "po" in v else o) * output(c), c]

    return [Stage("h", weights, ["h", "c"], cell)]


def _gru(op: Op, weights: Tensor, activations: Sequence[Activation]) -> list[Stage]:
    gate, candidate = activations

    def blend(z: Expr, new: Expr, v: Values) -> list[Expr]:
        return [(like(z, 1) - z) * candidate(new) + z * v["h"]]

    def whole(products: Sequence[Expr], v: Values) -> list[Expr]:
        z, r = map(gate, _sums("zr", products[:2], v))
        return blend(z, v["xn"] + r * (products[2] + v["bn"]), v)

    def gates(products: Sequence[Expr], v: Values) -> list[Expr]:
        z, r = map(gate, _sums("zr", products, v))
        return [z, r * v["h"]]

    def finish(products: Sequence[Expr], v: Values) -> list[Expr]:
        return blend(v["z"], _sums("n", products, v)[0], v)

    if op.get("linear_before_reset"):
        return [Stage("h", weights, ["h"], whole)]
    first = Stage("h", weights.slice(0, 0, 2), ["z", "reset"], gates)
    return [first, Stage("reset", weights.slice(0, 2, 1), ["h"], finish)]


def _rnn(op: Op, weights: Tensor, activations: Sequence[Activation]) -> list[Stage]:
    return [Stage("h", weights, ["h"], lambda sums, v: [activations[0](*_sums("i", sums, v))])]


def _while_live(stage: Stage) -> Stage:
    """Past the end of its sequence, a row keeps its states."""

    def cell(products: Sequence[Expr], v: Values) -> list[Expr]:
        made = zip(stage.makes, stage.cell(products, v), strict=True)
        return [select(v["live"], new, v[name]) if name in v else new for name, new in made]

    return replace(stage, cell=cell)


def _one_direction(op: Op, kind: _Kind, number: int, backward: bool) -> list[Tensor]:
    """The outputs over time, and then each final state."""
    x, batch_first = op[0].move(op.get("layout", 0), 0), op.get("layout", 0)
    (steps, batch, _), units, count = x.shape, op[2].shape[-1], len(kind.gates)
    zero, shape = constant(0, x.dtype), [steps, batch, units]

    def ordered(y: Tensor) -> Tensor:
        return y.slice(0, steps - 1, steps, -1) if backward else y

    def by_gate(prefix: str, y: Tensor, gates: str = kind.gates) -> dict[str, Tensor]:
        parts = (y.slice(-1, n * units, units).broadcast(shape) for n in range(len(gates)))
        return {prefix + gate: ordered(part) for gate, part in zip(gates, parts, strict=True)}

    bias = op[3].pick(0, number) if op.optional(3) else zero.broadcast([2 * count * units])
    projected = matmul(op.cpu, x, op[1].pick(0, number).move(0, 1))
    inputs = by_gate("x", pointwise(operator.add, projected, bias.slice(0, 0, count * units)))
    inputs |= by_gate("b", bias.slice(0, count * units, count * units))
    if (peepholes := op.optional(7)) is not None:
        inputs |= by_gate("p", peepholes.pick(0, number), "iof")
    states = {}
    for position, name in enumerate(kind.states, 5):
        first = op.optional(position)
        states[name] = first.pick(batch_first, number) if first else zero.broadcast(shape[1:])
        sizes.unify(states[name].shape[0], batch, f"the state of {op.label} has another batch size")

    per_direction = len(kind.activations)
    names = op.get("activations", [*kind.activations] * 2)[number * per_direction :]
    weights = op[2].pick(0, number).split_as([count, units, units])
    stages = kind.stages(op, weights, [_ACTIVATIONS[name] for name in names[:per_direction]])
    live = None
    if (lengths := op.optional(4)) is not None:
        times = positions(steps).unsqueeze(1)
        live = pointwise(tirx.LT, times, astype(lengths, "int64"), dtype="bool").unsqueeze(2, units)
        inputs["live"], stages = ordered(live), [_while_live(stage) for stage in stages]
    history = recur(op.cpu, inputs, states, stages)
    y = ordered(history["h"].slice(0, 1, steps))
    finals = [history[name].slice(0, steps, 1) for name in kind.states]
    if live is not None and lengths is not None:
        y = pointwise(_or_zero, y, live)
        # ONNX Runtime gives a sequence of no length zeros, and not its first state.
        has_begun = astype(lengths, "bool").unsqueeze(1)
        finals = [pointwise(_or_zero, final, has_begun) for final in finals]
    return [y.unsqueeze(1), *finals]


def _or_zero(value: Expr, on: Expr) -> Expr:
    return select(on, value, like(value, 0))


def _layer(kind: _Kind) -> Rule:
    def rule(op: Op) -> list[Tensor]:
        odd = [name for name in ("clip", "input_forget") if op.get(name)]
        if odd := odd + sorted(set(op.get("activations", ())) - _ACTIVATIONS.keys()):
            raise op.refuse(", ".join(odd))
        if not sizes.is_fixed(*op[2].shape):
            raise op.refuse("an open number of units")
        op.ignore("hidden_size", "activation_alpha", "activation_beta")  # Ours take neither.
        direction = op.get("direction", "forward")
        ways = [False, True] if direction == "bidirectional" else [direction == "reverse"]
        runs = [_one_direction(op, kind, *way) for way in enumerate(ways)]
        outputs, *finals = zip(*runs, strict=True)
        y, states = concatenate(outputs, 1), [concatenate(final, 0) for final in finals]
        return [y.move(2, 0), *(s.move(1, 0) for s in states)] if op.get("layout") else [y, *states]

    return rule


RULES: Rules = {
    "GRU": _layer(_Kind("zrn", "h", ["Sigmoid", "Tanh"], _gru)),
    "LSTM": _layer(_Kind("iofg", "hc", ["Sigmoid", "Tanh", "Tanh"], _lstm)),
    "RNN": _layer(_Kind("i", "h", ["Tanh"], _rnn)),
}
