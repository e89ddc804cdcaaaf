"""Supervises one configured server: starts it, restarts it with back-off, stops it when idle."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from needleroute.config.upstreams import UpstreamConfig
from needleroute.upstreams import eras
from needleroute.upstreams.connection import Connection
from needleroute.upstreams.environment import hide_secrets
from needleroute.upstreams.errors import LoginRequiredError, NotSentError, UpstreamError
from needleroute.upstreams.link import Caller, Listener
from needleroute.upstreams.listing import Listing, load_listing, settings_hash
from needleroute.upstreams.lists import LIST_METHODS, Lists
from needleroute.upstreams.starting import Backoff, start
from needleroute.upstreams.watches import Watches
from needleroute.wire import protocol
from needleroute.wire.protocol import Json
from needleroute.wire.tasks import Tasks

if TYPE_CHECKING:
    from needleroute.upstreams.pool import Pool

logger = logging.getLogger(__name__)

_PATIENCE_SECONDS = 2.0
"""A call waits for a restart that is due this soon, and is refused otherwise."""
_LINGER_SECONDS = 2.0
"""How long a lazy server runs when it was started only to be listed."""
_DRAIN_POLL_SECONDS = 0.1
_MAX_ERROR_LENGTH = 1200

State = Literal["idle", "connecting", "ready", "failed"]


class Upstream:
    """A server that speaks both eras gets one connection for each era in which it is called,
    since its tools may behave differently in the two. Any other server gets one, bridged."""

    def __init__(self, config: UpstreamConfig, pool: "Pool", *, lazy: bool) -> None:
        self.config = config
        self.name = config.name
        self.state: State = "connecting"
        self.is_restored = False
        """Whatever was stored about it has been loaded and admitted."""
        self.lists = Lists(config, partial(pool.observer.listed, self), pool.signal_change)
        self.watches = Watches()
        self._pool = pool
        self._lazy = lazy
        self._tasks = Tasks()
        self._closing = Tasks()
        self._connections: dict[bool, Connection] = {}
        self._only_era = {"legacy": False, "modern": True}.get(config.protocol)
        self._opening = self._tasks.spawn(self._begin())
        self._backoff = Backoff()
        self._is_closed = False

    @property
    def listing(self) -> Listing:
        return self.lists.listing

    @property
    def sole_client(self) -> Listener | None:
        return self._pool.sole_client

    def is_listing(self, key: str) -> bool:
        return self.state == "connecting" or key in self.lists.fetching

    def ready_connection(self, modern: bool) -> Connection | None:
        return self._connections.get(self._era_for(modern))

    async def connect(self, modern: bool) -> Connection:
        """Return a connection for a client of this era, once the tools are listed and admitted."""
        while (connection := self.ready_connection(modern)) is None:
            if self._backoff.remaining <= _PATIENCE_SECONDS and not self._is_closed:
                if self._opening.done():
                    self._opening = self._tasks.spawn(self._open(modern))
                await asyncio.wait([self._opening])
            if self.state == "failed":
                raise self.unavailable()
        return connection

    async def forward(
        self,
        method: str,
        params: Json,
        caller: Caller,
        *,
        check: Callable[[], Mapping[str, Any]] = dict,
        finish_rounds: bool = False,
    ) -> Json:
        """Run a client's request at most once.

        `check` runs once the server is connected. It may refuse, or give the tool's input schema.
        """
        may_resend = True
        while True:
            connection = self.ready_connection(caller.modern) or await self.connect(caller.modern)
            schema = check()
            connection.users += 1
            try:
                if connection.modern:
                    call = eras.call_modern(
                        connection, method, params, caller, schema, finish_rounds
                    )
                else:
                    shared = self._pool.sole_client is None
                    call = eras.call_legacy(connection, method, params, caller, shared)
                result = await call
            except NotSentError as error:
                if not may_resend:
                    raise self._explain("The call was not sent", error) from error
                may_resend = False
                self._retire(connection)
            except UpstreamError as error:
                raise self._explain(
                    "The call may have run, so it was not repeated", error
                ) from error
            else:
                self._backoff.proved_healthy()
                return result
            finally:
                connection.users -= 1
                connection.last_used = time.monotonic()

    def unavailable(self) -> UpstreamError:
        return self._explain("The call was not sent", self.listing.error or "was stopped")

    def refresh(self, keys: Iterable[str]) -> None:
        """Fetch these lists again, if the server is running."""
        if self._connections:
            self.lists.refresh(next(reversed(self._connections.values())), keys)

    def wake(self) -> None:
        self._tasks.spawn(self._reconnect())

    def roots_changed(self) -> None:
        if connection := self._connections.get(False):
            connection.notify(protocol.ROOTS_CHANGED)

    async def close(self, *, drain: bool = False) -> None:
        """Stop the server, with `drain` after the calls under way."""
        self.state, self._is_closed = "failed", True
        self._tasks.cancel()
        for connection in list(self._connections.values()):
            self._retire(connection, drain=drain)
        await self._tasks.wait()
        await self.lists.close()
        await self._closing.wait()

    def changed(self, connection: Connection, method: str, params: Json) -> None:
        if method == protocol.RESOURCE_UPDATED:
            self._pool.observer.resource_updated(self, params)
        elif connection not in self._connections.values():
            connection.missed_changes |= method == protocol.LIST_CHANGED["tools"]
        else:
            kind = method.split("/")[1]
            keys = [key for key, name in LIST_METHODS.items() if name.startswith(kind)]
            self.lists.refresh(connection, keys, announced=True)

    def lost(self, connection: Connection, error: UpstreamError) -> None:
        if self._connections.get(connection.modern) is connection:
            self._retire(connection)
            if not self._connections:
                self._fail(error)

    def _era_for(self, modern: bool) -> bool:
        return modern if self._only_era is None else self._only_era

    async def _begin(self) -> None:
        self.lists.listing = await asyncio.to_thread(load_listing, self.config)
        is_fresh = self.listing.is_fresh_for(self.config)
        if is_fresh:
            await self._pool.observer.listed(self, "tools")
        self.is_restored = True
        self._enter("idle" if is_fresh and self._lazy else "connecting")
        if self.state == "connecting":
            await self._open(await self._pool.preferred_era())

    async def _open(self, modern: bool) -> None:
        await self._backoff.wait()
        if self.state == "idle":
            self._enter("connecting")
        modern, pool, connection = self._era_for(modern), self._pool, None
        create = partial(Connection, self.config, pool.max_message_mb, self)
        try:
            async with pool.start_slot():
                connection, tools = await start(
                    create, self._retire, modern, pool.client_capabilities
                )
            if connection.modern != modern:
                self._only_era = connection.modern
            if connection.modern not in self._connections:
                await self._adopt(connection, tools)
        except Exception as error:  # Whatever went wrong costs this server only.
            if self._connections:  # A second copy may clash with the first, so bridge instead.
                self._only_era = next(iter(self._connections))
            else:
                pool.observer.withdrawn(self)
                is_explained = isinstance(error, UpstreamError)
                self._fail(error if is_explained else UpstreamError(f"cannot start: {error!r}"))
        finally:
            if connection and connection not in self._connections.values():
                self._retire(connection)

    async def _adopt(self, connection: Connection, tools: list[Any]) -> None:
        if tools == self.listing.tools:
            tools = self.listing.tools  # The index holds this copy, so keep no second one.
        self.lists.update(
            entries={**self.listing.entries, "tools": tools},
            capabilities=connection.capabilities,
            instructions=connection.instructions,
            listed_at=time.time(),
            settings=settings_hash(self.config),
            error=None,
            needs_login=False,
        )
        await self._pool.observer.listed(self, "tools")
        if connection.error:
            raise connection.error
        self._backoff.started()
        unused = [other for other in self._connections.values() if not self._is_used(other)]
        self._connections[connection.modern] = connection
        for other in unused:
            self._retire(other)
        connection.tasks.spawn(self._stop_when_idle(connection))
        self.watches.attach(connection)
        self.refresh(key for key in LIST_METHODS if key != "tools" or connection.missed_changes)
        self._enter("ready")
        logger.info("%s is ready with %d tools", self.name, len(tools))

    def _is_used(self, connection: Connection) -> bool:
        may_hold_state = connection.last_used is not None and not self.config.stateless
        return may_hold_state or bool(connection.users or self.watches.uris)

    async def _stop_when_idle(self, connection: Connection) -> None:
        timeout = self.config.idle_timeout
        wait = min(timeout, _LINGER_SECONDS) if self._lazy else timeout
        while wait > 0 or self._is_used(connection):
            await asyncio.sleep(wait if wait > 0 else timeout)
            self._backoff.proved_healthy()
            wait = connection.last_used + timeout - time.monotonic() if connection.last_used else 0
        self._retire(connection)

    def _retire(self, connection: Connection, *, drain: bool = True) -> None:
        async def close() -> None:
            while drain and connection.users and not connection.error:
                await asyncio.sleep(_DRAIN_POLL_SECONDS)
            await connection.close()

        if self._connections.get(connection.modern) is connection:
            del self._connections[connection.modern]
            if not self._connections and self.state == "ready":
                self._enter("idle")
        self._closing.spawn(close())

    def _fail(self, error: Exception) -> None:
        text = hide_secrets(str(error), self.config)[:_MAX_ERROR_LENGTH]
        if text != self.listing.error or self.state != "failed":
            logger.warning("%s %s", self.name, text)
            self.lists.update(error=text, needs_login=isinstance(error, LoginRequiredError))
        self._backoff.failed()
        self._enter("failed")
        self.wake()

    async def _reconnect(self) -> None:
        await self._backoff.wait(or_login=self.listing.needs_login)
        if not self._connections:
            with suppress(UpstreamError):
                await self.connect(await self._pool.preferred_era())

    def _explain(self, outcome: str, reason: object) -> UpstreamError:
        return UpstreamError(f"{outcome}: {self.name} {hide_secrets(str(reason), self.config)}")

    def _enter(self, state: State) -> None:
        self.state = state
        self._pool.signal_change()
