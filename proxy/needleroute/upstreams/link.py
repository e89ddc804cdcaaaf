"""What a connection needs from a transport, and from the client on whose behalf it calls."""

from collections.abc import Mapping
from typing import Any, Protocol

from needleroute.upstreams.errors import UpstreamError
from needleroute.wire.protocol import Json, RequestId


class Receiver(Protocol):
    def receive(self, message: Json) -> None: ...

    def fail(self, request_id: RequestId, error: UpstreamError) -> None:
        """One request will get no answer."""

    def lose(self, error: UpstreamError) -> None:
        """The link is gone."""


class Link(Protocol):
    async def open(self) -> None: ...

    def send(self, message: Json, input_schema: Mapping[str, Any] | None = None) -> None:
        """Queue a message. A tool's schema says which arguments HTTP repeats as headers."""

    async def close(self) -> None: ...


class Listener(Protocol):
    """A client, as far as a server can reach it."""

    def notify(self, method: str, params: Json) -> None: ...

    async def ask(self, method: str, params: Json) -> Json: ...


class Caller(Listener, Protocol):
    """One request of a client."""

    modern: bool
    capabilities: Json
    log_level: str | None
    owner: object
    """The same object for all requests of one client."""
