"""Takes a client's messages, runs each request as a task, and sees that it gets one answer."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable

from needleroute.server.client import Channel, Client
from needleroute.server.exchange import HANDLE_PREFIX, Exchange
from needleroute.wire import protocol
from needleroute.wire.protocol import Json, RpcError, id_at, object_at
from needleroute_runtime.errors import NeedleRouteError

logger = logging.getLogger(__name__)


class Dispatcher:
    def __init__(
        self,
        on_request: Callable[[Exchange], Awaitable[Json]],
        on_notification: Callable[[Client, str], None],
    ) -> None:
        self.max_in_flight = 0
        self._on_request = on_request
        self._on_notification = on_notification
        self._running: dict[asyncio.Task[None], Exchange] = {}
        self._in_flight: Counter[str | None] = Counter()
        self._parked: dict[str, Exchange] = {}

    def receive(self, client: Client, message: Json, channel: Channel) -> None:
        method = message.get("method")
        if is_request(message):
            try:
                self._start(client, message, channel)
            except RpcError as refusal:
                channel.send(protocol.response(id_at(message, "id"), refusal))
        elif method is None:
            client.answered(message)
        elif method == protocol.CANCELLED:
            request_id = id_at(object_at(message, "params"), "requestId")
            if request_id is not None and (exchange := client.exchanges.get(request_id)):
                exchange.cancel()
        else:
            self._on_notification(client, method)

    async def drain(self, timeout: float) -> None:
        """Give the requests under way a moment, then answer the rest with an error."""
        finite = [t for t, e in self._running.items() if e.method != "subscriptions/listen"]
        if finite and timeout:
            await asyncio.wait(finite, timeout=timeout)
        for task, exchange in list(self._running.items()):
            exchange.finish(RpcError.of(protocol.INTERNAL_ERROR, "NeedleRoute is shutting down"))
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    def _start(self, client: Client, message: Json, channel: Channel) -> None:
        params = _check_envelope(message)
        if message["id"] in client.exchanges:
            raise RpcError.of(protocol.INVALID_REQUEST, "A request with this id is still running")
        state = params.get("requestState")
        if isinstance(state, str) and state.startswith(HANDLE_PREFIX):
            if (parked := self._parked.get(state)) and parked.is_retried_by(client, message):
                parked.resume(client, message, channel)
                return
            reason = "This requestState has expired or belongs to another call"
            raise RpcError.of(protocol.INVALID_PARAMS, reason)
        if self._in_flight[client.tenant] >= self.max_in_flight:
            reason = (
                f"Not run: {self.max_in_flight} calls are in flight (server.max_calls_in_flight)"
            )
            raise RpcError.of(protocol.INTERNAL_ERROR, reason)
        exchange = Exchange(client, message, channel, self._parked)
        exchange.task = asyncio.create_task(self._serve(exchange))
        exchange.task.add_done_callback(self._forget)
        self._running[exchange.task] = exchange
        self._in_flight[client.tenant] += 1

    async def _serve(self, exchange: Exchange) -> None:
        outcome: Json | RpcError
        try:
            outcome = await self._on_request(exchange)
        except RpcError as error:
            outcome = RpcError(error.error)
        except NeedleRouteError as error:
            outcome = RpcError.of(protocol.INTERNAL_ERROR, str(error))
        except Exception:
            logger.exception("%s failed", exchange.method)
            outcome = RpcError.of(protocol.INTERNAL_ERROR, "NeedleRoute failed; its log says why")
        exchange.finish(outcome)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._in_flight[self._running.pop(task).client.tenant] -= 1


def is_request(message: Json) -> bool:
    """Whether the message is owed an answer, which a malformed one is too."""
    if "method" in message:
        return "id" in message or not isinstance(message["method"], str)
    return "result" not in message and "error" not in message


def _check_envelope(message: Json) -> Json:
    if id_at(message, "id") is None or not isinstance(message.get("method"), str):
        raise RpcError.of(protocol.INVALID_REQUEST, "A request needs a method and an id")
    params = message.get("params")
    if params is None:
        return {}
    if not isinstance(params, dict):
        raise RpcError.of(protocol.INVALID_PARAMS, "params must be an object")
    meta = object_at(params, "_meta")
    if protocol.VERSION_KEY in meta:
        if (version := meta[protocol.VERSION_KEY]) != protocol.MODERN_VERSION:
            versions = {"supported": [protocol.MODERN_VERSION], "requested": str(version)}
            raise RpcError.of(
                protocol.UNSUPPORTED_VERSION, "Unsupported protocol version", versions
            )
        if not isinstance(meta.get(protocol.CAPABILITIES_KEY), dict):
            raise RpcError.of(protocol.INVALID_PARAMS, f"_meta needs {protocol.CAPABILITIES_KEY}")
    return params
