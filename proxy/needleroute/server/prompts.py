"""Upstream prompts, under the same kind of names as tools."""

from needleroute.config import Config
from needleroute.policy.ids import ToolIds
from needleroute.server.exchange import Exchange
from needleroute.server.merged import Entry, MergedList
from needleroute.server.readiness import Readiness
from needleroute.upstreams.pool import Pool
from needleroute.wire.protocol import INVALID_PARAMS, Json, RpcError


class Prompts:
    def __init__(self, pool: Pool, readiness: Readiness) -> None:
        self.merged = MergedList(pool, readiness, "prompts", "name", self._rename)
        self._ids = ToolIds(())
        self._prefix = True

    def configure(self, config: Config) -> None:
        self._ids = ToolIds(server.name for server in config.upstream_servers)
        self._prefix = config.prefix or config.mode != "direct"

    async def get(self, exchange: Exchange) -> Json:
        entry = await self.find(exchange.params.get("name"))
        params = {**exchange.params, "name": entry.own_name}
        return await entry.upstream.forward("prompts/get", params, exchange)

    async def find(self, name: object) -> Entry:
        if isinstance(name, str):
            if name not in self.merged.entries:
                await self.merged.refresh()
            if entry := self.merged.entries.get(name):
                return entry
        raise RpcError.of(INVALID_PARAMS, f"Unknown prompt {str(name)[:100]!r}")

    def _rename(self, server: str, name: str, clashes: bool) -> str:
        return self._ids(server, name) if self._prefix or clashes else name
