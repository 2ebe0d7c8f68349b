"""Holds a detector's results to the arrays that another pipeline gave for the same picture."""

import numpy as np

HALF_A_PIXEL = 0.5
SCORE_TOLERANCE = 1e-3


def clipped(boxes, size):
    """Some makers leave boxes that reach outside the picture."""
    return np.clip(boxes, 0, np.tile(size, 2))


def pair_up(found, expected, size):
    """Checks the boxes, scores and classes of two dicts of arrays. Nearly equal scores may come in
    either order, so this returns where each expected one is in `found`."""
    assert len(found["scores"]) == len(expected["scores"])
    assert (np.diff(found["scores"]) <= 0).all()
    if not len(expected["scores"]):
        return np.zeros(0, int)
    ours, theirs = (clipped(np.asarray(side["boxes"]), size) for side in (found, expected))
    costs = abs(theirs[:, None] - ours).max(2) / HALF_A_PIXEL
    costs += abs(np.subtract.outer(expected["scores"], found["scores"])) / SCORE_TOLERANCE
    costs[np.not_equal.outer(expected["classes"], found["classes"])] = np.inf
    order = costs.argmin(1)
    np.testing.assert_array_equal(found["classes"][order], expected["classes"])
    np.testing.assert_allclose(ours[order], theirs, rtol=0, atol=HALF_A_PIXEL)
    np.testing.assert_allclose(found["scores"][order], expected["scores"], 0, SCORE_TOLERANCE)
    assert len(set(order)) == len(order)
    return order
