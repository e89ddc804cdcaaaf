"""Turns text into vectors. ONNX and JAX differ only in the function that runs the network."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, cast

import numpy as np
from tokenizers import Tokenizer

from needleroute_runtime.errors import ModelUnavailableError
from needleroute_runtime.session import open_session

MAX_TOKENS = 128
MAX_CHARS = 2048
Pooling = Literal["mean", "cls"]
Network = Callable[[list[int]], np.ndarray]
"""Maps the token ids of one text to their states, [tokens, width]."""


class TextTokenizer:
    def __init__(self, path: Path) -> None:
        try:
            tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # tokenizers raises bare exceptions.
            raise ModelUnavailableError(f"{path} is not a tokenizer: {error}") from error
        tokenizer.padding = tokenizer.truncation = None
        self._compiled = tokenizer.compile()

    def __call__(self, text: str) -> list[int]:
        """Return at most `MAX_TOKENS` ids, with the opening and closing ones."""
        ids = self._compiled.encode(text[:MAX_CHARS]).ids
        return ids if len(ids) <= MAX_TOKENS else [*ids[: MAX_TOKENS - 1], ids[-1]]


@dataclass(frozen=True)
class Encoder:
    tokenize: TextTokenizer
    network: Network
    pooling: Pooling
    fingerprint: str
    """Equal for two encoders only if they give the same vectors."""

    @cached_property
    def width(self) -> int:
        return len(self.embed(""))

    def embed(self, text: str) -> np.ndarray:
        """Return a unit vector. Texts are never batched, so it depends on `text` alone."""
        states = self.network(self.tokenize(text))
        vector: np.ndarray = states.sum(axis=0) if self.pooling == "mean" else states[0]
        return cast(np.ndarray, vector / np.sqrt(vector @ vector))


def onnx_network(graph: Path | bytes) -> Network:
    """Run one of our graphs, which take bare ids, or an optimum export, which takes a batch."""
    session = open_session(graph)
    inputs = session.get_inputs()
    output = [session.get_outputs()[0].name]
    if len(inputs[0].shape) == 1:
        return lambda ids: session.run(output, {"input_ids": np.array(ids, np.int32)})[0]

    def run_batch(ids: list[int]) -> np.ndarray:
        row = np.array([ids], np.int64)
        known = {"input_ids": row, "attention_mask": np.ones_like(row), "token_type_ids": 0 * row}
        states: np.ndarray = session.run(output, {each.name: known[each.name] for each in inputs})[
            0
        ]
        return states.reshape(len(ids), -1)

    return run_batch


def read_pooling(folder: Path) -> Pooling:
    """Read a sentence-transformers folder's pooling, which is the mean unless it says otherwise."""
    path = folder / "1_Pooling" / "config.json"
    uses_first = path.is_file() and json.loads(path.read_bytes()).get("pooling_mode_cls_token")
    return "cls" if uses_first else "mean"
