"""MiniLM's view of each word: the mean state of its tokens after the lower layers."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from needleroute_runtime.encoder import Network, TextTokenizer
from needleroute_runtime.literals import split_words

MAX_PHRASE_WORDS = 28
MAX_WORD_TOKENS = 4
CACHED_WORDS = 8192


class WordStates:
    def __init__(
        self, tokenize: TextTokenizer, network: Network, cached_phrases: int | None = 512
    ) -> None:
        self._network = network
        self._opening, self._closing = tokenize("")
        self._tokens = lru_cache(CACHED_WORDS)(lambda word: tokenize(word[:64])[1:-1])
        self.of_phrase = lru_cache(cached_phrases)(self._of_phrase)

    def of_words(self, words: Sequence[str]) -> np.ndarray:
        """Return a unit vector for the text as a whole, then one for each word."""
        tokens = [self._tokens(word)[:MAX_WORD_TOKENS] or [self._closing] for word in words]
        ids = [self._opening, *(token for word in tokens for token in word), self._closing]
        starts = np.cumsum([0, 1, *map(len, tokens)])[:-1]
        sums = np.add.reduceat(self._network(ids)[:-1], starts)
        sums[0] = sums[1:].sum(axis=0) if words else sums[0]
        states: np.ndarray = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        return states

    def _of_phrase(self, text: str) -> np.ndarray:
        """Like `of_words`, for the start of a name or description, which comes up again."""
        words = [word.text for word in split_words(text)[:MAX_PHRASE_WORDS]]
        return self.of_words(words).astype(np.float16)
