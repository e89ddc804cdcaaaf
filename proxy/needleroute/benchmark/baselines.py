"""The two simple rankers that NeedleRoute is compared with."""

from collections.abc import Callable, Sequence

import numpy as np

from needleroute_runtime.encoder import Encoder
from needleroute_runtime.entries import CatalogueMaker
from needleroute_runtime.evaluation import DEPTH
from needleroute_runtime.hub import Source
from needleroute_runtime.keywords import Field
from needleroute_runtime.ranker_bundle import load_optimum
from needleroute_runtime.terms import clean, terms
from needleroute_runtime.tools import ToolSpec
from needleroute_runtime.vectors import largest

Search = Callable[[str], list[str]]
"""Returns the ids of the best tools for a request, best first."""

UNTRAINED_MINILM = Source("Xenova/all-MiniLM-L6-v2")
DESCRIPTION_CHARS = 200


def bm25(tools: Sequence[ToolSpec]) -> Search:
    keywords = CatalogueMaker(tools, None).make().keywords
    return lambda request: _best(tools, keywords.match(terms(request))[0][Field.TEXT])


def untrained_minilm() -> Encoder:
    """Download the hub's fp32 ONNX graph. Raises `ModelUnavailableError`."""
    encoder = load_optimum(UNTRAINED_MINILM).encoder
    assert encoder is not None
    return encoder


def cosine(tools: Sequence[ToolSpec], encoder: Encoder) -> Search:
    texts = (f"{tool.name}: {clean(tool.description, DESCRIPTION_CHARS)}" for tool in tools)
    vectors = np.array([encoder.embed(text) for text in texts])
    return lambda request: _best(tools, np.vecdot(vectors, encoder.embed(request)))


def _best(tools: Sequence[ToolSpec], scores: np.ndarray) -> list[str]:
    rows = np.sort(largest(scores, DEPTH))
    return [tools[row].id for row in rows[np.argsort(-scores[rows], kind="stable")]]
