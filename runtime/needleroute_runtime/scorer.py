"""Weighs the evidence about each shortlisted tool, and says how far to trust the first."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from needleroute_runtime.bundle import BundleError
from needleroute_runtime.catalogue import FEATURES, RANKING_FEATURES


def shares(relevance: np.ndarray) -> np.ndarray:
    odds = np.exp(relevance - relevance.max())
    softmax: np.ndarray = odds / odds.sum()
    return softmax


def confidence_inputs(features: np.ndarray, share: float) -> np.ndarray:
    """What is known of one tool: its evidence, and the log-odds of its share of the shortlist."""
    return np.array([*features.tolist(), math.log(share / (1.001 - share))], np.float32)


def log_odds(weights: Mapping[str, Any], inputs: Any) -> Any:
    """That the tool is right. Takes NumPy arrays or, to train, JAX ones."""
    hidden = inputs @ weights["hidden"] + weights["hidden_bias"]
    bent = (hidden / (1 + abs(hidden))) @ weights["output"]
    return inputs @ weights["linear"] + weights["bias"] + bent


@dataclass(frozen=True)
class Calibration:
    weights: Mapping[str, np.ndarray]
    threshold: float
    """The default confidence for a local decision."""
    curve: list[tuple[float, float, float]]
    """(threshold, precision, coverage) on requests that the encoder was not trained on."""
    taught_weights: Mapping[str, np.ndarray] | None = None
    """For the tools that `finetune` taught, whose cosines mean something else."""

    def confidence(self, features: np.ndarray, share: float, *, is_taught: bool) -> float:
        weights = self.taught_weights if is_taught and self.taught_weights else self.weights
        return (1 + math.tanh(log_odds(weights, confidence_inputs(features, share)) / 2)) / 2

    def threshold_or(self, configured: float | None) -> float:
        return self.threshold if configured is None else configured

    def expected(self, threshold: float) -> tuple[float, float]:
        """Return the precision and coverage to expect at `threshold`."""
        thresholds, precisions, coverages = zip(*self.curve, strict=True)
        return (
            float(np.interp(threshold, thresholds, precisions)),
            float(np.interp(threshold, thresholds, coverages)),
        )


@dataclass(frozen=True)
class Scorer:
    blend: np.ndarray
    """A weight for each of `RANKING_FEATURES`. Richer rankers did worse on unseen catalogues."""
    calibration: Calibration | None = None
    """None if nothing was fitted to this encoder, so that no probability can be given."""

    def relevance(self, features: np.ndarray) -> np.ndarray:
        logits: np.ndarray = features[:, : len(RANKING_FEATURES)] @ self.blend
        return logits

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = json.loads(path.read_bytes())
        if tuple(stored["features"]) != FEATURES:
            raise BundleError(f"{path} was fitted on other features than this release computes")
        calibration = stored["calibration"]
        for name in ("weights", "taught_weights"):
            if weights := calibration.get(name):
                calibration[name] = {
                    key: np.array(each, np.float32) for key, each in weights.items()
                }
        return cls(np.array(stored["blend"], np.float32), Calibration(**calibration))

    def save(self, path: Path) -> None:
        stored = json.dumps({"features": FEATURES, **asdict(self)}, default=np.ndarray.tolist)
        path.write_text(stored + "\n", encoding="utf-8")


_BY_HAND = {"name_cosine": 3.0, "summary_cosine": 10.0, "whole_cosine": 7.0, "bm25": 5.0}
UNFITTED = Scorer(np.array([_BY_HAND.get(name, 0.0) for name in RANKING_FEATURES], np.float32))
"""Ranks sensibly with any encoder, or with none."""
