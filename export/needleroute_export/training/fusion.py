"""Fits the scorer, and chooses the confidence at which it may decide alone."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from needleroute_export.bert import MASKED
from needleroute_export.training.episodes import Episode
from needleroute_export.training.loop import Schedule, train
from needleroute_runtime.evaluation import TARGET_PRECISION, lowest_threshold
from needleroute_runtime.scorer import (
    UNFITTED,
    Calibration,
    Scorer,
    confidence_inputs,
    log_odds,
    shares,
)

Weights = Mapping[str, Any]
HIDDEN = 8
BATCH = 512
BLEND_SCHEDULE = Schedule(steps=1500, learning_rate=0.1)
CONFIDENCE_SCHEDULE = Schedule(steps=2000, learning_rate=0.02, weight_decay=0.1)
# How many requests it takes to outweigh the weights that the fit starts from.
PRIOR_REQUESTS = 5.0
# Half of the allowed errors are kept in reserve for requests unlike those that we have.
HELD_OUT_PRECISION = (1 + TARGET_PRECISION) / 2
MIN_THRESHOLD = 0.5


def fit_scorer(episodes: Sequence[Episode]) -> Scorer:
    scorer = Scorer(_fit_blend(UNFITTED.blend, episodes))
    return replace(scorer, calibration=fit_calibration(scorer, episodes, len(episodes)))


def fit_calibration(scorer: Scorer, episodes: Sequence[Episode], requests: int) -> Calibration:
    """Move from the scorer's own, the further the more distinct `requests` the episodes hold."""
    inputs, right = _first_choices(scorer, episodes)
    previous = scorer.calibration.weights if scorer.calibration else None
    weights = _fit_confidence(previous, inputs, right, PRIOR_REQUESTS / requests)

    confidence = np.asarray(jax.nn.sigmoid(log_odds(weights, inputs)))
    threshold = np.clip(lowest_threshold(confidence, right, HELD_OUT_PRECISION), MIN_THRESHOLD, 1)
    curve = [
        (step, round(float(right[decided].mean()), 4), round(float(decided.mean()), 4))
        for step in (n / 100 for n in range(100))
        if (decided := confidence >= step).any()
    ]
    return Calibration(weights, math.ceil(100 * threshold) / 100, curve)


def _fit_blend(start: np.ndarray, episodes: Sequence[Episode]) -> np.ndarray:
    """Maximise the share that right tools get of the shortlist's softmax."""
    episodes = [episode for episode in episodes if episode.right.any()]
    width = max(len(episode.right) for episode in episodes)
    features = np.zeros((len(episodes), width, len(start)), np.float32)
    present, right = np.zeros((2, len(episodes), width), bool)
    for row, episode in enumerate(episodes):
        span = row, slice(len(episode.right))
        features[span] = episode.features[:, : len(start)]
        present[span], right[span] = True, episode.right

    def loss(blend: Any, batch: tuple[jax.Array, ...]) -> jax.Array:
        features, *masks = batch
        total, wanted = (jax.nn.logsumexp(jnp.where(m, features @ blend, MASKED), 1) for m in masks)
        return jnp.mean(total - wanted)

    def make_batch(random: np.random.Generator) -> tuple[np.ndarray, ...]:
        return _sample(random, features, present, right)

    return np.asarray(train(start, loss, make_batch, BLEND_SCHEDULE, label="ranking"))


def _fit_confidence(
    previous: Weights | None, inputs: np.ndarray, right: np.ndarray, caution: float
) -> Weights:
    """Fit the whole network or, given a `previous` one, a correction to its linear part."""
    mean, spread = inputs.mean(axis=0), inputs.std(axis=0) + 0.01
    start = {"linear": np.zeros(len(mean)), "bias": np.zeros(())}
    if previous is None:
        start["hidden"] = np.random.default_rng(0).normal(0, 0.2, (len(mean), HIDDEN))
        start["hidden_bias"], start["output"] = np.zeros((2, HIDDEN))

    def for_raw_inputs(trained: Weights) -> Weights:
        """The trained weights act on standardised inputs, which is easier to optimise."""
        raw = dict(trained)
        for matrix, bias in (("linear", "bias"), ("hidden", "hidden_bias")):
            if matrix in trained:
                raw[matrix] = (trained[matrix].T / spread).T
                raw[bias] = trained[bias] - mean @ raw[matrix]
        return {key: each + raw.get(key, 0) for key, each in previous.items()} if previous else raw

    def loss(trained: Weights, batch: tuple[jax.Array, ...]) -> jax.Array:
        inputs, right = batch
        errors = optax.sigmoid_binary_cross_entropy(
            log_odds(for_raw_inputs(trained), inputs), right
        )
        return jnp.mean(errors) + caution * sum(jnp.sum(each**2) for each in trained.values())

    def make_batch(random: np.random.Generator) -> tuple[np.ndarray, ...]:
        return _sample(random, inputs, right)

    trained = train(start, loss, make_batch, CONFIDENCE_SCHEDULE, label="confidence")
    return {key: np.asarray(each, np.float32) for key, each in for_raw_inputs(trained).items()}


def _first_choices(scorer: Scorer, episodes: Sequence[Episode]) -> tuple[np.ndarray, np.ndarray]:
    """Return the confidence inputs of each episode's first tool, and whether it is right."""
    inputs, right = [], []
    for episode in episodes:
        parts = shares(scorer.relevance(episode.features))
        first = parts.argmax()
        inputs.append(confidence_inputs(episode.features[first], parts[first]))
        right.append(episode.right[first])
    return np.array(inputs), np.array(right)


def _sample(random: np.random.Generator, *columns: np.ndarray) -> tuple[np.ndarray, ...]:
    rows = random.integers(len(columns[0]), size=BATCH)
    return tuple(column[rows] for column in columns)
