"""The streamable HTTP and SSE transports to a server, by way of the SDK's message streams."""

import asyncio
import logging
import shlex
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import httpx2
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared import inbound
from mcp.shared.exceptions import SessionNotFoundError
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp_types import jsonrpc_message_adapter

from needleroute.config.upstreams import UpstreamConfig
from needleroute.upstreams.errors import LoginRequiredError, NotSentError, UpstreamError
from needleroute.upstreams.link import Receiver
from needleroute.upstreams.oauth import stored_login
from needleroute.wire.codec import too_large
from needleroute.wire.protocol import VERSION_KEY, Json, object_at

_CLOSE_SECONDS = 1.0
_SDK_STAND_IN = "Server returned an error response"
"""What the SDK reports for an HTTP error with no JSON-RPC body, less the status."""
_SDK_FAILURES = ("SSE stream failed", "Failed to parse", "Unexpected content type", "Redirect to")
"""How its other reports begin, where it does not mark them as its own."""

# The supervisor reports each failure once. The SDK would add a traceback that can quote payloads.
logging.getLogger("mcp.client").setLevel(logging.CRITICAL)


class RemoteLink:
    def __init__(self, config: UpstreamConfig, limit_mb: int, receiver: Receiver) -> None:
        self._config = config
        self._limit_mb = limit_mb
        self._receiver = receiver
        self._outbox: asyncio.Queue[SessionMessage | None] = asyncio.Queue()
        self._task: asyncio.Task[None] | None = None
        self._initialize_id: object = None
        self._legacy_version: str | None = None
        self._has_own_credentials = "authorization" in map(str.lower, config.headers)
        self._last_status = 0

    async def open(self) -> None:
        self._task = asyncio.create_task(self._run())

    def send(self, message: Json, input_schema: Mapping[str, Any] | None = None) -> None:
        if message.get("method") == "initialize":
            self._initialize_id = message["id"]
        try:
            typed = jsonrpc_message_adapter.validate_python(message)
            typed.model_dump_json()  # What cannot be sent must fail here, and not end the link.
            headers = self._headers(message, input_schema)
        except ValueError:
            if "method" in message and "id" in message:
                refusal = UpstreamError("cannot be sent text that is not valid Unicode")
                self._receiver.fail(message["id"], refusal)
            return
        self._outbox.put_nowait(SessionMessage(typed, ClientMessageMetadata(headers=headers)))

    async def close(self) -> None:
        if self._task:
            self._outbox.put_nowait(None)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._task, _CLOSE_SECONDS)

    async def _run(self) -> None:
        try:
            async with self._streams() as (incoming, outgoing), asyncio.TaskGroup() as group:
                reading = group.create_task(self._read(incoming))
                while message := await self._outbox.get():
                    await outgoing.send(message)
                reading.cancel()
        except Exception as error:  # The SDK raises those of httpx, anyio and its own, in groups.
            self._receiver.lose(self._explain(error))

    @asynccontextmanager
    async def _streams(self) -> AsyncIterator[Any]:
        url, limit = str(self._config.url), self._limit_mb << 20
        client = httpx2.AsyncClient(
            headers=self._config.headers,
            auth=None if self._has_own_credentials else await stored_login(self._config),
            timeout=httpx2.Timeout(self._config.connect_timeout, read=None),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=64),
            event_hooks={"response": [self._inspect]},
        )
        looks_like_sse = httpx2.URL(url).path.rstrip("/").endswith("/sse")
        if self._config.transport == "sse" or (looks_like_sse and not self._config.transport):
            async with sse_client(
                url, httpx_client_factory=lambda *_, **__: client, max_sse_event_size=limit
            ) as streams:
                yield streams
        else:
            transport = streamable_http_client(
                url, http_client=client, max_sse_event_size=limit, keep_open_on_network_error=True
            )
            async with client, transport as streams:
                yield streams

    async def _inspect(self, response: httpx2.Response) -> None:
        if response.is_error and response.request.method == "POST":
            self._last_status = response.status_code
        if response.headers.get("content-type", "").startswith("application/json"):
            assert isinstance(response.stream, httpx2.AsyncByteStream)
            response.stream = _BoundedBody(response.stream, self._limit_mb)

    async def _read(self, incoming: AsyncIterator[SessionMessage | Exception]) -> None:
        async for item in incoming:
            if not isinstance(item, Exception):
                self._deliver(item)
        self._receiver.lose(UpstreamError("closed its event stream"))

    def _deliver(self, item: SessionMessage) -> None:
        message = item.message.model_dump(by_alias=True, exclude_unset=True)
        failure = getattr(item.metadata, "error_type", None)  # Set on the SDK's own errors.
        cause = getattr(item.metadata, "cause", None)
        text = object_at(message, "error").get("message")
        if failure is SessionNotFoundError:
            self._receiver.fail(message["id"], NotSentError("has ended the session"))
        elif isinstance(cause, AuthorizationRequiredError | httpx2.ConnectError):
            error = self._explain(cause)
            self._receiver.fail(message["id"], NotSentError(*error.args))
            self._receiver.lose(error)
        elif failure or (text and text.startswith(_SDK_FAILURES)):
            error = self._explain(cause) if cause else UpstreamError(f"gave no answer: {text}")
            self._receiver.fail(message["id"], error)
        elif text and self._last_status == httpx2.codes.UNAUTHORIZED:
            self._receiver.lose(self._explain_status(self._last_status))
        elif text == _SDK_STAND_IN:
            self._receiver.fail(message["id"], self._explain_status(self._last_status))
        else:
            if "result" in message and message["id"] == self._initialize_id:
                self._legacy_version = str(message["result"].get("protocolVersion"))
            self._last_status = 0 if "result" in message else self._last_status
            self._receiver.receive(message)

    def _headers(self, message: Json, input_schema: Mapping[str, Any] | None) -> dict[str, str]:
        params = object_at(message, "params")
        version = object_at(params, "_meta").get(VERSION_KEY)
        if version is None:
            legacy = self._legacy_version
            return {inbound.MCP_PROTOCOL_VERSION_HEADER: legacy} if legacy else {}
        method = message["method"]
        headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: version, inbound.MCP_METHOD_HEADER: method}
        if key := inbound.NAME_BEARING_METHODS.get(method):
            headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(params[key])
        if input_schema and not inbound.find_invalid_x_mcp_header(input_schema):
            mirrored = inbound.x_mcp_header_map(input_schema)
            headers |= inbound.mcp_param_headers(mirrored, object_at(params, "arguments"))
        return headers

    def _explain(self, error: BaseException) -> UpstreamError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, AuthorizationRequiredError):
            return self._explain_status(httpx2.codes.UNAUTHORIZED)
        if isinstance(error, httpx2.HTTPStatusError):
            return self._explain_status(error.response.status_code)
        if isinstance(error, _TooLargeError):
            return UpstreamError(str(error))
        if isinstance(error, httpx2.ConnectError | httpx2.UnsupportedProtocol | OAuthError):
            return UpstreamError(f"cannot be reached: {error}")
        # Other messages can quote a header.
        return UpstreamError(f"cannot be reached: {type(error).__name__}")

    def _explain_status(self, status: int) -> UpstreamError:
        if status != httpx2.codes.UNAUTHORIZED:
            return UpstreamError(f"answered with HTTP status {status}")
        if self._has_own_credentials:
            return UpstreamError("answered with HTTP status 401: check its Authorization header")
        command = f"needleroute login {shlex.quote(self._config.name)}"
        return LoginRequiredError(f"needs a login (HTTP status 401): run `{command}`")


class _TooLargeError(httpx2.ReadError):
    pass


class _BoundedBody(httpx2.AsyncByteStream):
    """The SDK bounds events but not JSON bodies."""

    def __init__(self, stream: httpx2.AsyncByteStream, limit_mb: int) -> None:
        self._stream = stream
        self._limit_mb = limit_mb

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            size += len(chunk)
            if size > self._limit_mb << 20:
                raise _TooLargeError(f"sent an answer that {too_large(self._limit_mb, b'', b'')}")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
