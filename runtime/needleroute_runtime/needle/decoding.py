"""The one greedy decoding loop, for ONNX and JAX alike.

A decoder step costs about the same for one token as for several, since reading the weights
dominates. So each step also feeds a guess at the next tokens, and keeps those that the model would
have chosen itself. The output is that of plain greedy decoding, in fewer steps.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from needleroute_runtime.needle.constraint import Constraint
from needleroute_runtime.needle.tokenizer import END, PAD

Floats = NDArray[np.float32]
Ids = NDArray[np.int32]

STEP_TOKENS = 8
FIRST_CACHE_SIZE = 48
_LONGEST_MATCH = 6


class NeedleBackend(Protocol):
    cache_shape: tuple[int, int, int]
    """Decoder layers times two (keys, values), key/value heads, and the width of a head."""

    def embed(self, ids: Sequence[int]) -> Floats:
        """Return the contrastive head's unit vector."""

    def encode(self, ids: Sequence[int]) -> Any:
        """Return what `step` needs to attend to this source, in the backend's own form."""

    def step(self, tokens: Ids, position: Ids, cache: Floats, source: Any) -> tuple[Floats, Floats]:
        """Return the logits after each of `STEP_TOKENS` tokens, and their entries for the cache."""


class Decoder:
    """One source with its cache of keys and values."""

    def __init__(self, backend: NeedleBackend, source_ids: Sequence[int]) -> None:
        tensors, heads, width = backend.cache_shape
        self._backend = backend
        self._source = backend.encode(source_ids)
        self._cache = np.zeros((tensors, heads, FIRST_CACHE_SIZE, width), np.float32)

    def feed(self, tokens: Sequence[int], position: int) -> Floats:
        """Place up to `STEP_TOKENS` tokens from `position` on, and return their logits."""
        end = position + STEP_TOKENS
        if end > self._cache.shape[2]:  # Doubling keeps the shapes that JAX must compile few.
            self._cache = np.concatenate([self._cache, np.zeros_like(self._cache)], axis=2)
        padded = np.array([*tokens, *[PAD] * (STEP_TOKENS - len(tokens))], np.int32)
        logits, self._cache[:, :, position:end] = self._backend.step(
            padded, np.array([position], np.int32), self._cache, self._source
        )
        return logits[: len(tokens)]


def greedy_tokens(
    backend: NeedleBackend,
    source_ids: Sequence[int],
    constraint: Constraint | None = None,
    likely: Sequence[int] = (),
) -> Iterator[tuple[int, float]]:
    """Yield each token with its log-probability, up to and including the end token.

    Guesses come from `likely`. A model need never end, so the caller bounds the length.
    """
    decoder, output = Decoder(backend, source_ids), [END]
    while True:
        guesses = _continuation(output, list(likely))
        rows = decoder.feed([output[-1], *guesses], len(output) - 1)
        for logits, guess in zip(rows, [*guesses, None], strict=True):
            allowed = constraint.allowed() if constraint else None
            token = allowed[logits[allowed].argmax()] if allowed else int(logits.argmax())
            shifted = logits - logits.max()
            yield token, float(shifted[token] - np.log(np.exp(shifted).sum()))
            if token == END:
                return
            if constraint:
                constraint.accept(token)
            output.append(token)
            if token != guess:
                break


def _continuation(output: list[int], likely: list[int]) -> list[int]:
    """Return what follows the longest ending of `output` that occurs in `likely`."""
    ends = [index + 1 for index, token in enumerate(likely) if token == output[-1]]
    for length in range(_LONGEST_MATCH, 0, -1):
        for end in ends:
            if likely[max(end - length, 0) : end] == output[-length:]:
                return likely[end : end + STEP_TOKENS - 1]
    return []
