"""Fits the scorer, and chooses the confidence at which it may decide alone."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from needleroute_export.bert import MASKED
from needleroute_export.training.episodes import Episode
from needleroute_export.training.loop import Schedule, train
from needleroute_runtime.catalogue import FEATURES
from needleroute_runtime.evaluation import lowest_threshold
from needleroute_runtime.scorer import Calibration, logits, probabilities

Weights = Mapping[str, Any]
HIDDEN = 16
BATCH = 256
FIT = Schedule(steps=3000, learning_rate=0.02, weight_decay=0.02)
REFIT = Schedule(steps=500, learning_rate=0.02)
REFIT_PRIOR = 5.0
MIN_THRESHOLD = 0.5


class _Table:
    """Episodes padded to one width. The last column of `present` and `right` is "no tool fits"."""

    def __init__(self, episodes: Sequence[Episode]) -> None:
        width = max(len(episode.right) for episode in episodes)
        self.features = np.zeros((len(episodes), width, len(FEATURES)), np.float32)
        self.present = np.zeros((len(episodes), width + 1), bool)
        self.right = np.zeros_like(self.present)
        for row, episode in enumerate(episodes):
            size = len(episode.right)
            self.features[row, :size], self.right[row, :size] = episode.features, episode.right
            self.present[row, :size] = self.present[row, -1] = True
            self.right[row, -1] = not episode.right.any()
        seen = self.features[self.present[:, :-1]]
        self.mean, self.spread = seen.mean(axis=0), seen.std(axis=0) + 0.01

    def batch(self, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        rows = random.integers(len(self.features), size=BATCH)
        return self.features[rows], self.present[rows], self.right[rows]

    def for_raw_features(self, weights: Weights) -> Weights:
        """Convert weights that act on standardised features, which are easier to train."""
        raw = dict(weights)
        for matrix, bias in (("linear", "bias"), ("hidden", "hidden_bias")):
            if matrix in weights:
                raw[matrix] = (weights[matrix].T / self.spread).T
                raw[bias] = weights[bias] - self.mean @ raw[matrix]
        return raw


def fit_weights(episodes: Sequence[Episode]) -> Weights:
    table = _Table(episodes)
    start = {
        "linear": np.zeros(len(FEATURES)),
        "bias": np.zeros(()),
        "hidden": np.random.default_rng(0).normal(0, 0.2, (len(FEATURES), HIDDEN)),
        "hidden_bias": np.zeros(HIDDEN),
        "output": np.zeros(HIDDEN),
    }

    def loss(weights: Weights, batch: tuple[jax.Array, ...]) -> jax.Array:
        return _surprise(table.for_raw_features(weights), *batch)

    return _as_numpy(table.for_raw_features(train(start, loss, table.batch, FIT, label="scorer")))


def refit_weights(weights: Weights, episodes: Sequence[Episode], requests: int) -> Weights:
    """Adjust the linear part, the further the more distinct `requests` the episodes hold."""
    table = _Table(episodes)

    def adjusted(change: Weights) -> Weights:
        raw = table.for_raw_features(change)
        return {name: value + raw.get(name, 0) for name, value in weights.items()}

    def loss(change: Weights, batch: tuple[jax.Array, ...]) -> jax.Array:
        prior = REFIT_PRIOR * (jnp.sum(change["linear"] ** 2) + change["bias"] ** 2) / requests
        return _surprise(adjusted(change), *batch) + prior

    start = {"linear": np.zeros(len(FEATURES)), "bias": np.zeros(())}
    return _as_numpy(adjusted(train(start, loss, table.batch, REFIT, label="scorer")))


def _surprise(
    weights: Weights, features: jax.Array, present: jax.Array, right: jax.Array
) -> jax.Array:
    """The negative log-likelihood of a right tool, or of "none", in the shortlist's softmax."""
    scores = jnp.pad(logits(weights, features), ((0, 0), (0, 1)))
    total, wanted = (jax.nn.logsumexp(jnp.where(m, scores, MASKED), 1) for m in (present, right))
    return jnp.mean(total - wanted)


def _as_numpy(weights: Weights) -> Weights:
    return {name: np.asarray(value, np.float32) for name, value in weights.items()}


def calibrate(weights: Weights, groups: Sequence[Sequence[Episode]]) -> Calibration:
    """Choose the lowest threshold that reaches the target precision in every group."""
    outcomes = [first_choices(weights, group) for group in groups]
    threshold = max(MIN_THRESHOLD, *(lowest_threshold(*outcome) for outcome in outcomes))
    confidence, right = (np.concatenate(part) for part in zip(*outcomes, strict=True))
    curve = [
        (step, round(float(right[decided].mean()), 4), round(float(decided.mean()), 4))
        for step in (n / 100 for n in range(100))
        if (decided := confidence >= step).any()
    ]
    return Calibration(round(min(threshold, 1.0), 3), curve)


def first_choices(weights: Weights, episodes: Sequence[Episode]) -> tuple[np.ndarray, np.ndarray]:
    """Return the confidence in each episode's first tool, and whether that tool is right."""
    shares = [probabilities(logits(weights, episode.features)) for episode in episodes]
    right = [episode.right[each.argmax()] for episode, each in zip(episodes, shares, strict=True)]
    return np.array([each.max() for each in shares]), np.array(right)
