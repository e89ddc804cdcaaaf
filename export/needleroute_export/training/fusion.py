"""Fits the scorer, and chooses the confidence at which it may decide alone."""

from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from needleroute_export.bert import MASKED
from needleroute_export.training.episodes import Episode
from needleroute_export.training.loop import Schedule, train
from needleroute_runtime.catalogue import FEATURES
from needleroute_runtime.evaluation import lowest_threshold
from needleroute_runtime.scorer import Calibration, logits, probabilities

Weights = dict[str, np.ndarray]
HIDDEN = 16
BATCH = 256
SCHEDULE = Schedule(steps=3000, learning_rate=0.02, weight_decay=0.02)
MIN_THRESHOLD = 0.5


def fit_weights(episodes: Sequence[Episode]) -> Weights:
    """Maximise the likelihood of the right tool, or of "none", in a softmax over the shortlist."""
    width = max(len(episode.right) for episode in episodes)
    features = np.zeros((len(episodes), width, len(FEATURES)), np.float32)
    present = np.zeros((len(episodes), width + 1), bool)
    right = np.zeros_like(present)
    for row, episode in enumerate(episodes):
        size = len(episode.right)
        features[row, :size], right[row, :size] = episode.features, episode.right
        present[row, :size] = present[row, -1] = True
        right[row, -1] = not episode.right.any()
    seen = features[present[:, :-1]]
    mean, spread = seen.mean(axis=0), seen.std(axis=0) + 1e-3
    features = (features - mean) / spread

    def make_batch(random: np.random.Generator) -> tuple[np.ndarray, ...]:
        rows = random.integers(len(episodes), size=BATCH)
        return features[rows], present[rows], right[rows]

    def loss(weights: Weights, batch: tuple[jax.Array, ...]) -> jax.Array:
        features, present, right = batch
        scores = jnp.pad(logits(weights, features), ((0, 0), (0, 1)))
        total, wanted = (
            jax.nn.logsumexp(jnp.where(m, scores, MASKED), 1) for m in (present, right)
        )
        return jnp.mean(total - wanted)

    start = {
        "linear": np.zeros(len(FEATURES)),
        "bias": np.zeros(()),
        "hidden": np.random.default_rng(0).normal(0, 0.2, (len(FEATURES), HIDDEN)),
        "hidden_bias": np.zeros(HIDDEN),
        "output": np.zeros(HIDDEN),
    }
    weights = jax.tree.map(np.asarray, train(start, loss, make_batch, SCHEDULE, label="scorer"))
    # Fold the standardisation in, so that the runtime feeds raw features.
    linear, hidden = weights["linear"] / spread, weights["hidden"] / spread[:, None]
    return {
        "linear": linear,
        "bias": np.asarray(weights["bias"] - mean @ linear),
        "hidden": hidden,
        "hidden_bias": weights["hidden_bias"] - mean @ hidden,
        "output": weights["output"],
    }


def calibrate(
    weights: Mapping[str, np.ndarray], groups: Sequence[Sequence[Episode]]
) -> Calibration:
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


def first_choices(
    weights: Mapping[str, np.ndarray], episodes: Sequence[Episode]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the confidence in each episode's first tool, and whether that tool is right."""
    shares = [probabilities(logits(weights, episode.features)) for episode in episodes]
    right = [episode.right[each.argmax()] for episode, each in zip(episodes, shares, strict=True)]
    return np.array([each.max() for each in shares]), np.array(right)
