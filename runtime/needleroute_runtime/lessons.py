"""What `finetune` learned about particular tools.

Each taught tool gets a correction to its cosine that is linear in the request. The encoder stays as
it is, so nothing that it knew about other tools can be forgotten.
"""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from needleroute_runtime.tools import ToolSpec

TERM_SLOTS = 2048
TERM_WEIGHT = 0.7


def lesson_key(tool: ToolSpec) -> str:
    return json.dumps([tool.server, tool.name])


def lesson_inputs(vector: np.ndarray, request_terms: Sequence[str]) -> np.ndarray:
    """A request's vector, followed by its hashed terms."""
    slots = list({zlib.crc32(term.encode()) % TERM_SLOTS for term in request_terms})
    hashed = np.zeros(TERM_SLOTS, np.float32)
    hashed[slots] = TERM_WEIGHT / np.sqrt(max(len(slots), 1))
    return np.concatenate([vector, hashed])


@dataclass(frozen=True, eq=False)
class Lessons:
    keys: Sequence[str]
    weights: np.ndarray
    """[inputs, keys]"""
    handicaps: np.ndarray
    """Taken off each correction, so that taught tools do not crowd out the others."""

    def corrections(self, inputs: np.ndarray) -> np.ndarray:
        used = np.flatnonzero(inputs)
        corrections: np.ndarray = inputs[used] @ self.weights[used] - self.handicaps
        return corrections

    def columns(self, tools: Sequence[ToolSpec]) -> np.ndarray:
        """Return each tool's place among the keys, or -1 if it was not taught."""
        return np.array([self._places.get(lesson_key(tool), -1) for tool in tools], np.intp)

    def over(self, older: "Lessons | None") -> "Lessons":
        """Add what `older` knows about the tools that these lessons leave out."""
        if older is None:
            return self
        kept = [place for place, key in enumerate(older.keys) if key not in self._places]
        return Lessons(
            [*self.keys, *(older.keys[place] for place in kept)],
            np.hstack([self.weights, older.weights[:, kept]]),
            np.concatenate([self.handicaps, older.handicaps[kept]]),
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as stored:
            return cls(stored["keys"].tolist(), stored["weights"], stored["handicaps"])

    def save(self, path: Path) -> None:
        np.savez(path, keys=self.keys, weights=self.weights, handicaps=self.handicaps)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {key: place for place, key in enumerate(self.keys)}
