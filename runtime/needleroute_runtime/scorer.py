"""Weighs the evidence about each shortlisted tool, and says how far to trust the result."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from needleroute_runtime.bundle import BundleError
from needleroute_runtime.catalogue import FEATURES

TARGET_PRECISION = 0.95


def logits(weights: Mapping[str, Any], features: Any) -> Any:
    """Each tool's log-odds against "no tool fits". Takes NumPy arrays or, to train, JAX ones."""
    linear = features @ weights["linear"] + weights["bias"]
    if "hidden" not in weights:
        return linear
    hidden = features @ weights["hidden"] + weights["hidden_bias"]
    return linear + (hidden / (1 + abs(hidden))) @ weights["output"]


def probabilities(evidence: np.ndarray, *, allow_none: bool = True) -> np.ndarray:
    """A softmax over the tools' logits, in which "no tool fits" takes part with a logit of 0."""
    peak = max(float(evidence.max()), 0.0)
    odds = np.exp(evidence - peak)
    shares: np.ndarray = odds / (odds.sum() + allow_none * math.exp(-peak))
    return shares


@dataclass(frozen=True)
class Calibration:
    threshold: float
    """The default confidence for a local decision."""
    curve: list[tuple[float, float, float]]
    """(threshold, precision, coverage) on tools that training never saw."""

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
    weights: Mapping[str, np.ndarray]
    calibration: Calibration | None = None
    """None if the weights were not fitted to this encoder, so that they give no probability."""

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = json.loads(path.read_bytes())
        if tuple(stored["features"]) != FEATURES:
            raise BundleError(f"{path} was fitted on other features than this release computes")
        weights = {name: np.array(value, np.float32) for name, value in stored["weights"].items()}
        return cls(weights, Calibration(**stored["calibration"]))

    def save(self, path: Path) -> None:
        assert self.calibration is not None
        stored = {
            "features": FEATURES,
            "weights": {name: value.tolist() for name, value in self.weights.items()},
            "calibration": asdict(self.calibration),
        }
        path.write_text(json.dumps(stored) + "\n", encoding="utf-8")


_BY_HAND = {"name_cosine": 3.0, "summary_cosine": 12.0, "whole_cosine": 5.0, "bm25": 5.0}
UNFITTED = Scorer(
    {
        "linear": np.array([_BY_HAND.get(name, 0.0) for name in FEATURES], np.float32),
        "bias": np.array(0, np.float32),
    }
)
"""Ranks sensibly with any encoder, or with none."""
