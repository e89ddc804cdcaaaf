import itertools
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest

from needleroute_export.adapter import average
from needleroute_export.training import batches
from needleroute_export.training.episodes import EpisodeMaker
from needleroute_export.training.fusion import fit_scorer
from needleroute_export.training.loop import CHECKPOINT_EVERY, Schedule, train
from needleroute_runtime.datasets import Example
from needleroute_runtime.evaluation import judge, trust
from tests.support.ranker import sample, shipped


def test_a_stopped_run_resumes_to_the_same_weights(tmp_path):
    def run(checkpoint, stop_at=None):
        steps = itertools.count()

        def make_batch(random):
            if next(steps) == stop_at:
                raise KeyboardInterrupt
            return random.normal(3, 1, 8)

        def loss(weight, batch):
            return jnp.mean((weight - batch) ** 2)

        weight = train(jnp.zeros(()), loss, make_batch, Schedule(120, 0.2), checkpoint=checkpoint)
        return float(weight), next(steps)

    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "run.npz", stop_at=CHECKPOINT_EVERY + 5)
    unbroken, _ = run(None)
    assert run(tmp_path / "run.npz") == (unbroken, 120 - CHECKPOINT_EVERY)
    assert unbroken == pytest.approx(3, abs=0.2)


def test_averaged_adapters_make_their_mean_change():
    random = np.random.default_rng(0)
    runs = [
        {"0.qkv.down": random.normal(size=(6, 2)), "0.qkv.up": random.normal(size=(2, 5))}
        for _ in range(3)
    ]
    *changes, joint = (a["0.qkv.down"] @ a["0.qkv.up"] for a in [*runs, average(runs, 0.5)])
    np.testing.assert_allclose(joint, 0.5 * np.mean(changes, axis=0), atol=1e-5)


def test_a_batch_never_counts_a_right_tool_as_a_rival():
    tools = sample().tools[:3]
    examples = [
        Example("either of two", (tools[0].id, tools[1].id)),
        Example("not the third", (), candidates=(tools[2].id,)),
    ]
    dataset = replace(sample(), tools=tools, examples=examples)
    batch = batches.Pool(dataset, shipped().encoder).batch(np.random.default_rng(0))
    asked = batch.answers >= 0
    in_play = zip(batch.answers[asked] == batches.NO_TOOL, batch.rivals[asked].sum(1), strict=True)
    # Its own tool, the third and "none" for the shared request; the third and "none" for the miss.
    assert sorted(in_play) == [(False, 3), (False, 3), (True, 2)]


def test_a_fitted_scorer_is_calibrated_on_the_set_it_came_from():
    episodes = EpisodeMaker(sample(), shipped().encoder).sample(1500, np.random.default_rng(0))
    scorer = fit_scorer(episodes)
    model = replace(shipped(), scorer=scorer)
    outcomes = list(map(judge(model, sample()), sample().examples))
    figures = trust(outcomes, scorer.calibration.threshold)
    assert figures["calibration_error"] < 0.12
    assert figures["precision"] >= 0.95
