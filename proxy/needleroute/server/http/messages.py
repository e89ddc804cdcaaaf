"""Reading an ASGI request, and writing JSON or an event stream back."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from needleroute.wire import protocol
from needleroute.wire.codec import EDGE_BYTES, UnreadableMessageError, decode, encode, too_large
from needleroute.wire.protocol import Json, RequestId, RpcError

Event = MutableMapping[str, Any]
Headers = dict[str, str]

KEEPALIVE_SECONDS = 15.0
MAX_QUEUED_NOTIFICATIONS = 10_000
_STREAM_HEADERS = {
    "content-type": "text/event-stream",
    "cache-control": "no-cache, no-transform",
    "x-accel-buffering": "no",
}


class HttpError(Exception):
    def __init__(
        self,
        status: int,
        error: RpcError | str,
        request_id: RequestId | None = None,
        headers: Headers | None = None,
    ) -> None:
        if isinstance(error, str):
            error = RpcError.of(protocol.INVALID_REQUEST, error)
        self.status = status
        self.body = protocol.response(request_id, error)
        self.headers = headers or {}


class Outbox:
    """The channel to a client through one HTTP response."""

    def __init__(self) -> None:
        self.messages: deque[Json] = deque()
        self.is_finished = False
        self._waiter: asyncio.Future[None] | None = None

    def send(self, message: Json) -> None:
        if self.is_finished:
            return
        if "id" in message or len(self.messages) < MAX_QUEUED_NOTIFICATIONS:
            self.messages.append(message)
        self.is_finished = "method" not in message
        self._wake()

    def abandon(self) -> None:
        self.is_finished = True
        self._wake()

    async def wait(self, seconds: float) -> bool:
        """Wait for something to write, or for the end, and say whether either came."""
        if not self.messages and not self.is_finished:
            loop = asyncio.get_running_loop()
            self._waiter = loop.create_future()
            timer = loop.call_later(seconds, self._wake)
            await self._waiter
            timer.cancel()
        return bool(self.messages) or self.is_finished

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)


class Request:
    def __init__(
        self,
        scope: Event,
        receive: Callable[[], Awaitable[Event]],
        send: Callable[[Event], Awaitable[None]],
    ) -> None:
        self.method: str = scope["method"]
        self.path: str = scope["path"]
        self.headers: Headers = {}
        self.response_headers: Headers = {}
        for raw_name, raw_value in scope["headers"]:
            name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1")
            # Folded, a repeated header matches nothing, so readers cannot pick different copies.
            self.headers[name] = f"{self.headers[name]}, {value}" if name in self.headers else value
        self._receive = receive
        self._send = send

    async def message(self, limit_mb: int) -> Json:
        if not self.headers.get("content-type", "").lower().startswith("application/json"):
            raise HttpError(415, "Content-Type must be application/json")
        body = bytearray()
        while True:
            event = await self._receive()
            body += event.get("body", b"")
            if len(body) > limit_mb << 20:
                error = too_large(limit_mb, bytes(body[:EDGE_BYTES]), b"")
                raise HttpError(413, error.refusal, error.id)
            if not event.get("more_body"):
                break
        try:
            return decode(bytes(body))
        except UnreadableMessageError as error:
            raise HttpError(400, error.refusal, error.id) from None

    async def disconnected(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass

    async def respond(
        self, status: int, body: bytes = b"", content_type: str = "application/json"
    ) -> None:
        await self._start(status, {"content-type": content_type, "content-length": str(len(body))})
        await self._send({"type": "http.response.body", "body": body})

    async def stream(self, outbox: Outbox) -> None:
        """Write events until the outbox is finished."""
        await self._start(200, _STREAM_HEADERS)
        more = True
        while more:
            events = [b"event: message\ndata: %s\n\n" % encode(m) for m in outbox.messages]
            outbox.messages.clear()
            more = not outbox.is_finished
            body = b"".join(events) or b":\n\n"
            await self._send({"type": "http.response.body", "body": body, "more_body": more})
            await outbox.wait(KEEPALIVE_SECONDS)

    async def _start(self, status: int, headers: Headers) -> None:
        encoded = [
            (name.encode(), value.encode("latin-1"))
            for name, value in (headers | self.response_headers).items()
        ]
        await self._send({"type": "http.response.start", "status": status, "headers": encoded})
