"""Every server's prompts, resources or templates as one list."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from needleroute.server.readiness import Readiness
from needleroute.upstreams.pool import Pool
from needleroute.upstreams.upstream import Upstream
from needleroute.wire.protocol import Json


class Entry(NamedTuple):
    upstream: Upstream
    own_name: str
    """The name or URI that the server knows it by."""
    definition: Json


class MergedList:
    def __init__(
        self,
        pool: Pool,
        readiness: Readiness,
        key: str,
        field: str,
        rename: Callable[[str, str, bool], str],
    ) -> None:
        """`rename(server, name, clashes)` gives what clients see in each entry's `field`."""
        self._pool = pool
        self._readiness = readiness
        self._key = key
        self._field = field
        self._rename = rename
        self._entries: dict[str, Entry] | None = None

    @property
    def entries(self) -> dict[str, Entry]:
        if self._entries is None:
            self._entries = self._merge()
        return self._entries

    def invalidate(self) -> None:
        self._entries = None

    async def refresh(self) -> None:
        """Ask running servers again, since many change these lists without saying so."""
        for upstream in self._pool.upstreams.values():
            if not upstream.is_listing(self._key):
                upstream.refresh([self._key])
        await self._readiness.for_list(self._key)

    async def result(self) -> Json:
        await self.refresh()
        entries = self.entries.items()
        return {self._key: [{**entry.definition, self._field: name} for name, entry in entries]}

    def _merge(self) -> dict[str, Entry]:
        found = {
            (upstream, item[self._field]): item
            for upstream in self._pool.upstreams.values()
            if upstream.state != "failed"
            for item in upstream.listing.entries.get(self._key, ())
            if isinstance(item, dict)
            and isinstance(item.get(self._field), str)
            and isinstance(item.get("name"), str)
        }
        uses = Counter(name for _, name in found)
        return {
            self._rename(upstream.name, name, uses[name] > 1): Entry(upstream, name, item)
            for (upstream, name), item in found.items()
        }
