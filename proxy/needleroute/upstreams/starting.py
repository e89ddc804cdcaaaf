"""One attempt to start a server, and how long to wait before the next."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import Any

from needleroute.upstreams import eras
from needleroute.upstreams.connection import Connection
from needleroute.upstreams.errors import NotSentError, UpstreamError
from needleroute.upstreams.listing import logins_folder
from needleroute.upstreams.lists import fetch_list
from needleroute.wire.protocol import Json, RpcError

FIRST_BACKOFF_SECONDS = 0.1
MAX_BACKOFF_SECONDS = 60.0
_LOGIN_POLL_SECONDS = 0.5


async def start(
    create: Callable[[], Connection],
    discard: Callable[[Connection], None],
    modern: bool,
    capabilities: Json,
) -> tuple[Connection, list[Any]]:
    """Return a connection that has shaken hands, and its tools."""
    connection, probing = create(), False
    config = connection.config
    try:
        async with asyncio.timeout(config.connect_timeout):
            await connection.open()
            probing = modern and bool(config.command) and config.protocol == "auto"
            await eras.shake_hands(connection, modern, capabilities)
            probing = False
            connection.tasks.spawn(eras.watch_lists(connection))
            await asyncio.sleep(0)  # Listen before listing, so that no change falls between.
            return connection, await fetch_list(connection, "tools")
    except BaseException as error:
        discard(connection)
        if isinstance(error, NotSentError) and connection.error:
            error = connection.error
        if isinstance(error, TimeoutError):
            raise UpstreamError(
                f"timed out: not ready after {config.connect_timeout:g} s"
            ) from None
        if isinstance(error, RpcError):
            raise UpstreamError(f"refused the handshake: {error}") from error
        if isinstance(error, UpstreamError) and probing:
            # Some legacy servers exit when anything comes before `initialize`.
            return await start(create, discard, False, capabilities)
        raise error


class Backoff:
    def __init__(self) -> None:
        self._pause = FIRST_BACKOFF_SECONDS
        self._until = 0.0

    @property
    def remaining(self) -> float:
        return max(0, self._until - time.monotonic())

    def failed(self) -> None:
        self._until = time.monotonic() + self._pause
        self._pause = min(2 * self._pause, MAX_BACKOFF_SECONDS)

    def started(self) -> None:
        self._until = 0

    def proved_healthy(self) -> None:
        """Starting is no proof: a server that dies just after must still back off."""
        self._pause = FIRST_BACKOFF_SECONDS

    async def wait(self, *, or_login: bool = False) -> None:
        """With `or_login`, a change to the stored tokens ends the wait."""
        seen = _last_login() if or_login else None
        while self.remaining:
            await asyncio.sleep(min(self.remaining, _LOGIN_POLL_SECONDS if or_login else math.inf))
            if or_login and _last_login() != seen:
                self._until = 0


def _last_login() -> int:
    try:
        return max(path.stat().st_mtime_ns for path in logins_folder().iterdir())
    except (OSError, ValueError):
        return 0
