"""Turns the network's odds into a probability that a whole argument object is right."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from needleroute_runtime.filler.model import Filler, confidence
from needleroute_runtime.marking import LabelledCall, Mark, Tally, is_right, threshold_for

NEWTON_STEPS = 25


def calibrate(filler: Filler, calls: Sequence[LabelledCall], precision: float) -> dict[str, Any]:
    """Return a bundle's calibration, its threshold, and the tally there on `calls`."""
    evidence, right = [], []
    for call in calls:
        if filling := filler.fill(call.request, call.tool):
            evidence.append(filling.evidence)
            right.append(is_right(filling.arguments, call.acceptable))
    weights = _fit(np.array(evidence, float), np.array(right, float)) if evidence else []
    marks = [Mark(confidence(e, weights), r) for e, r in zip(evidence, right, strict=True)]
    threshold = threshold_for(marks, precision)
    tally = Tally.at(threshold, marks, len(calls))
    return {"calibration": weights, "threshold": threshold, "held_out": vars(tally)}


def _fit(evidence: np.ndarray, right: np.ndarray) -> list[float]:
    """Fit a logistic regression that, with little data, stays near the network's own odds."""
    own_odds = np.eye(evidence.shape[1])[1]
    weights, pull = np.zeros_like(own_odds), 2 * np.eye(len(own_odds))
    for _ in range(NEWTON_STEPS):
        chances = 0.5 + 0.5 * np.tanh(evidence @ weights / 2)
        gradient = evidence.T @ (chances - right) + pull @ (weights - own_odds)
        curvature = evidence.T * (chances * (1 - chances)) @ evidence + pull
        weights -= np.linalg.solve(curvature, gradient)
    return [round(float(weight), 4) for weight in weights]
