"""The ASGI application: /mcp, /healthz, /readyz and /metrics."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from needleroute.metrics.prometheus import CONTENT_TYPE
from needleroute.server.client import Client
from needleroute.server.dispatch import is_request
from needleroute.server.http.access import authenticate, check_site
from needleroute.server.http.headers import VERSION_HEADER, check_headers
from needleroute.server.http.messages import KEEPALIVE_SECONDS, Event, HttpError, Outbox, Request
from needleroute.server.http.sessions import Sessions
from needleroute.server.proxy import Proxy
from needleroute.wire import protocol
from needleroute.wire.codec import encode
from needleroute.wire.protocol import id_at, object_at

_SESSION_HEADER = "mcp-session-id"
_QUICK_SECONDS = 0.02
"""Most answers come sooner than this, and need no task to watch for a disconnection."""
_MODERN_STATUSES = {
    protocol.HEADER_MISMATCH: 400,
    protocol.MISSING_CAPABILITY: 400,
    protocol.UNSUPPORTED_VERSION: 400,
    protocol.METHOD_NOT_FOUND: 404,
}


class App:
    def __init__(self, proxy: Proxy, *, local: bool) -> None:
        self.sessions = Sessions(proxy.disconnect)
        self._proxy = proxy
        self._local = local

    async def __call__(
        self,
        scope: Event,
        receive: Callable[[], Awaitable[Event]],
        send: Callable[[Event], Awaitable[None]],
    ) -> None:
        request = Request(scope, receive, send)
        try:
            await self._route(request)
        except HttpError as error:
            request.response_headers |= error.headers
            await request.respond(error.status, encode(error.body))

    async def _route(self, request: Request) -> None:
        path, config = request.path.rstrip("/"), self._proxy.config.server
        if path in ("/healthz", "/readyz"):  # Probes carry no token, and learn nothing.
            is_up = path == "/healthz" or self._proxy.readiness.has_been_ready()
            status = "ok" if is_up else "starting"
            return await request.respond(200 if is_up else 503, encode({"status": status}))
        check_site(request.headers, config, local=self._local)
        tenant = authenticate(request.headers, config, local=self._local)
        match path, request.method:
            case "/mcp", "POST":
                return await self._post(request, tenant)
            case "/mcp", "GET" if _SESSION_HEADER in request.headers:
                return await self._listen(request, tenant)
            case "/mcp", "DELETE" if _SESSION_HEADER in request.headers:
                self.sessions.end(tenant, request.headers[_SESSION_HEADER])
                return await request.respond(200)
            case "/mcp", _:
                raise HttpError(405, "Send MCP messages with POST", headers={"allow": "POST"})
            case "/metrics", "GET":
                text = await asyncio.to_thread(self._proxy.recorder.prometheus_text)
                return await request.respond(200, text.encode(), CONTENT_TYPE)
        raise HttpError(404, "Not found; MCP is served at /mcp")

    async def _post(self, request: Request, tenant: str) -> None:
        message = await request.message(self._proxy.config.server.max_message_mb)
        version = request.headers.get(VERSION_HEADER)
        modern = protocol.VERSION_KEY in object_at(object_at(message, "params"), "_meta") or (
            version is not None and version not in protocol.LEGACY_VERSIONS
        )
        if modern:
            client = Client(tenant=tenant)
        else:
            session_id = request.headers.get(_SESSION_HEADER, "")
            if message.get("method") == "initialize":
                session_id = request.response_headers[_SESSION_HEADER] = self.sessions.open(tenant)
            client = self.sessions.find(tenant, session_id)

        outbox = Outbox()
        if not is_request(message):
            if not modern:
                self._proxy.dispatcher.receive(client, message, outbox)
            return await request.respond(202)
        if id_at(message, "id") is None or not isinstance(message.get("method"), str):
            raise HttpError(400, "A request needs a method and an id", id_at(message, "id"))
        if modern:
            await check_headers(request.headers, message, self._proxy.toolbox.listed)
        self._proxy.dispatcher.receive(client, message, outbox)

        if await outbox.wait(_QUICK_SECONDS) and outbox.is_finished:
            return await _respond(request, outbox, modern)
        # Hanging up is how a modern client cancels. A legacy client sends a notification.
        with _on_disconnect(
            request, lambda: self._proxy.disconnect(client) if modern else outbox.abandon()
        ):
            await outbox.wait(KEEPALIVE_SECONDS)
            return await _respond(request, outbox, modern)

    async def _listen(self, request: Request, tenant: str) -> None:
        client = self.sessions.find(tenant, request.headers[_SESSION_HEADER])
        if client.channel:
            client.channel.abandon()
        outbox = client.channel = Outbox()
        with _on_disconnect(request, outbox.abandon):
            await request.stream(outbox)
        if client.channel is outbox:
            client.channel = None


async def _respond(request: Request, outbox: Outbox, modern: bool) -> None:
    """A lone answer goes as JSON. Anything more, or a long silence, needs a stream."""
    if not (
        outbox.is_finished and len(outbox.messages) == 1 and "method" not in outbox.messages[0]
    ):
        return await request.stream(outbox)
    answer, status = outbox.messages[0], 200
    code = object_at(answer, "error").get("code")
    if modern and isinstance(code, int):
        status = _MODERN_STATUSES.get(code, 200)
    return await request.respond(status, encode(answer))


@contextmanager
def _on_disconnect(request: Request, action: Callable[[], None]) -> Iterator[None]:
    async def watch() -> None:
        await request.disconnected()
        action()

    watching = asyncio.create_task(watch())
    try:
        yield
    finally:
        watching.cancel()
