"""Scores the configured ranker and the baselines on each data set."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from needleroute.benchmark import baselines
from needleroute.config import Config
from needleroute.routing.backend import load_backend
from needleroute_runtime.datasets import Dataset, Example
from needleroute_runtime.errors import ModelUnavailableError, NeedleRouteError
from needleroute_runtime.evaluation import Outcome, accuracy, judge, trust

logger = logging.getLogger(__name__)
Judge = Callable[[Example], Outcome]
Figures = dict[str, float | None]


def run_benchmark(
    config: Config, datasets: Sequence[Dataset], *, reference: bool
) -> dict[str, Any]:
    datasets = [dataset for dataset in datasets if dataset.examples and dataset.tools]
    if not datasets:
        raise NeedleRouteError("there is nothing to score: no set has both tools and requests")
    model, backend = load_backend(config.toolgate.embedding_model, reference=reference)
    calibration = model.scorer.calibration
    configured = config.needle.confidence_threshold
    threshold = calibration.threshold_or(configured) if calibration else None
    methods: dict[str, Callable[[Dataset], Judge]] = {
        "needleroute": lambda dataset: judge(model, dataset),
        "bm25": lambda dataset: _judge(baselines.bm25(dataset.tools)),
    }
    try:
        minilm = baselines.untrained_minilm()
        methods["minilm_cosine"] = lambda dataset: _judge(baselines.cosine(dataset.tools, minilm))
    except ModelUnavailableError as error:
        logger.warning("the MiniLM cosine baseline is left out: %s", error)

    sets: dict[str, dict[str, Figures]] = {}
    pooled: list[Outcome] = []
    for dataset in tqdm(datasets, "scoring", unit="set", disable=None):
        sets[dataset.name] = {}
        for name, prepare in methods.items():
            outcomes, latency = _timed(prepare(dataset), dataset.examples)
            figures = sets[dataset.name][name] = accuracy(outcomes) | latency
            if name == "needleroute" and threshold is not None:
                figures |= trust(outcomes, threshold)
                pooled += outcomes
    return {
        "backend": backend.name,
        "threshold": threshold,
        "sets": sets,
        "mean": {name: _mean([each[name] for each in sets.values()]) for name in methods},
        "pooled": None if threshold is None else trust(pooled, threshold),
    }


def _judge(search: baselines.Search) -> Judge:
    return lambda example: Outcome.of(example, search(example.request))


def _timed(judge: Judge, examples: Iterable[Example]) -> tuple[list[Outcome], Figures]:
    outcomes, seconds = [], []
    for example in examples:
        start = time.perf_counter()
        outcomes.append(judge(example))
        seconds.append(time.perf_counter() - start)
    p50, p95 = (1000 * np.percentile(seconds, [50, 95])).tolist()
    return outcomes, {"p50_ms": p50, "p95_ms": p95}


def _mean(rows: Sequence[Figures]) -> Figures:
    columns = {key: [value for row in rows if (value := row[key]) is not None] for key in rows[0]}
    return {key: sum(values) / len(values) if values else None for key, values in columns.items()}
