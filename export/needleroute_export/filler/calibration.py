"""Turns the network's odds into a probability that a whole argument object is right."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from needleroute_runtime.filler.doubts import FIRST_DOUBT, LOG_ODDS
from needleroute_runtime.filler.model import Filler, confidence
from needleroute_runtime.marking import LabelledCall, Mark, Tally, is_right, threshold_for

NEWTON_STEPS = 25
DOUBT_PRIOR = -0.4
PULL = 10.0
"""How strongly the fit is held to the prior. Held-out calls hold few mistakes to learn from."""

Outcomes = list[tuple[list[float], bool]]


def calibrate(
    filler: Filler, sets: Mapping[str, Sequence[LabelledCall]], precision: float, floor: float = 0
) -> dict[str, Any]:
    """Return the calibration, the threshold at which every set is this precise, and the tallies."""
    outcomes = {name: _outcomes(filler, calls) for name, calls in sets.items()}
    weights = _fit([each for each in outcomes.values() if each]) if any(outcomes.values()) else []
    marks = {
        name: [Mark(confidence(evidence, weights), right) for evidence, right in own]
        for name, own in outcomes.items()
    }
    threshold = max(floor, *(threshold_for(own, precision) for own in marks.values()))
    tallies = {name: vars(Tally.at(threshold, marks[name], len(sets[name]))) for name in sets}
    return {"calibration": weights, "threshold": threshold, "held_out": tallies}


def _outcomes(filler: Filler, calls: Sequence[LabelledCall]) -> Outcomes:
    return [
        (filling.evidence, is_right(filling.arguments, call.acceptable))
        for call in calls
        if (filling := filler.fill(call.request, call.tool))
    ]


def _fit(sets: Sequence[Outcomes]) -> list[float]:
    """Fit a logistic regression in which the sets count alike and no doubt adds confidence."""
    evidence, right = (np.array([row[n] for own in sets for row in own], float) for n in (0, 1))
    shares = np.concatenate([np.full(len(own), len(right) / len(sets) / len(own)) for own in sets])
    prior = np.eye(evidence.shape[1])[LOG_ODDS]
    prior[FIRST_DOUBT:] = DOUBT_PRIOR
    while True:
        weights = np.zeros_like(prior)
        for _ in range(NEWTON_STEPS):
            chances = 0.5 + 0.5 * np.tanh(evidence @ weights / 2)
            gradient = evidence.T @ (shares * (chances - right)) + PULL * (weights - prior)
            curvature = evidence.T * (shares * chances * (1 - chances)) @ evidence
            weights -= np.linalg.solve(curvature + PULL * np.eye(len(weights)), gradient)
        worst = FIRST_DOUBT + weights[FIRST_DOUBT:].argmax()
        if weights[worst] <= 0:
            return [round(float(weight), 4) for weight in weights]
        evidence[:, worst] = prior[worst] = 0
