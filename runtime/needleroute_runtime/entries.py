"""The work done once for each tool: its keywords and its vectors."""

import dataclasses
import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Generic, Protocol

import numpy as np

from needleroute_runtime.catalogue import Catalogue, ToolT
from needleroute_runtime.encoder import Encoder
from needleroute_runtime.keywords import Vocabulary
from needleroute_runtime.lessons import Lessons
from needleroute_runtime.vectors import VectorIndex, pack
from needleroute_runtime.views import Views, request_view, views

THREADS = min(4, os.cpu_count() or 1)
CHUNK = 16 * THREADS


class VectorStore(Protocol):
    """Keeps packed vectors between runs, by a hash of the encoder and the texts."""

    def get(self, keys: Sequence[bytes]) -> Mapping[bytes, bytes]: ...

    def put(self, vectors: Mapping[bytes, bytes]) -> None: ...


@dataclass(slots=True)
class Entry(Generic[ToolT]):
    tool: ToolT
    analysed: np.ndarray
    digest: bytes
    """Of the texts that are embedded."""
    vectors: bytes | None = None


def analyse(tool: ToolT, vocabulary: Vocabulary) -> Entry[ToolT]:
    tool_views = views(tool)
    digest = hashlib.sha256("\n".join(_texts(tool, tool_views)).encode()).digest()
    return Entry(tool, vocabulary.analyse(tool, tool_views), digest)


def embed(
    entries: Sequence[Entry[ToolT]], encoder: Encoder, store: VectorStore | None
) -> Iterator[int]:
    """Give vectors to the entries that lack them, yielding how many still do after each chunk."""

    def key(entry: Entry[ToolT]) -> bytes:
        return hashlib.sha256(encoder.fingerprint.encode() + entry.digest).digest()[:16]

    def compute(entry: Entry[ToolT]) -> bytes:
        texts = _texts(entry.tool, views(entry.tool))
        vectors = {text: encoder.embed(text) for text in set(texts)}
        entry.vectors = pack([vectors[text] for text in texts])
        return entry.vectors

    missing = [entry for entry in entries if entry.vectors is None]
    if store is not None and missing:
        keys = [key(entry) for entry in missing]
        stored = store.get(keys)
        for entry, each in zip(missing, keys, strict=True):
            entry.vectors = stored.get(each)
        missing = [entry for entry in missing if entry.vectors is None]
    with ThreadPoolExecutor(THREADS, "needleroute-embed") as threads:
        for start in range(0, len(missing), CHUNK):
            chunk = missing[start : start + CHUNK]
            computed = dict(zip(map(key, chunk), threads.map(compute, chunk), strict=True))
            if store is not None:
                store.put(computed)
            yield len(missing) - start - len(chunk)


def keyword_catalogue(entries: Sequence[Entry[ToolT]], vocabulary: Vocabulary) -> Catalogue[ToolT]:
    tools = [entry.tool for entry in entries]
    return Catalogue.build(tools, vocabulary, [entry.analysed for entry in entries])


def with_vectors(
    catalogue: Catalogue[ToolT],
    entries: Sequence[Entry[ToolT]],
    encoder: Encoder,
    lessons: Lessons | None,
) -> Catalogue[ToolT]:
    vectors = VectorIndex([entry.vectors for entry in entries], encoder.width)
    return dataclasses.replace(catalogue, vectors=vectors, lessons=lessons)


class CatalogueMaker(Generic[ToolT]):
    """Makes catalogues from any part of a fixed set of tools, for scoring and training."""

    def __init__(
        self, tools: Sequence[ToolT], encoder: Encoder | None, lessons: Lessons | None = None
    ) -> None:
        self._encoder = encoder
        self._lessons = lessons
        self._vocabulary = Vocabulary()
        self._entries = {tool.id: analyse(tool, self._vocabulary) for tool in tools}
        if encoder is not None:
            list(embed(list(self._entries.values()), encoder, None))

    def make(self, ids: Sequence[str] | None = None) -> Catalogue[ToolT]:
        entries = [self._entries[each] for each in (self._entries if ids is None else ids)]
        catalogue = keyword_catalogue(entries, self._vocabulary)
        if self._encoder is None:
            return catalogue
        return with_vectors(catalogue, entries, self._encoder, self._lessons)


def _texts(tool: ToolT, tool_views: Views) -> list[str]:
    return [*tool_views, *map(request_view, tool.examples)]
