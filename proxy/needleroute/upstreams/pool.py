"""All configured servers, and what they share."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from needleroute.config import Config
from needleroute.upstreams.link import Listener
from needleroute.upstreams.upstream import Upstream
from needleroute.wire.protocol import QUESTION_CAPABILITIES, Json
from needleroute.wire.tasks import Tasks

MAX_STARTING = 8
_SLOT_SECONDS = 2.0


class Observer:
    """Hears what the servers offer. This one ignores it."""

    async def listed(self, upstream: Upstream, key: str) -> None:
        """One of the server's lists has new entries. Calls wait until this returns."""

    def withdrawn(self, upstream: Upstream) -> None:
        """The server cannot be started, or has left the config."""

    def state_changed(self) -> None:
        pass

    def resource_updated(self, upstream: Upstream, params: Json) -> None:
        pass


class Pool:
    def __init__(self, observer: Observer) -> None:
        self.observer = observer
        self.upstreams: dict[str, Upstream] = {}
        self.max_message_mb = 0
        self.sole_client: Listener | None = None
        self.client_capabilities: Json = {}
        self._modern = True
        self._introduced = asyncio.Event()
        self._change = asyncio.Event()
        self._slots = asyncio.Semaphore(MAX_STARTING)
        self._tasks = Tasks()

    def configure(self, config: Config) -> None:
        """Start new and changed servers, and leave the others running."""
        self.max_message_mb = config.server.max_message_mb
        wanted = [server for server in config.upstream_servers if not server.disabled]
        for upstream in self.upstreams.values():
            if upstream.config not in wanted:
                self.observer.withdrawn(upstream)
                self._tasks.spawn(upstream.close(drain=True))
        kept = {name: u for name, u in self.upstreams.items() if u.config in wanted}
        crowded = len(wanted) > config.server.eager_servers
        self.upstreams = {
            server.name: kept.get(server.name)
            or Upstream(server, self, lazy=crowded if server.lazy is None else server.lazy)
            for server in wanted
        }
        self.signal_change()

    def serve_one(self, client: Listener, *, modern: bool, capabilities: Json) -> None:
        """Let servers start, showing them the era and the abilities of the only client."""
        self.sole_client, self._modern = client, modern
        known = QUESTION_CAPABILITIES.values()
        self.client_capabilities = {k: v for k, v in capabilities.items() if k in known}
        self._introduced.set()

    def serve_many(self) -> None:
        """Let servers start. Roots are not offered, as one client's would bind all the others."""
        self.client_capabilities = {"elicitation": {"form": {}, "url": {}}, "sampling": {}}
        self._introduced.set()

    async def preferred_era(self) -> bool:
        await self._introduced.wait()
        return self._modern

    @asynccontextmanager
    async def start_slot(self) -> AsyncIterator[None]:
        """Spread start-ups over time. A slow one gives up its slot, so that it delays nobody."""
        await self._slots.acquire()
        loop = asyncio.get_running_loop()
        held = loop.create_future()
        held.add_done_callback(lambda _: self._slots.release())
        loop.call_later(_SLOT_SECONDS, held.cancel)
        try:
            yield
        finally:
            held.cancel()

    def signal_change(self) -> None:
        self.observer.state_changed()
        self._change.set()
        self._change = asyncio.Event()

    async def wait_until(self, condition: Callable[[], object], timeout: float | None) -> None:
        """Return when the condition holds after some change, or when the time is up."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not condition():
                    await self._change.wait()

    async def close(self) -> None:
        self._tasks.cancel()  # The guardian ends servers that are still draining.
        await asyncio.gather(*(upstream.close() for upstream in self.upstreams.values()))
        await self._tasks.wait()
