"""A --check for a sentence encoder: does each sample keep its nearest neighbours?"""

import numpy as np

NEIGHBOURS, LEAST_RECALL = 5, 0.8


def neighbours(outputs):
    pooled = np.stack([each["last_hidden_state"][0].mean(axis=0) for each in outputs])
    pooled /= np.linalg.norm(pooled, axis=1, keepdims=True)
    similarity = pooled @ pooled.T
    np.fill_diagonal(similarity, -np.inf)
    return np.argsort(-similarity, axis=1)[:, :NEIGHBOURS]


def recall(got, want):
    """Each is a list with a dict of outputs for each sample: the lossy row's, the original's."""
    assert len(got) > 2 * NEIGHBOURS, "too few samples to tell"
    pairs = zip(neighbours(got), neighbours(want), strict=True)
    share = np.mean([len(set(ours) & set(theirs)) / NEIGHBOURS for ours, theirs in pairs])
    return share >= LEAST_RECALL, f"recall {share:.2f}"
