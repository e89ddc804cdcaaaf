"""Short, bounded waits for servers and indexing that are about to be ready."""

import asyncio
import time
from collections.abc import Callable

from needleroute.routing.router import Router
from needleroute.server.toolbox import Toolbox
from needleroute.upstreams.pool import Pool

START_SECONDS = 3.0
"""How long after start-up a partial answer is held back in the hope of a whole one."""
EMPTY_START_SECONDS = 10.0
"""The same for an answer that would be empty, or for a list that clients fetch only once."""
CHANGE_SECONDS = 1.0
_POLL_SECONDS = 0.005


class Readiness:
    def __init__(self, pool: Pool, toolbox: Toolbox, router: Router) -> None:
        self._pool = pool
        self._toolbox = toolbox
        self._router = router
        self._started_at = time.monotonic()
        self._was_ready = False

    def restart_clock(self) -> None:
        self._started_at = time.monotonic()

    def start_up_left(self) -> float:
        return max(0, self._started_at + EMPTY_START_SECONDS - time.monotonic())

    def listing(self, key: str = "tools") -> list[str]:
        """The servers that are connecting, or fetching this list."""
        return [name for name, u in self._pool.upstreams.items() if u.is_listing(key)]

    def has_been_ready(self) -> bool:
        """For a load balancer: a later re-index, or one server that hangs, does not undo it."""
        is_overdue = not self.start_up_left()
        self._was_ready |= (is_overdue or not self._unknown_servers()) and self._is_indexed()
        return self._was_ready

    async def for_search(self) -> None:
        await self._for_announced_changes()
        latest = time.monotonic() + self.start_up_left() + CHANGE_SECONDS  # If changes keep coming.
        while time.monotonic() < min(latest, self._search_deadline()) and not self._is_ready():
            await asyncio.sleep(_POLL_SECONDS)

    async def for_list(self, key: str) -> None:
        await self._until(lambda: not self._unknown_servers(), EMPTY_START_SECONDS)
        await self._until(lambda: not self.listing(key), START_SECONDS)
        await self._for_announced_changes(key)

    def _is_ready(self) -> bool:
        return not self._unknown_servers() and self._is_indexed()

    def _unknown_servers(self) -> bool:
        return not all(map(self._toolbox.has, self.listing()))

    def _is_indexed(self) -> bool:
        return not self._router.pending and self._router.wait(0)

    def _search_deadline(self) -> float:
        patience = START_SECONDS if self._toolbox.by_id else EMPTY_START_SECONDS
        return max(self._started_at + patience, self._toolbox.changed_at + CHANGE_SECONDS)

    async def _until(self, condition: Callable[[], bool], seconds_after_start: float) -> None:
        if (left := self._started_at + seconds_after_start - time.monotonic()) > 0:
            await self._pool.wait_until(condition, left)

    async def _for_announced_changes(self, key: str = "tools") -> None:
        """A server that never answers delays requests only in the first moments of the fetch."""
        for upstream in list(self._pool.upstreams.values()):
            if fetch := upstream.lists.fetching.get(key):
                left = fetch.started_at + CHANGE_SECONDS - time.monotonic()
                await asyncio.wait([fetch.task], timeout=max(0, left))
