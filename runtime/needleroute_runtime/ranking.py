"""Ranks a catalogue for one request."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Generic

import numpy as np

from needleroute_runtime.catalogue import Catalogue, ToolT
from needleroute_runtime.encoder import Encoder
from needleroute_runtime.lessons import Lessons
from needleroute_runtime.scorer import UNFITTED, Scorer, shares
from needleroute_runtime.views import request_view

# At the default boost of 0.15, a recent tool passes only one that is under 1.6 times as likely.
LOGITS_PER_BOOST = 3.0
NAMED_LEAD = 8.0
NEAR_TIE = 0.75
# A deprecated tool reads just like its successor, and would split the likelihood with it.
DEPRECATED_HANDICAP = 4.0
MAX_KEYWORD_CHARS = 20_000


@dataclass(frozen=True)
class RankingModel:
    encoder: Encoder | None = None
    scorer: Scorer = UNFITTED
    lessons: Lessons | None = None


@dataclass(frozen=True)
class Ranking(Generic[ToolT]):
    tools: list[ToolT]
    scores: list[float]
    """Each tool's share of the shortlist's likelihood, best first."""
    features: np.ndarray
    confidence: float | None
    """The probability that the first tool is right, or None if it cannot be calibrated."""


def embed_request(encoder: Encoder, request: str) -> np.ndarray:
    return encoder.embed(request_view(request))


def rank(
    model: RankingModel,
    catalogue: Catalogue[ToolT],
    request: str,
    limit: int,
    recent: Collection[str] = (),
    boost: float = 0.0,
) -> Ranking[ToolT]:
    vector, scorer = None, UNFITTED
    if model.encoder is not None and catalogue.vectors is not None:
        vector = embed_request(model.encoder, request)
        scorer = model.scorer if catalogue.vectors.complete else UNFITTED
    named = catalogue.named(request)
    shortlist = catalogue.shortlist(request[:MAX_KEYWORD_CHARS], vector, limit, named)
    if not len(shortlist.rows):
        return Ranking([], [], shortlist.features, None if scorer.calibration is None else 0.0)

    tools = [catalogue.tools[row] for row in shortlist.rows.tolist()]
    relevance = boosted = scorer.relevance(shortlist.features)
    relevance -= DEPRECATED_HANDICAP * catalogue.deprecated[shortlist.rows]
    if named:
        relevance[np.isin(shortlist.rows, named)] = relevance.max() + NAMED_LEAD
    if recent:
        boosted = relevance + boost * LOGITS_PER_BOOST * np.array([t.id in recent for t in tools])
    order = (-boosted).argsort(kind="stable")[:limit]
    boosted_shares = shares(boosted)
    scores, features = boosted_shares[order].tolist(), shortlist.features[order]

    confidence = None
    if scorer.calibration is not None:
        # History may reorder near-ties, but it is no evidence, so it never adds confidence.
        plain = (shares(relevance) if recent else boosted_shares).tolist()
        share = plain[order[0]]
        is_taught = shortlist.taught is not None and bool(shortlist.taught[order[0]])
        learned = scorer.calibration.confidence(features[0], share, is_taught=is_taught)
        confidence = share if named else learned
        # However good the match, it cannot tell which of two near-equal tools was meant.
        confidence = min(confidence, share / sum(p for p in plain if p >= NEAR_TIE * share))
    return Ranking([tools[position] for position in order.tolist()], scores, features, confidence)
