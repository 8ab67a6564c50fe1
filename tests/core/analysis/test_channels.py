import numpy as np
import pytest

from shapebench.analysis.channels import lost_channels


def detections(random, boxes, scores, pixels=640):
    """As [1, boxes, 4 + scores]."""
    columns = random.uniform(0, pixels, (boxes, 4)), random.uniform(0.05, 1, (boxes, scores))
    return np.hstack(columns)[None].astype(np.float32)


def in_bytes(array, peak):
    return np.round(array / (peak / 255)) * (peak / 255)


def lost(wants, change):
    found = lost_channels("y", [(change(want.copy()), want) for want in wants])
    return found and (found.axis, found.channels)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("boxes", [1, 3, 300])
@pytest.mark.parametrize("scores", [1, 2, 20])
@pytest.mark.parametrize(("order", "axis"), [((0, 1, 2), 2), ((0, 2, 1), 1)])
def test_scores_that_share_a_scale_with_pixels_are_lost(random, boxes, scores, order, axis):
    wants = [detections(random, boxes, scores).transpose(order) for _ in range(3)]
    assert lost(wants, lambda y: in_bytes(y, 640)) == (axis, list(range(4, 4 + scores)))


def test_scores_of_two_levels_are_lost(random):
    assert lost([detections(random, 100, 2, 320)], lambda y: in_bytes(y, 320)) == (2, [4, 5])


@pytest.mark.parametrize("pixels", [1, 640])
@pytest.mark.parametrize("constant", [0, 0.5])
def test_one_score_that_collapses_to_a_constant_is_lost(random, pixels, constant):
    def collapse(y):
        y[..., 9] = constant
        return y

    assert lost([detections(random, 50, 20, pixels)], collapse) == (2, [9])


def test_padded_lists_of_any_length_are_judged(random):
    wants = [np.pad(detections(random, n, 2), [(0, 0), (0, 200), (0, 0)]) for n in (2, 3)]
    assert lost(wants, lambda y: in_bytes(y, 640)) == (2, [4, 5])


def test_scores_with_a_scale_of_their_own_are_kept(random):
    def apart(y):
        return np.concatenate([in_bytes(y[..., :4], 640), in_bytes(y[..., 4:], 1)], axis=-1)

    want = detections(random, 300, 80)
    want[..., 4:] *= np.geomspace(1e-5, 1, 80)  # Most classes are never seen.
    assert lost([want], apart) is None


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(axis=-1, keepdims=True)


@pytest.mark.parametrize("rows", [1, 4, 64])
@pytest.mark.parametrize("samples", [1, 3, 16])
@pytest.mark.parametrize(
    ("channels", "head"),
    [
        (10, lambda x: 4 * x),
        (1000, lambda x: 4 * x),
        (16, lambda x: 5 * np.maximum(x - np.linspace(-2, 3.5, 16), 0)),
        (256, lambda x: 5 * np.maximum(x - np.linspace(-2, 3.5, 256), 0)),
        (64, lambda x: 5 * np.maximum(x, 0) * np.geomspace(1e-4, 1, 64)),
        (3000, lambda x: softmax(4 * x)),
    ],
)
def test_healthy_int8_loses_no_channel(random, rows, samples, channels, head):
    exact = random.normal(size=(samples, 1, rows, channels))
    wants, noisy = head(exact), head(exact + 0.02 * random.normal(size=exact.shape))
    assert lost_channels("y", list(zip(in_bytes(noisy, wants.max()), wants, strict=True))) is None


def test_odd_outputs_lose_nothing():
    for want in (np.float32(3), np.zeros((0, 6)), np.zeros(4), np.float32([[np.nan, -1e9, 2]])):
        assert lost_channels("y", [(np.asarray(want), np.asarray(want))]) is None
