"""The learned complexity head: how much a strong model is likely to gain over a weak one.

It is a kernel regression on a prompt's embedding, its words and a few counts of its shape.
"""

import math
import re
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np

import needleroute_models
from needleroute_runtime.errors import ModelUnavailableError

FORMAT_VERSION = 1
SHIPPED = Path(needleroute_models.__file__).parent / "complexity"
FILE_NAME = "head.npz"
EMBEDDED_CHARS = 70
"""The opening says what a prompt is about, and the encoder's time grows with the text."""
MAX_SCORE = 0.65
"""The data compares two models, so the head can call for the middle tier but not for the top."""
WORD_BUCKETS = 384
WORD_SHARE = 0.35
TYPICAL_CHARS = 320
PROBES = ("prove that the sum is even", "book a table for two")
MIN_PROBE_COSINE = 0.98
"""One encoder's int8 and fp32 forms agree more closely than this; a retrained one does not."""
_WORD = re.compile(r"\w+|[^\w\s]")
_NUMBER = re.compile(r"\d+")

Embed = Callable[[str], np.ndarray]


def topic(text: str, embed: Embed) -> np.ndarray:
    """A unit vector: the opening's embedding, beside the hashed words of the whole text."""
    opening = text if len(text) <= EMBEDDED_CHARS else text[:EMBEDDED_CHARS].rsplit(" ", 1)[0]
    words = set(_WORD.findall(text.lower()))
    hashes = np.array([zlib.crc32(word.encode(errors="replace")) for word in words], np.int64)
    counts = np.bincount(hashes % WORD_BUCKETS, 1 - 2 * (hashes >> 31), WORD_BUCKETS)
    bag = counts * math.sqrt(WORD_SHARE / max(float(counts @ counts), 1))
    return np.concatenate([math.sqrt(1 - WORD_SHARE) * embed(opening), bag], dtype=np.float32)


def shape(text: str) -> np.ndarray:
    """Length, numbers, sentences and operators, each scaled to a spread of about 1."""
    numbers = _NUMBER.findall(text)
    counts = (len(numbers), text.count(". "), sum(map(text.count, "=+*/^<>%")))
    digit_share = sum(map(len, numbers)) / max(len(text), 1)
    values = [math.log((len(text) + 1) / TYPICAL_CHARS), *map(math.log1p, counts), digit_share]
    return np.array(values, np.float32) * np.array([1.4, 1.1, 2.6, 1.6, 30], np.float32)


def kernel(cosines: np.ndarray, shapes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Prompts are alike when both topic and shape are. Within a topic, length has a slope."""
    near = np.exp(1.3 * (cosines - 1))
    distances = (shapes**2).sum(axis=1)[:, None] + (others**2).sum(axis=1) - 2 * shapes @ others.T
    slopes = 2 * np.outer(shapes[:, 0], others[:, 0])
    alike: np.ndarray = np.exp(-0.15 * distances) * (2 * near + 0.3) + slopes * (near + 0.1)
    return alike


@dataclass(frozen=True)
class ComplexityHead:
    probes: np.ndarray
    """The embeddings of `PROBES`, which identify the encoder that the head was fitted on."""
    vectors: np.ndarray
    shapes: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / FILE_NAME
        try:
            with np.load(path) as arrays:
                if arrays["format"] > FORMAT_VERSION:
                    raise ModelUnavailableError(f"{path} was written by a newer NeedleRoute")
                return cls(*(arrays[field.name].astype(np.float32) for field in fields(cls)))
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise ModelUnavailableError(f"{path} cannot be read: {error}") from error

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        arrays: dict[str, Any] = vars(self) | {
            "format": FORMAT_VERSION,
            "vectors": self.vectors.astype(np.float16),
        }
        partial = folder / f".{FILE_NAME}"
        np.savez_compressed(partial, **arrays)
        partial.replace(folder / FILE_NAME)

    def fits(self, embed: Embed) -> bool:
        found = np.stack([embed(text) for text in PROBES])
        if found.shape != self.probes.shape:
            return False
        return bool((found * self.probes).sum(axis=1).mean() >= MIN_PROBE_COSINE)

    def score(self, text: str, embed: Embed) -> float:
        return self.predict(topic(text, embed), shape(text))

    def predict(self, vector: np.ndarray, text_shape: np.ndarray) -> float:
        alike = kernel(np.vecdot(self.vectors, vector), text_shape[None], self.shapes)[0]
        return min(max(float(alike @ self.weights + self.bias), 0), MAX_SCORE)
