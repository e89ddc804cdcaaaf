"""An unchanging, searchable set of tools, and the evidence that it gives about a request."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, Self, TypeVar

import numpy as np

from needleroute_runtime.keywords import Field, KeywordIndex, Vocabulary
from needleroute_runtime.lessons import Lessons, lesson_inputs
from needleroute_runtime.terms import terms
from needleroute_runtime.tools import ToolSpec
from needleroute_runtime.vectors import VIEW_COUNT, VectorIndex, largest
from needleroute_runtime.views import MAX_SUMMARY_CHARS

ToolT = TypeVar("ToolT", bound=ToolSpec)

BY_MEANING = 20
BY_KEYWORDS = 10
BY_LESSONS = 10
# Two requests are more alike than a request and a description, for the same degree of fit.
EXAMPLE_DISCOUNT = 0.1
# The cosine assumed for the best keyword match among tools that are not embedded yet.
ASSUMED_COSINE = 0.6
LOOKALIKE_COSINE = 0.93
# The cosine of the tool in this place shows how crowded the request's neighbourhood is.
BACKGROUND_PLACE = 8
_DEPRECATED = re.compile(r"D(?:EPRECATED|eprecated[:.)\]])")

RANKING_FEATURES = (
    "name_cosine",
    "summary_cosine",
    "whole_cosine",
    "bm25",
    "name_words",
    "server_words",
)
FEATURES = (
    *RANKING_FEATURES,
    "request_words",
    "background_cosine",
    "log_tools",
    "log_request_terms",
)


@dataclass(frozen=True)
class Shortlist:
    rows: np.ndarray
    features: np.ndarray
    """[rows, FEATURES]"""
    taught: np.ndarray | None = None
    """Which of the rows have lessons, if there are any lessons."""


@dataclass(frozen=True)
class Catalogue(Generic[ToolT]):
    tools: Sequence[ToolT]
    rows_by_name: dict[str, list[int]]
    """By case-folded name and id."""
    deprecated: np.ndarray
    keywords: KeywordIndex
    vectors: VectorIndex | None = None
    lessons: Lessons | None = None

    @classmethod
    def build(
        cls, tools: Sequence[ToolT], vocabulary: Vocabulary, analysed: Sequence[np.ndarray]
    ) -> Self:
        rows_by_name = defaultdict(list)
        for row, tool in enumerate(tools):
            for name in {tool.name.casefold(), tool.id.casefold()}:
                rows_by_name[name].append(row)
        notices = (_DEPRECATED.search(tool.description, 0, MAX_SUMMARY_CHARS) for tool in tools)
        deprecated = np.array(list(map(bool, notices)), bool)
        return cls(tools, dict(rows_by_name), deprecated, KeywordIndex(vocabulary, analysed))

    def named(self, request: str) -> list[int]:
        """Return the tools whose name or id is the whole request, in the same case if any is."""
        name = request.strip().strip("`'\"")
        rows = self.rows_by_name.get(name.casefold(), [])
        return [row for row in rows if name in (self.tools[row].name, self.tools[row].id)] or rows

    def lookalikes(self) -> list[tuple[ToolT, ToolT, float]]:
        """Pair each tool with its nearest neighbour, where only examples could tell them apart."""
        pairs = self.vectors.twins(LOOKALIKE_COSINE) if self.vectors else {}
        found = [(self.tools[a], self.tools[b], cosine) for (a, b), cosine in pairs.items()]
        unexplained = (pair for pair in found if not (pair[0].examples or pair[1].examples))
        return sorted(unexplained, key=lambda pair: -pair[2])

    def shortlist(
        self, request: str, vector: np.ndarray | None, count: int, include: Sequence[int] = ()
    ) -> Shortlist:
        """Gather the tools that are close in meaning or in keywords, and describe each match."""
        request_terms = terms(request)
        matches, rarity = self.keywords.match(request_terms)
        bm25 = matches[Field.TEXT]
        matching = np.flatnonzero(bm25 > 0)
        found = {*include, *matching[largest(bm25[matching], max(count, BY_KEYWORDS))].tolist()}
        by_example: dict[int, float] = {}
        corrections = None
        if self.vectors is not None and vector is not None:
            near = self.vectors.nearest(vector, max(count, BY_MEANING))
            found.update(near[self.vectors.ready[near]].tolist())
            by_example = _closest_examples(self.vectors, vector)
            found.update(by_example)
            if self.lessons is not None:
                taught, columns = self._taught
                learned = self.lessons.corrections(lesson_inputs(vector, request_terms))[columns]
                found.update(taught[largest(learned, BY_LESSONS)].tolist())
                corrections = np.zeros(len(self.tools), np.float32)
                corrections[taught] = learned
        rows = np.array(sorted(found), np.intp)
        features = np.zeros((len(rows), len(FEATURES)), np.float32)
        if not found:
            return Shortlist(rows, features)

        cosines, words = features[:, :VIEW_COUNT], features[:, VIEW_COUNT : len(RANKING_FEATURES)]
        context = features[:, len(RANKING_FEATURES) :]
        words[:] = matches[:, rows].T
        keywords = words[:, Field.TEXT]
        context[:, 0] = keywords / (rarity + 1)
        keywords /= keywords.max() + 3
        if self.vectors is not None and vector is not None:
            cosines[:] = self.vectors.cosines(vector, rows)
            if not self.vectors.complete:
                waiting = ~self.vectors.ready[rows]
                cosines[waiting] = ASSUMED_COSINE * keywords[waiting, None]
            if corrections is not None:
                cosines += corrections[rows, None]
            if by_example:
                floors = [[by_example.get(row, -1.0)] for row in rows.tolist()]
                np.maximum(cosines, floors, out=cosines)
        meaning = np.sort(cosines[:, 1])
        background = meaning[-BACKGROUND_PLACE] if len(meaning) >= BACKGROUND_PLACE else 0
        context[:, 1:] = background, math.log(len(self.tools)), math.log1p(len(request_terms))
        return Shortlist(rows, features, None if corrections is None else corrections[rows] != 0)

    @cached_property
    def _taught(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the tools that have lessons, and their columns in the lessons."""
        assert self.lessons is not None
        columns = self.lessons.columns(self.tools)
        return np.flatnonzero(columns >= 0), columns[columns >= 0]


def _closest_examples(vectors: VectorIndex, vector: np.ndarray) -> dict[int, float]:
    if not len(vectors.rows_with_examples):
        return {}
    cosines = vectors.example_cosines(vector) - EXAMPLE_DISCOUNT
    best = largest(cosines, BY_MEANING)
    return dict(zip(vectors.rows_with_examples[best].tolist(), cosines[best].tolist(), strict=True))
