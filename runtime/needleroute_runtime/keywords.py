"""The keyword index. Weights are computed when it is built, so a query only adds them up."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from needleroute_runtime.terms import clean, terms
from needleroute_runtime.tools import ToolSpec
from needleroute_runtime.views import MAX_NAME_CHARS, Views

MAX_DESCRIPTION_CHARS = 4000
BM25_K1 = 1.2
BM25_B = 0.75


class Field(IntEnum):
    """`TEXT` scores BM25. The others score the share of the field's words that the query has."""

    TEXT = 0
    NAME = 1
    SERVER = 2


class Vocabulary:
    """Numbers terms as they appear, so that a tool is analysed once for all later indexes."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = defaultdict(itertools.count().__next__)

    def analyse(self, tool: ToolSpec, views: Views) -> np.ndarray:
        """Return `term * len(Field) + field` for each occurrence of a term in the tool."""
        name = terms(tool.name[:MAX_NAME_CHARS])
        server = [term for term in terms(tool.server[:MAX_NAME_CHARS]) if term not in name]
        description = terms(clean(tool.description, MAX_DESCRIPTION_CHARS))
        parameters = terms(views.whole[len(views.summary) :])
        examples = terms(" ".join(tool.examples))
        text = name + name + server + description + parameters + examples
        fields = (text, name, server)
        numbers = map(self.numbers.__getitem__, itertools.chain(*fields))
        owners = np.arange(len(Field), dtype=np.int32).repeat(list(map(len, fields)))
        return np.fromiter(numbers, np.int32, len(owners)) * len(Field) + owners


class KeywordIndex:
    def __init__(self, vocabulary: Vocabulary, analysed: Sequence[np.ndarray]) -> None:
        self._numbers = vocabulary.numbers
        self._size = size = len(analysed)
        self._term_count = len(vocabulary.numbers)
        owners = np.arange(size).repeat([len(each) for each in analysed])
        occurrences = np.concatenate([*analysed, np.empty(0, np.int64)])
        keys, counts = np.unique(occurrences * size + owners, return_counts=True)
        # A cell is one field of one tool. The keys are sorted by term, so each term is a slice.
        term, cell = np.divmod(keys, len(Field) * max(size, 1))
        in_text = cell < size

        self._idf = self._rarity(np.bincount(term[in_text], minlength=self._term_count))
        idf = self._idf[term]
        weights = idf / np.bincount(cell, idf)[cell]
        if in_text.any():
            lengths = np.bincount(cell[in_text], counts[in_text], size)
            damping = BM25_K1 * (1 - BM25_B + BM25_B * lengths / lengths.mean())
            saturation = counts[in_text] / (counts[in_text] + damping[cell[in_text]])
            weights[in_text] = idf[in_text] * (BM25_K1 + 1) * saturation
        self._unknown_idf = float(self._rarity(0))
        self._cells = cell.astype(np.int32)
        self._weights = weights.astype(np.float32)
        self._starts = np.searchsorted(term, np.arange(self._term_count + 1))

    def match(self, query_terms: Sequence[str]) -> tuple[np.ndarray, float]:
        """Return the scores, [fields, tools], and the summed rarity of the query's terms."""
        distinct = dict.fromkeys(query_terms)
        numbers = (self._numbers.get(term, self._term_count) for term in distinct)
        known = [number for number in numbers if number < self._term_count]
        start_of = self._starts.item
        spans = [slice(start_of(n), start_of(n + 1)) for n in known] or [slice(0)]
        scores = np.bincount(
            np.concatenate([self._cells[span] for span in spans]),
            np.concatenate([self._weights[span] for span in spans]),
            len(Field) * self._size,
        )
        rarity = sum(map(self._idf.item, known)) + (len(distinct) - len(known)) * self._unknown_idf
        return scores.reshape(len(Field), self._size), rarity

    def _rarity(self, tools_with_term: np.ndarray | int) -> np.ndarray:
        return np.asarray(np.log((self._size + 1) / (tools_with_term + 0.5)))
