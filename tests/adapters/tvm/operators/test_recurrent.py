import numpy as np
import pytest

from shapebench.backend import Unsupported

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}


def weights(kind, ways, units):
    rows = GATES[kind] * units
    return {"w": (ways, rows, 5), "r": (ways, rows, units), "b": (ways, 2 * rows)}


@pytest.mark.parametrize(
    ("kind", "units", "attribute"),
    [
        ("LSTM", 1, ""),
        ("LSTM", 19, ""),
        ("GRU", 17, ""),
        ("GRU", 3, ", linear_before_reset=1"),
        ("RNN", 7, ', activations=["Relu", "Tanh"]'),
    ],
)
def test_both_directions_at_any_length(build, kind, units, attribute):
    nodes = f'y, yh = {kind}<hidden_size={units}, direction="bidirectional"{attribute}>(x, w, r, b)'
    built = build(nodes, weights(kind, 2, units), x=("t", "n", 5))
    built.agrees({"t": 1, "n": 1}, {"t": 23, "n": 3}, tolerance=1e-4)


@pytest.mark.parametrize("direction", ["forward", "reverse"])
def test_states_lengths_and_peepholes(build, direction):
    nodes = f'y, yh, yc = LSTM<hidden_size=17, direction="{direction}">(x, w, r, , n, h, c, p)'
    constants, lengths = (
        weights("LSTM", 1, 17) | {"p": (1, 51)},
        np.array([7, 1, 4, 0, 2], np.int32),
    )
    del constants["b"]
    build(nodes, constants, x=(7, 5, 5), n=lengths, h=(1, 5, 17), c=(1, 5, 17)).agrees()


def test_clipping_is_declined(build):
    with pytest.raises(Unsupported, match="has clip"):
        build("y = RNN<hidden_size=2, clip=1.0>(x, w, r, b)", weights("RNN", 1, 2), x=(1, 1, 5))
