"""One subscription at the server for each resource that any client watches."""

import asyncio
from collections import Counter

from needleroute.upstreams import eras
from needleroute.upstreams.connection import Connection


class Watches:
    def __init__(self) -> None:
        self.uris: Counter[str] = Counter()
        self._connection: Connection | None = None
        self._running: dict[str, asyncio.Task[None]] = {}

    def add(self, uri: str) -> None:
        self.uris[uri] += 1
        self._subscribe()

    def remove(self, uri: str) -> None:
        self.uris -= Counter([uri])
        if uri not in self.uris and (task := self._running.pop(uri, None)):
            task.cancel()

    def attach(self, connection: Connection) -> None:
        """Subscribe again after a restart."""
        if not self._connection or self._connection.error or not self.uris:
            self._connection = connection
            self._running.clear()
            self._subscribe()

    def _subscribe(self) -> None:
        if (connection := self._connection) and not connection.error:
            for uri in self.uris.keys() - self._running.keys():
                self._running[uri] = connection.tasks.spawn(eras.watch_resource(connection, uri))
