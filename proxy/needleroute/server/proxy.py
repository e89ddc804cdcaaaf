"""Puts the proxy together, and keeps its parts in step with the config, approvals and servers."""

import asyncio
from collections.abc import Awaitable
from pathlib import Path

from needleroute.config import Config
from needleroute.config.watch import watch_config
from needleroute.metrics.recorder import Recorder
from needleroute.routing.router import Router
from needleroute.server.audience import Audience
from needleroute.server.client import Client
from needleroute.server.dispatch import Dispatcher
from needleroute.server.exchange import Exchange
from needleroute.server.methods import Methods
from needleroute.server.prompts import Prompts
from needleroute.server.readiness import Readiness
from needleroute.server.resources import Resources
from needleroute.server.toolbox import Toolbox
from needleroute.server.tools import Tools
from needleroute.upstreams.pool import Observer, Pool
from needleroute.upstreams.upstream import Upstream
from needleroute.wire import protocol
from needleroute.wire.protocol import Json, object_at
from needleroute.wire.tasks import Tasks

_APPROVAL_POLL_SECONDS = 0.5
_STORED_CATALOGUE_SECONDS = 0.25
_HOW_TO_USE = (
    "The tools of several services are behind this server. Find one with search_tools, then run "
    "it by id with the call tool for its risk."
)


class Proxy(Observer):
    def __init__(self, config: Config, *, reference: bool, shared: bool) -> None:
        """A `shared` proxy has many clients. Otherwise servers start when the one client speaks."""
        self.config = config
        self.recorder = Recorder(config)
        self.dispatcher = Dispatcher(self._on_request, self._on_notification)
        self.pool = Pool(self)
        self._router = Router(config=config, reference=reference)
        self.toolbox = Toolbox(config, self._router, self.recorder, self._relist)
        self.readiness = Readiness(self.pool, self.toolbox, self._router)
        self._audience = Audience()
        self._tools = Tools(self.pool, self.toolbox, self.readiness, self._router, self.recorder)
        self._prompts = Prompts(self.pool, self.readiness)
        self._resources = Resources(self.pool, self.readiness)
        self._methods = Methods(
            self._tools, self._prompts, self._resources, self._audience, self._instructions
        )
        self._definitions: list[Json] = []
        self._shared = shared
        self._tasks = Tasks()
        self._configure()
        self._relist()
        if shared:
            self.pool.serve_many()

    def follow_changes(self, config_path: Path | None) -> None:
        self._tasks.spawn(self._follow_config(config_path))
        self._tasks.spawn(self._follow_approvals(self.toolbox.revision()))

    def disconnect(self, client: Client) -> None:
        self._audience.clients.discard(client)
        self._resources.unsubscribe_all(client.notify)
        for exchange in list(client.exchanges.values()):
            exchange.cancel()

    async def close(self) -> None:
        self._tasks.cancel()
        await self.dispatcher.drain(0)
        await asyncio.gather(
            self.pool.close(),
            asyncio.to_thread(self.recorder.close),
            asyncio.to_thread(self._router.close),
        )

    async def listed(self, upstream: Upstream, key: str) -> None:
        if self.pool.upstreams.get(upstream.name) is not upstream:
            return  # It has just left the config.
        self._forget_merged_lists()
        if key != "tools":
            self._audience.list_changed("prompts" if key == "prompts" else "resources")
            return
        before = self._definitions
        await self.toolbox.admit(upstream)
        was_announced = "tools" in upstream.lists.fetching
        if was_announced and self.config.mode == "direct" and self._definitions is before:
            self._audience.list_changed("tools")

    def withdrawn(self, upstream: Upstream) -> None:
        if self.pool.upstreams.get(upstream.name) is not upstream:
            return
        if self.toolbox.has(upstream.name):
            for kind in ("prompts", "resources"):
                if upstream.listing.entries.get(kind):
                    self._audience.list_changed(kind)
        self.toolbox.withdraw(upstream.name)

    def state_changed(self) -> None:
        self._forget_merged_lists()

    def resource_updated(self, upstream: Upstream, params: Json) -> None:
        self._resources.updated(upstream, params)

    def _on_request(self, exchange: Exchange) -> Awaitable[Json]:
        work = self._methods.run(exchange)
        is_handshake = exchange.method == "initialize"
        is_first = self.pool.sole_client is None and exchange.method != "ping"
        if not self._shared and (is_handshake or is_first):
            declared = object_at(exchange.params, "capabilities")
            capabilities = declared if is_handshake else exchange.capabilities
            self.pool.serve_one(exchange.client, modern=exchange.modern, capabilities=capabilities)
            self.readiness.restart_clock()
        return work

    def _on_notification(self, client: Client, method: str) -> None:
        if method == "notifications/initialized":
            client.initialized = True
            self._audience.clients.add(client)
        elif method == protocol.ROOTS_CHANGED and not self._shared:
            for upstream in self.pool.upstreams.values():
                upstream.roots_changed()

    async def _instructions(self) -> str:
        """A listed tool is called without a search, so its server's instructions go here."""
        paragraphs = [_HOW_TO_USE] if self.config.mode == "search" else []
        if self.config.mode == "direct" or self.config.gating.always_include:
            upstreams = self.pool.upstreams.values()
            await self.pool.wait_until(
                lambda: all(u.is_restored for u in upstreams), _STORED_CATALOGUE_SECONDS
            )
            servers = dict.fromkeys(tool.server for tool in self.toolbox.listed.values())
            found = self.toolbox.instructions(servers)
            paragraphs += [f"{server}: {text}" for server, text in found.items()]
        return "\n\n".join(paragraphs)

    def _configure(self) -> None:
        self.dispatcher.max_in_flight = self.config.server.max_calls_in_flight
        self._tools.configure(self.config)
        self._prompts.configure(self.config)
        self.pool.configure(self.config)

    def _relist(self) -> None:
        if (definitions := self._tools.definitions()) != self._definitions:
            self._definitions = definitions
            self.recorder.set_listing(definitions)
            self._audience.list_changed("tools")

    def _forget_merged_lists(self) -> None:
        for merged in (self._prompts.merged, self._resources.merged, self._resources.templates):
            merged.invalidate()

    async def _follow_config(self, path: Path | None) -> None:
        async for config in watch_config(path, self.config):
            self.config = config
            self._router.reconfigure(self.config)
            self.recorder.reconfigure(self.config)
            self._configure()
            self.readiness.restart_clock()
            await self.toolbox.apply(self.config)

    async def _follow_approvals(self, seen: str) -> None:
        while True:
            await asyncio.sleep(_APPROVAL_POLL_SECONDS)
            if (revision := self.toolbox.revision()) != seen:
                seen = revision
                await self.toolbox.apply(self.config)
