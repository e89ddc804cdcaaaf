"""Adapts a ranker to one catalogue."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from needleroute_export.adapter import load_adapter, new_adapter, save_adapter
from needleroute_export.bert_weights import load_bert
from needleroute_export.ranker import FlaxRanker
from needleroute_export.training.batches import Pool
from needleroute_export.training.contrastive import RANK, train_adapter
from needleroute_export.training.episodes import EpisodeMaker
from needleroute_export.training.fusion import fit_scorer
from needleroute_export.training.loop import Schedule, resumable
from needleroute_runtime.datasets import Dataset
from needleroute_runtime.encoder import Encoder
from needleroute_runtime.scorer import Scorer

LEARNING_RATE = 2e-3
EXAMPLES_PER_STEP = 14
MIN_STEPS = 20
MAX_STEPS = 1500
MIN_EXAMPLES_TO_CALIBRATE = 100
EPISODES = 4000


def tune_adapter(
    ranker: FlaxRanker, dataset: Dataset, out: Path, checkpoints: Path, steps: int | None, seed: int
) -> None:
    """Train on from the ranker's adapter and write it to `out`. A stopped run resumes."""
    steps = steps or min(MAX_STEPS, max(MIN_STEPS, len(dataset.examples) // EXAMPLES_PER_STEP))
    schedule = Schedule(steps, LEARNING_RATE, seed=seed)
    base = load_bert(ranker.checkpoint)
    if ranker.recipe.adapter is None:
        start = new_adapter(base, rank=RANK, first_layer=0, seed=seed)
    else:
        start = load_adapter(ranker.recipe.adapter)
    pools = [(Pool(dataset, ranker.int8_encoder()), 1.0)]
    with resumable(checkpoints, (ranker.encoder.fingerprint, dataset, schedule)) as checkpoint:
        adapter = train_adapter(base, start, ranker.encoder.pooling, pools, schedule, checkpoint)
        save_adapter(adapter, out)


def tune_scorer(scorer: Scorer, encoder: Encoder, held_out: Dataset, seed: int) -> Scorer:
    """Recalibrate for a tuned encoder. A few examples adjust a calibration but cannot found one."""
    previous = scorer.calibration
    if previous is None and len(held_out.examples) < MIN_EXAMPLES_TO_CALIBRATE:
        return scorer
    maker = EpisodeMaker(held_out, encoder)
    episodes = maker.in_whole_catalogue() + maker.sample(EPISODES, np.random.default_rng(seed))
    tuned = fit_scorer(scorer, episodes, len(held_out.examples))
    if previous and tuned.calibration and tuned.calibration.threshold < previous.threshold:
        # These examples say nothing about the tools that have none.
        return replace(tuned, calibration=replace(tuned.calibration, threshold=previous.threshold))
    return tuned
