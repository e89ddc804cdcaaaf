"""Adapts a ranker to one catalogue."""

from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from needleroute_export.bert import MASKED
from needleroute_export.training.episodes import EpisodeMaker
from needleroute_export.training.fusion import fit_calibration
from needleroute_export.training.loop import Schedule, resumable, train
from needleroute_runtime.datasets import Dataset
from needleroute_runtime.encoder import Encoder
from needleroute_runtime.lessons import Lessons, lesson_inputs, lesson_key
from needleroute_runtime.ranking import embed_request
from needleroute_runtime.scorer import Scorer
from needleroute_runtime.terms import terms
from needleroute_runtime.views import views

COSINE_SCALE = 18.0
BATCH = 512
LEARNING_RATE = 0.01
MIN_STEPS = 300
EXAMPLES_PER_STEP = 20
SHRINKAGE = 4.0
HANDICAPS = np.linspace(0, 0.4, 41)
MAX_PROBES = 4000
MIN_EXAMPLES_TO_CALIBRATE = 100
EPISODES = 4000


class Teacher:
    """Learns lessons from the first examples of a dataset, which it embeds once."""

    def __init__(
        self, dataset: Dataset, encoder: Encoder, checkpoints: Path, steps: int | None, seed: int
    ) -> None:
        self._tools = dataset.tools
        self._vectors = np.array([encoder.embed(views(tool).summary) for tool in dataset.tools])
        rows = {tool.id: row for row, tool in enumerate(dataset.tools)}
        self._gold = [[rows[each] for each in example.gold] for example in dataset.examples]
        requests = (example.request for example in dataset.examples)
        self._inputs = np.array(
            [lesson_inputs(embed_request(encoder, text), terms(text)) for text in requests],
            np.float16,
        )
        steps = steps or max(MIN_STEPS, len(dataset.examples) // EXAMPLES_PER_STEP)
        self._schedule = Schedule(steps, LEARNING_RATE, seed=seed)
        self._checkpoints = checkpoints
        self._run = encoder.fingerprint, dataset, self._schedule
        self._handicap = self._choose_handicap()

    def lessons(self, examples: int) -> Lessons:
        taught, weights = self._fit(np.arange(examples))
        keys = [lesson_key(self._tools[row]) for row in taught]
        return Lessons(keys, weights, np.full(len(keys), self._handicap, np.float32))

    def _fit(self, examples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of the tools that these examples name, and their weights."""
        taught = np.unique([row for example in examples for row in self._gold[example]])

        def loss(weights: jax.Array, batch: tuple[jax.Array, jax.Array]) -> jax.Array:
            inputs, right = batch
            cosines = inputs[:, : self._vectors.shape[1]] @ self._vectors.T
            logits = COSINE_SCALE * cosines.at[:, taught].add(inputs @ weights)
            wanted = jax.nn.logsumexp(jnp.where(right, logits, MASKED), 1)
            surprise = jnp.mean(jax.nn.logsumexp(logits, 1) - wanted)
            return surprise + SHRINKAGE * jnp.sum(weights**2) / len(examples)

        def make_batch(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
            return self._batch(random.permutation(examples)[:BATCH])

        start = jnp.zeros((self._inputs.shape[1], len(taught)))
        with resumable(self._checkpoints, (self._run, examples.tolist())) as checkpoint:
            weights = train(
                start, loss, make_batch, self._schedule, checkpoint=checkpoint, label="lessons"
            )
        return taught, np.asarray(weights)

    def _choose_handicap(self) -> float:
        """Teach half of the tools, and find the least handicap at which the rest lose nothing."""
        firsts = np.array([gold[0] for gold in self._gold])
        is_taught = np.isin(firsts, np.unique(firsts)[::2])
        if is_taught.all():
            return 0.0
        taught, weights = self._fit(np.flatnonzero(is_taught))
        inputs, right = self._batch(np.flatnonzero(~is_taught)[:MAX_PROBES])
        cosines = inputs[:, : self._vectors.shape[1]] @ self._vectors.T
        corrections = np.zeros_like(cosines)
        corrections[:, taught] = inputs @ weights
        is_corrected = np.isin(np.arange(len(self._tools)), taught)

        def hits(scores: np.ndarray) -> int:
            return int(right[np.arange(len(right)), scores.argmax(axis=1)].sum())

        before = hits(cosines)
        fair = (h for h in HANDICAPS if hits(cosines + corrections - h * is_corrected) >= before)
        return float(next(fair, HANDICAPS[-1]))

    def _batch(self, examples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        right = np.zeros((len(examples), len(self._tools)), bool)
        for row, example in enumerate(examples):
            right[row, self._gold[example]] = True
        return self._inputs[examples].astype(np.float32), right


def recalibrate(
    scorer: Scorer, encoder: Encoder, lessons: Lessons, held_out: Dataset, seed: int
) -> Scorer:
    """A few examples can adjust a calibration, but it takes more to found one."""
    previous, requests = scorer.calibration, len(held_out.examples)
    if previous is None and requests < MIN_EXAMPLES_TO_CALIBRATE:
        return scorer
    maker = EpisodeMaker(held_out, encoder, lessons)
    episodes = maker.in_whole_catalogue() + maker.sample(EPISODES, np.random.default_rng(seed))
    if previous is None:
        return replace(scorer, calibration=fit_calibration(scorer, episodes, requests))
    # The examples say nothing about the other tools, so their calibration and threshold stand.
    led_by_taught = [
        episode
        for episode in episodes
        if episode.taught is not None
        and episode.taught[scorer.relevance(episode.features).argmax()]
    ]
    if not led_by_taught:
        return scorer
    taught = fit_calibration(scorer, led_by_taught, requests)
    return replace(scorer, calibration=replace(previous, taught_weights=taught.weights))
