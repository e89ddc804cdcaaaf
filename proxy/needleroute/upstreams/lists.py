"""Keeps a running server's lists up to date."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from needleroute.config.upstreams import UpstreamConfig
from needleroute.upstreams.connection import Connection
from needleroute.upstreams.environment import hide_secrets
from needleroute.upstreams.errors import UpstreamError
from needleroute.upstreams.listing import Listing, save_listing
from needleroute.wire.protocol import METHOD_NOT_FOUND, Json, RpcError
from needleroute.wire.tasks import Tasks

logger = logging.getLogger(__name__)

MAX_ENTRIES = 200_000
_PAUSE_SECONDS = 0.05

LIST_METHODS = {
    "tools": "tools/list",
    "prompts": "prompts/list",
    "resources": "resources/list",
    "resourceTemplates": "resources/templates/list",
}
"""Each list's key in its result, and the method that fetches it."""


class Fetch(NamedTuple):
    task: asyncio.Task[None]
    started_at: float


class Lists:
    """However many change notices arrive, each list has one fetch running and one waiting."""

    def __init__(
        self,
        config: UpstreamConfig,
        on_change: Callable[[str], Awaitable[None]],
        on_fetched: Callable[[], None],
    ) -> None:
        self.listing = Listing()
        self.fetching: dict[str, Fetch] = {}
        self._config = config
        self._on_change = on_change
        self._on_fetched = on_fetched
        self._outdated: dict[str, Connection] = {}
        self._announced: set[str] = set()
        self._saving = asyncio.Lock()
        self._fetches = Tasks()
        self._saves = Tasks()

    def update(self, **changes: Any) -> None:
        self.listing = replace(self.listing, **changes)
        self._saves.spawn(self._save())

    def refresh(self, connection: Connection, keys: Iterable[str], announced: bool = False) -> None:
        """What the server `announced` counts as a change even if the entries are the same."""
        for key in keys:
            if announced:
                self._announced.add(key)
            self._outdated[key] = connection
            if key not in self.fetching:
                task = self._fetches.spawn(self._keep_fetching(key))
                self.fetching[key] = Fetch(task, time.monotonic())

    async def close(self) -> None:
        self._fetches.cancel()
        await self._saves.wait()

    async def _keep_fetching(self, key: str) -> None:
        try:
            while connection := self._outdated.pop(key, None):
                await self._fetch(connection, key)
                if key in self._outdated:
                    await asyncio.sleep(_PAUSE_SECONDS)
        finally:
            del self.fetching[key]
            self._on_fetched()

    async def _fetch(self, connection: Connection, key: str) -> None:
        announced = key in self._announced
        self._announced.discard(key)
        try:
            entries = await fetch_list(connection, key)
        except UpstreamError as error:
            if not connection.error:
                logger.warning("%s %s", self._config.name, hide_secrets(str(error), self._config))
            return
        if differs := entries != self.listing.entries.get(key, []):
            self.update(entries={**self.listing.entries, key: entries})
        if differs or announced:
            await self._on_change(key)

    async def _save(self) -> None:
        listing = self.listing
        async with self._saving:
            if listing is self.listing:  # Otherwise a later save is queued.
                await asyncio.to_thread(save_listing, self._config, listing)


async def fetch_list(connection: Connection, key: str) -> list[Any]:
    method = LIST_METHODS[key]
    # Tools are asked for regardless, since some servers forget to declare them.
    if key != "tools" and method.partition("/")[0] not in connection.capabilities:
        return []
    entries: list[Any] = []
    cursors: set[str] = set()
    params: Json = {}
    while True:
        try:
            page = await connection.request(method, params)
        except RpcError as error:
            if error.code == METHOD_NOT_FOUND:
                return entries
            raise UpstreamError(f"answered {method} with an error: {error}") from error
        if not isinstance(page.get(key), list):
            raise UpstreamError(f"answered {method} without a list of {key}")
        entries += page[key]
        if len(entries) + len(cursors) > MAX_ENTRIES:
            raise UpstreamError(f"lists more than {MAX_ENTRIES:,} {key}")
        cursor = page.get("nextCursor")
        if not cursor or not isinstance(cursor, str) or cursor in cursors:
            return entries
        cursors.add(cursor)
        params = {"cursor": cursor}
