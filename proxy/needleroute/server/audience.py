"""Who hears about changes: legacy clients always, modern ones through `subscriptions/listen`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from needleroute.server.client import Client
from needleroute.wire.protocol import LIST_CHANGED, Json

Notify = Callable[[str, Json], None]


class Audience:
    def __init__(self) -> None:
        self.clients: set[Client] = set()
        self._streams: dict[Notify, Json] = {}

    def list_changed(self, kind: str) -> None:
        for client in self.clients:
            client.notify(LIST_CHANGED[kind])
        for notify, wanted in self._streams.items():
            if wanted.get(f"{kind}ListChanged"):
                notify(LIST_CHANGED[kind], {})

    @contextmanager
    def listening(self, notify: Notify, wanted: Json) -> Iterator[None]:
        self._streams[notify] = wanted
        try:
            yield
        finally:
            del self._streams[notify]
