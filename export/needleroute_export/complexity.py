"""Fits the complexity head on prompts that a weak and a strong model both answered."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from needleroute_runtime.complexity import (
    PROBES,
    SHIPPED,
    ComplexityHead,
    Embed,
    kernel,
    shape,
    topic,
)
from needleroute_runtime.datasets import read_jsonl
from needleroute_runtime.errors import NeedleRouteError

LANDMARKS = 1024
RIDGE = 15.0
SUBJECT_SHARE = 0.25
"""One row's gain is mostly noise, so the target leans this far towards its subject's mean."""
SCORE_AT_NO_GAIN = 0.15
STEP_SCORES = {"fast_local": 0.05, "balanced": 0.5, "frontier_reasoning": 0.8}
STEP_WEIGHT = 10
"""Agent steps are few beside the exam questions, yet they are what the head will see."""
HELD_OUT_TENTHS = 3
FOLDS = 5


@dataclass(frozen=True)
class Rows:
    vectors: np.ndarray
    shapes: np.ndarray
    targets: np.ndarray
    subjects: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "Rows":
        return Rows(*(column[chosen] for column in vars(self).values()))


def train(
    data: Path, out: Path, embed: Embed, final_score: Callable[[str, float | None], float]
) -> dict[str, Any]:
    """Write the head to `out`, and return the APGR of the product's score on each data file.

    `final_score` joins a learned score, if any, with the hand-made features of its prompt.
    The head that is written has not seen the held-out rows.
    """
    records = [
        record | {"set": path.stem}
        for path in sorted(data.glob("*.jsonl"))
        for record in read_jsonl(path, _record)
    ]
    if len(records) < 100:
        raise NeedleRouteError(f"{data} needs at least 100 rows in its .jsonl files")
    prompts, sets, subjects, gains, clean = (
        np.array([record[key] for record in records], object if key == "prompt" else None)
        for key in ("prompt", "set", "subject", "gain", "clean")
    )
    rows = _rows(list(prompts), SCORE_AT_NO_GAIN + gains, subjects, embed)
    steps = _agent_steps(embed)
    probes = np.stack([embed(text) for text in PROBES])
    hand = np.array([final_score(prompt, None) for prompt in prompts])
    digests = np.array([list(hashlib.sha256(prompt.encode()).digest()) for prompt in prompts])

    def fit_without(aside: np.ndarray, scores: np.ndarray) -> ComplexityHead:
        head = _fit(rows[~aside], steps, probes)
        learned = list(map(head.predict, rows.vectors[aside], rows.shapes[aside]))
        scores[aside] = list(map(final_score, prompts[aside], learned))
        return head

    held_out = digests[:, 0] % 10 < HELD_OUT_TENTHS
    shipped_scores, fold_scores = np.zeros((2, len(records)))
    fit_without(held_out, shipped_scores).save(out)
    for fold in range(FOLDS):
        fit_without(digests[:, 1] % FOLDS == fold, fold_scores)
    report = {}
    for name in dict.fromkeys(sets.tolist()):
        scored = clean & (sets == name)
        report[name] = {
            "held_out": _interval(shipped_scores[scored & held_out], gains[scored & held_out]),
            "cross_validated": _interval(fold_scores[scored], gains[scored]),
            "hand_made_alone": _interval(hand[scored], gains[scored]),
            "length_alone": _interval(rows.shapes[scored, 0], gains[scored]),
        }
    return report


def apgr(scores: np.ndarray, gains: np.ndarray) -> float:
    """The mean share of the quality gap recovered, as more prompts go to the strong model.

    A random order scores 0.5. Tied prompts share their gain, so the order of rows does not matter.
    """
    _, groups, sizes = np.unique(-scores, return_inverse=True, return_counts=True)
    recovered = np.cumsum([0, *np.bincount(groups, gains)]) / max(gains.sum(), 1)
    return float(np.trapezoid(recovered, np.cumsum([0, *sizes]) / len(scores)))


def _record(row: dict[str, Any]) -> dict[str, Any]:
    return {
        "prompt": str(row["prompt"]),
        "subject": str(row.get("subject", "")),
        "gain": float(row["strong_correct"]) - float(row["weak_correct"]),
        "clean": not row.get("contaminated"),
    }


def _rows(prompts: list[str], targets: np.ndarray, subjects: np.ndarray, embed: Embed) -> Rows:
    vectors = [topic(text, embed) for text in tqdm(prompts, "Embedding", disable=None)]
    return Rows(np.stack(vectors), np.stack(list(map(shape, prompts))), targets, subjects)


def _agent_steps(embed: Embed) -> Rows:
    by_tier = json.loads((SHIPPED / "steps.json").read_bytes())["train"]
    prompts = [prompt for listed in by_tier.values() for prompt in listed]
    tiers = [tier for tier, listed in by_tier.items() for _ in listed]
    return _rows(prompts, np.array([STEP_SCORES[tier] for tier in tiers]), np.array(tiers), embed)


def _fit(rows: Rows, steps: Rows, probes: np.ndarray) -> ComplexityHead:
    """Kernel ridge regression on a sample of landmarks, which keeps the head small and quick."""
    bias = rows.targets.mean()
    groups = np.unique(rows.subjects, return_inverse=True)[1]
    subject_means = np.bincount(groups, rows.targets - bias) / (np.bincount(groups) + 20)
    targets = (1 - SUBJECT_SHARE) * (rows.targets - bias) + SUBJECT_SHARE * subject_means[groups]
    sample = rows[np.random.default_rng(0).permutation(len(targets))[:LANDMARKS]]
    vectors = np.concatenate([sample.vectors, steps.vectors]).astype(np.float16).astype(np.float32)
    shapes = np.concatenate([sample.shapes, steps.shapes])

    def likeness(these_vectors: np.ndarray, these_shapes: np.ndarray) -> np.ndarray:
        return kernel(these_vectors @ vectors.T, these_shapes, shapes).astype(np.float64)

    of_rows, of_steps = likeness(rows.vectors, rows.shapes), likeness(steps.vectors, steps.shapes)
    penalty = RIDGE * (likeness(vectors, shapes) + 1e-3 * np.eye(len(vectors)))
    weights = np.linalg.solve(
        of_rows.T @ of_rows + STEP_WEIGHT * of_steps.T @ of_steps + penalty,
        of_rows.T @ targets + STEP_WEIGHT * of_steps.T @ (steps.targets - bias),
    )
    return ComplexityHead(probes, vectors, shapes, weights.astype(np.float32), np.array(bias))


def _interval(scores: np.ndarray, gains: np.ndarray) -> dict[str, float]:
    """APGR with a 95% bootstrap interval."""
    draws = np.random.default_rng(0).integers(0, len(scores), (300, len(scores)))
    low, high = np.percentile([apgr(scores[draw], gains[draw]) for draw in draws], [2.5, 97.5])
    figures = {"apgr": apgr(scores, gains), "low": low, "high": high}
    return {"rows": len(scores), **{name: round(float(x), 3) for name, x in figures.items()}}
