"""The state and the tools of every server, for commands that do not serve."""

import asyncio
from dataclasses import dataclass
from typing import Any, Literal

from needleroute.config import Config
from needleroute.config.upstreams import UpstreamConfig
from needleroute.upstreams.listing import Listing, load_listing

_OTHER_LISTS_SECONDS = 2.0


@dataclass(frozen=True)
class ServerReport:
    name: str
    state: Literal["ready", "failed", "unknown", "disabled"]
    definitions: list[Any]
    """As the server sent them, unchecked. Empty unless it is ready."""
    error: str | None = None
    """Goes on from the server's name: "exited with status 1"."""
    needs_login: bool = False
    instructions: str = ""


def survey(config: Config) -> list[ServerReport]:
    """Connect to every server once, store what it lists, and stop it."""
    listings = asyncio.run(_visit(config))
    return [_report(s, listings.get(s.name, Listing())) for s in config.upstream_servers]


def stored_reports(config: Config) -> list[ServerReport]:
    """What the last survey or proxy found, without starting anything."""
    return [_report(server, load_listing(server)) for server in config.upstream_servers]


async def _visit(config: Config) -> dict[str, Listing]:
    from needleroute.upstreams.pool import Observer, Pool
    from needleroute.upstreams.upstream import Upstream

    async def visit(upstream: Upstream) -> Listing:
        await pool.wait_until(lambda: upstream.state != "connecting", None)
        await pool.wait_until(lambda: not upstream.lists.fetching, _OTHER_LISTS_SECONDS)
        listing = upstream.listing
        await upstream.close()
        return listing

    servers = tuple(s.model_copy(update={"lazy": False}) for s in config.upstream_servers)
    pool = Pool(Observer())
    pool.configure(config.model_copy(update={"upstream_servers": servers}))
    pool.serve_many()
    try:
        listings = await asyncio.gather(*map(visit, pool.upstreams.values()))
    finally:
        await pool.close()
    return dict(zip(pool.upstreams, listings, strict=True))


def _report(server: UpstreamConfig, listing: Listing) -> ServerReport:
    if server.disabled:
        return ServerReport(server.name, "disabled", [])
    if listing.error:
        return ServerReport(server.name, "failed", [], listing.error, listing.needs_login)
    if not listing.listed_at:
        return ServerReport(server.name, "unknown", [])
    return ServerReport(server.name, "ready", listing.tools, instructions=listing.instructions)
