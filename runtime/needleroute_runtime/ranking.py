"""Ranks a catalogue for one request."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Generic

import numpy as np

from needleroute_runtime.catalogue import Catalogue, ToolT
from needleroute_runtime.encoder import Encoder
from needleroute_runtime.scorer import UNFITTED, Scorer, logits, probabilities
from needleroute_runtime.terms import clean

# At the default boost of 0.15, a recent tool passes only one that is under 1.6 times as likely.
LOGITS_PER_BOOST = 3.0
NAMED_LEAD = 8.0
MAX_KEYWORD_CHARS = 20_000
HEAD_CHARS = 300
TAIL_CHARS = 250


@dataclass(frozen=True)
class RankingModel:
    encoder: Encoder | None = None
    scorer: Scorer = UNFITTED


@dataclass(frozen=True)
class Ranking(Generic[ToolT]):
    tools: list[ToolT]
    scores: list[float]
    """Each tool's share of the likelihood, best first."""
    features: np.ndarray
    confidence: float | None
    """The probability that the first tool is right, or None if it cannot be calibrated."""


def embed_request(encoder: Encoder, request: str) -> np.ndarray:
    """Embed a request, or the two ends of a long one, where people say what they want."""
    if len(request) > HEAD_CHARS + TAIL_CHARS:
        request = f"{request[:HEAD_CHARS]} {request[-TAIL_CHARS:]}"
    return encoder.embed(clean(request, len(request)))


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
    evidence = boosted = logits(scorer.weights, shortlist.features)
    if named:
        evidence[np.isin(shortlist.rows, named)] = max(evidence.max(), 0) + NAMED_LEAD
    if recent:
        boosted = evidence + boost * LOGITS_PER_BOOST * np.array([t.id in recent for t in tools])
    order = (-boosted).argsort(kind="stable")[:limit]
    is_calibrated = scorer.calibration is not None
    shares = probabilities(boosted, allow_none=is_calibrated)
    # History may reorder near-ties, but it is no evidence, so it never adds confidence.
    unboosted = probabilities(evidence) if recent else shares
    return Ranking(
        [tools[position] for position in order.tolist()],
        shares[order].tolist(),
        shortlist.features[order],
        float(unboosted[order[0]]) if is_calibrated else None,
    )
