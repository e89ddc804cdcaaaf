"""Scores a ranker on labelled requests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from needleroute_runtime.datasets import Dataset, Example
from needleroute_runtime.entries import CatalogueMaker
from needleroute_runtime.ranking import RankingModel, rank

TARGET_PRECISION = 0.95
DEPTH = 10
CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Outcome:
    has_answer: bool
    place: int | None
    """Where the first right tool came, counting from 1, if it was returned."""
    confidence: float | None = None

    @classmethod
    def of(cls, example: Example, ids: Sequence[str], confidence: float | None = None) -> "Outcome":
        places = (place for place, each in enumerate(ids, start=1) if each in example.gold)
        return cls(bool(example.gold), next(places, None), confidence)


def judge(model: RankingModel, dataset: Dataset) -> Callable[[Example], Outcome]:
    """Index the tools, and return a function that scores one request.

    A request ranks the whole catalogue, or only its `candidates` if it has some and none fits.
    """
    maker = CatalogueMaker(dataset.tools, model.encoder, model.lessons)
    whole = maker.make()

    def score(example: Example) -> Outcome:
        is_narrowed = example.candidates and not example.gold
        catalogue = maker.make(example.candidates) if is_narrowed else whole
        ranking = rank(model, catalogue, example.request, DEPTH)
        return Outcome.of(example, [tool.id for tool in ranking.tools], ranking.confidence)

    return score


def accuracy(outcomes: Sequence[Outcome]) -> dict[str, float | None]:
    """Top-1, top-5 and mean reciprocal rank, over the requests that some tool fits."""
    places = np.array([each.place or np.inf for each in outcomes if each.has_answer])
    return {"top1": _mean(places == 1), "top5": _mean(places <= 5), "mrr": _mean(1 / places)}


def trust(outcomes: Sequence[Outcome], threshold: float) -> dict[str, float | None]:
    """How deciding at `threshold` turns out, over all requests, with or without a fitting tool."""
    confidence = np.array([each.confidence for each in outcomes], float)
    right = np.array([each.place == 1 for each in outcomes])
    has_answer = np.array([each.has_answer for each in outcomes])
    decided = confidence >= threshold
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return {
        "precision": _mean(right[decided]),
        "coverage": _mean(decided),
        "coverage_at_95": _mean(confidence >= lowest_threshold(confidence, right)),
        "calibration_error": float(
            np.abs(np.bincount(bins, confidence - right)).sum() / len(right)
        ),
        "false_matches": _mean(decided[~has_answer]),
    }


def lowest_threshold(
    confidence: np.ndarray, right: np.ndarray, target: float = TARGET_PRECISION
) -> float:
    """Return the lowest confidence above which decisions reach the target precision."""
    order = np.argsort(-confidence)
    precision = np.cumsum(right[order]) / np.arange(1, len(order) + 1)
    reached = np.flatnonzero(precision >= target)
    return float(confidence[order[reached[-1]]]) if len(reached) else np.inf


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None
