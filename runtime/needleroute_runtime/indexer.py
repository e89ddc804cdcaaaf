"""Keeps a catalogue up to date in the background, so that a search never waits for indexing."""

import dataclasses
import logging
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic

from needleroute_runtime import entries as indexing
from needleroute_runtime.catalogue import Catalogue, ToolT
from needleroute_runtime.entries import Entry, VectorStore
from needleroute_runtime.keywords import Vocabulary
from needleroute_runtime.ranking import Ranking, RankingModel, rank

logger = logging.getLogger(__name__)
MIN_PUBLISH_SECONDS = 0.5


@dataclass(frozen=True)
class Snapshot(Generic[ToolT]):
    servers: Mapping[str, Sequence[ToolT]]
    """The tools that it was built from."""
    model: RankingModel | None
    catalogue: Catalogue[ToolT]
    unfinished: frozenset[str]
    """The servers with tools that still lack vectors."""

    def rank(
        self, request: str, limit: int, recent: Collection[str], boost: float
    ) -> Ranking[ToolT]:
        return rank(self.model or RankingModel(), self.catalogue, request, limit, recent, boost)


class Indexer(Generic[ToolT]):
    """Publishes keywords first, then stored vectors, then new ones as they are computed."""

    def __init__(self, store: VectorStore | None) -> None:
        self._store = store
        self._vocabulary = Vocabulary()
        self._entries: dict[str, list[Entry[ToolT]]] = {}
        self._changed = threading.Condition()
        self._worker: threading.Thread | None = None
        self._is_stale = self._is_closed = False
        self._model: RankingModel | None = None
        self.servers: Mapping[str, Sequence[ToolT]] = {}
        self.snapshot = Snapshot[ToolT](
            {}, None, indexing.keyword_catalogue([], self._vocabulary), frozenset()
        )
        self.remaining: int | None = None
        """How many tools are still to be embedded, once that is known."""

    def update(self, servers: Mapping[str, Sequence[ToolT]], model: RankingModel | None) -> None:
        """Index these tools. Without a model yet, only their keywords are indexed."""
        with self._changed:
            self.servers, self._model, self._is_stale = servers, model, True
            if self._worker is None and not self._is_closed:
                self._worker = threading.Thread(target=self._work, name="indexer", daemon=True)
                self._worker.start()

    def wait_for(self, condition: Callable[[], bool], timeout: float | None) -> bool:
        """Wait until a published snapshot makes `condition` true."""
        with self._changed:
            return self._changed.wait_for(lambda: self._is_closed or condition(), timeout)

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            worker = self._worker
            self._changed.notify_all()
        if worker is not None and worker is not threading.current_thread():
            worker.join()

    def _work(self) -> None:
        while True:
            with self._changed:
                if self._is_closed or not self._is_stale:
                    self._worker = None
                    return
                servers, model, self._is_stale = self.servers, self._model, False
            try:
                self._index(servers, model)
            except Exception:
                logger.exception("embedding failed; searching by keywords alone")
                self._publish(Snapshot(servers, model, self._keywords(servers), frozenset()))

    def _is_interrupted(self) -> bool:
        return self._is_stale or self._is_closed

    def _index(self, servers: Mapping[str, Sequence[ToolT]], model: RankingModel | None) -> None:
        keywords = self._keywords(servers)
        entries = [entry for group in self._entries.values() for entry in group]
        if model is None or model.encoder is None:
            unfinished = frozenset(servers if model is None else ())
            self._publish(Snapshot(servers, model, keywords, unfinished))
            return
        encoder = model.encoder
        if model is not self.snapshot.model:
            for entry in entries:
                entry.vectors = None

        def publish() -> float:
            """Return when to do so again: rarely enough to cost a tenth of the time."""
            start = time.monotonic()
            unfinished = frozenset(
                server
                for server, group in self._entries.items()
                if any(entry.vectors is None for entry in group)
            )
            catalogue = indexing.with_vectors(keywords, entries, encoder, model.lessons)
            self._publish(Snapshot(servers, model, catalogue, unfinished))
            return start + max(MIN_PUBLISH_SECONDS, 10 * (time.monotonic() - start))

        due = 0.0
        for remaining in indexing.embed(entries, encoder, self._store):
            self.remaining = remaining
            if self._is_interrupted():
                break
            if remaining and time.monotonic() > due:
                due = publish()
        self.remaining = None
        publish()
        catalogue = self.snapshot.catalogue
        if catalogue.vectors is not None and catalogue.vectors.complete:
            vectors = catalogue.vectors.with_graph(self._is_interrupted)
            catalogue = dataclasses.replace(catalogue, vectors=vectors)
            self._publish(dataclasses.replace(self.snapshot, catalogue=catalogue))

    def _keywords(self, servers: Mapping[str, Sequence[ToolT]]) -> Catalogue[ToolT]:
        """Analyse the tools that are new, and index the keywords of all."""
        if servers is self.snapshot.servers:
            return dataclasses.replace(self.snapshot.catalogue, vectors=None)
        known = {entry.tool.id: entry for group in self._entries.values() for entry in group}

        def entry_for(tool: ToolT) -> Entry[ToolT]:
            entry = known.get(tool.id)
            if entry is None or (entry.tool is not tool and entry.tool != tool):
                return indexing.analyse(tool, self._vocabulary)
            entry.tool = tool
            return entry

        # Sorted, so that ties do not depend on which server happened to start first.
        self._entries = {name: list(map(entry_for, servers[name])) for name in sorted(servers)}
        entries = [entry for group in self._entries.values() for entry in group]
        return indexing.keyword_catalogue(entries, self._vocabulary)

    def _publish(self, snapshot: Snapshot[ToolT]) -> None:
        with self._changed:
            self.snapshot = snapshot
            self._changed.notify_all()
