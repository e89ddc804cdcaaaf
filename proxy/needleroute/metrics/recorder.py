"""Records searches, routes and calls. Callers only queue; a thread counts and writes."""

from __future__ import annotations

import json
import logging
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from needleroute.config import Config
from needleroute.metrics import store
from needleroute.metrics.prometheus import Counters
from needleroute.metrics.store import Event
from needleroute.metrics.tokens import definition_tokens, text_tokens
from needleroute.policy.tool import Tool
from needleroute.stores.sqlite import StoreError

if TYPE_CHECKING:
    from needleroute.routing.results import Decision, SearchResult

logger = logging.getLogger(__name__)

MAX_QUEUED = 100_000
MAX_STORED_CHARACTERS = 10_000
_BATCH_S = 0.1
_PRUNE_EVERY_S = 3600


class Recorder:
    """Safe from any thread. No `record_` method waits for the disk or raises because of it."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._catalogue = _Catalogue()
        self._queue: deque[tuple[Event, _Catalogue]] = deque()
        self._counters = Counters()
        self._unwritten: list[Event] = []
        self._dropped = 0
        self._counting = threading.Lock()
        self._wake = threading.Event()
        self._closing = threading.Event()
        self._writer = threading.Thread(target=self._run, name="metrics", daemon=True)
        self._writer.start()

    def reconfigure(self, config: Config) -> None:
        self._config = config

    def set_tools(self, server: str, tools: Sequence[Tool]) -> None:
        """Say which tools a server has now (none removes it): the baseline for tokens saved."""
        servers = {**self._catalogue.servers, server: _Definitions([t.definition for t in tools])}
        if not tools:
            del servers[server]
        self._catalogue = _Catalogue(servers, self._catalogue.listing)

    def set_listing(self, definitions: Sequence[Mapping[str, Any]]) -> None:
        """Say what the proxy's own `tools/list` holds, which counts against the saving."""
        self._catalogue = _Catalogue(self._catalogue.servers, _Definitions(definitions))

    def record_search(
        self, query: str, result: SearchResult, latency_ms: float, answer_characters: int
    ) -> None:
        top = result.hits[0].tool.id if result.hits else None
        self._record(
            Event(
                *(time.time(), "search", "ok", latency_ms, top, result.confidence),
                tokens_used=text_tokens(answer_characters),
                request=self._if_opted_in(query),
            )
        )

    def record_route(
        self, request: str, decision: Decision, latency_ms: float, answer_characters: int
    ) -> None:
        usage = decision.usage
        self._record(
            Event(
                *(time.time(), "route", decision.decided_by, latency_ms),
                tool=decision.tool.id if decision.tool else None,
                confidence=decision.confidence,
                cause=decision.cause,
                tokens_used=text_tokens(answer_characters),
                escalation_tokens=usage.input_tokens + usage.output_tokens if usage else 0,
                cost_usd=(usage.cost_usd or 0.0) if usage else 0.0,
                request=self._if_opted_in(request),
                arguments=self._if_opted_in(decision.arguments),
            )
        )

    def record_call(
        self, tool: Tool, latency_ms: float, *, ok: bool, query: str | None = None
    ) -> None:
        """`query` is the same client's latest search, if that search returned this tool."""
        outcome, request = "ok" if ok else "error", self._if_opted_in(query)
        self._record(Event(time.time(), "call", outcome, latency_ms, tool.id, request=request))

    def prometheus_text(self) -> str:
        self._count()
        tools = {name: len(server.items) for name, server in self._catalogue.servers.items()}
        with self._counting:
            return self._counters.text(tools, self._dropped)

    def close(self) -> None:
        """Write what is queued, and stop."""
        self._closing.set()
        self._wake.set()
        self._writer.join()

    def _if_opted_in(self, value: object) -> str | None:
        if value is None or not self._config.metrics.store_requests:
            return None
        text = value if isinstance(value, str) else json.dumps(value)
        return text[:MAX_STORED_CHARACTERS].encode(errors="replace").decode()

    def _record(self, event: Event) -> None:
        if len(self._queue) >= MAX_QUEUED:
            self._dropped += 1
            return
        self._queue.append((event, self._catalogue))
        if not self._wake.is_set():
            self._wake.set()

    def _count(self) -> None:
        with self._counting:
            for _ in range(len(self._queue)):
                event, catalogue = self._queue.popleft()
                if event.kind != "call":
                    event = event._replace(
                        tokens_baseline=catalogue.tokens,
                        tokens_used=event.tokens_used + catalogue.listing.tokens,
                    )
                self._counters.add(event)
                self._unwritten.append(event)

    def _run(self) -> None:
        writer = _Writer()
        closing = False
        while not closing:
            self._wake.wait()
            self._closing.wait(_BATCH_S)
            self._wake.clear()
            closing = self._closing.is_set()
            self._count()
            with self._counting:
                events, self._unwritten = self._unwritten, []
            if events and self._config.metrics.enabled and not writer.write(self._config, events):
                self._dropped += len(events)
        writer.close()


class _Definitions:
    """Counts its tokens on first use, which is off the hot path."""

    def __init__(self, items: Sequence[Mapping[str, Any]] = ()) -> None:
        self.items = items

    @cached_property
    def tokens(self) -> int:
        return definition_tokens(self.items)


@dataclass(frozen=True)
class _Catalogue:
    """The tools as they were when an event happened."""

    servers: Mapping[str, _Definitions] = field(default_factory=dict)
    listing: _Definitions = field(default_factory=_Definitions)

    @cached_property
    def tokens(self) -> int:
        return sum(server.tokens for server in self.servers.values())


class _Writer:
    """Appends batches, prunes old rows, and reopens the database after a failure."""

    def __init__(self) -> None:
        self._database: sqlite3.Connection | None = None
        self._path: Path | None = None
        self._prune_at = 0.0
        self._failing = False

    def write(self, config: Config, events: Sequence[Event]) -> bool:
        path, now = store.database_path(config), time.time()
        try:
            if self._database is None or path != self._path:
                self.close()
                self._database, self._path = store.open_database(path), path
            if now >= self._prune_at:
                store.delete_before(self._database, now - config.metrics.retention_days * 86400)
                self._prune_at = now + _PRUNE_EVERY_S
            store.append(self._database, events)
        except (StoreError, sqlite3.Error) as error:
            if not self._failing:
                logger.warning("metrics are not being stored: %s", error)
            self._failing = True
            self.close()
            return False
        self._failing = False
        return True

    def close(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None
