"""What the proxy remembers about one client, and how it reaches that client."""

import asyncio
import itertools
from collections import deque
from typing import TYPE_CHECKING, Protocol

from needleroute.wire import protocol
from needleroute.wire.protocol import Json, RequestId, RpcError, id_at

if TYPE_CHECKING:
    from needleroute.server.exchange import Exchange

LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
QUESTION_SECONDS = 300.0


class Channel(Protocol):
    """A way to the client: standard output, or one HTTP response."""

    def send(self, message: Json) -> None: ...

    def abandon(self) -> None:
        """The request that came this way was cancelled, and gets no answer."""


class Client:
    """A stdio client, a legacy HTTP session, or a single modern HTTP request."""

    def __init__(self, channel: Channel | None = None, tenant: str | None = None) -> None:
        self.channel = channel
        """For what belongs to no request."""
        self.tenant = tenant
        self.initialized = False
        """It has finished the legacy handshake, so it may be sent messages at any time."""
        self.capabilities: Json = {}
        self.log_level = LOG_LEVELS[0]
        self.exchanges: dict[RequestId, Exchange] = {}
        self.recent: deque[str] = deque()
        self.last_search: tuple[str, list[str]] = ("", [])
        self._question_ids = itertools.count(1)
        self._questions: dict[RequestId | None, asyncio.Future[Json | RpcError]] = {}

    def notify(self, method: str, params: Json | None = None) -> None:
        if self.channel and self.initialized and is_wanted(method, params, self.log_level):
            self.channel.send(protocol.notification(method, params))

    async def ask(self, method: str, params: Json, channel: Channel | None = None) -> Json:
        """Send a legacy client a request, and return its answer."""
        require_capability(method, self.capabilities)
        channel = channel or self.channel
        if channel is None:
            raise RpcError.of(protocol.INTERNAL_ERROR, "The client cannot be reached")
        question_id = next(self._question_ids)
        answer = self._questions[question_id] = asyncio.get_running_loop().create_future()
        channel.send(protocol.request(question_id, method, params))
        try:
            outcome = await wait_for_answer(answer)
        except (asyncio.CancelledError, RpcError):
            channel.send(protocol.notification(protocol.CANCELLED, {"requestId": question_id}))
            raise
        finally:
            del self._questions[question_id]
        if isinstance(outcome, RpcError):
            raise outcome
        return outcome

    def answered(self, message: Json) -> None:
        answer = self._questions.get(id_at(message, "id"))
        if answer and not answer.done():
            answer.set_result(protocol.outcome_of(message))

    def remember_call(self, tool_id: str, window: int) -> None:
        self.recent.append(tool_id)
        while len(self.recent) > window:
            self.recent.popleft()

    def search_that_found(self, tool_id: str) -> str | None:
        query, found = self.last_search
        return query if tool_id in found else None


def require_capability(method: str, capabilities: Json) -> None:
    if protocol.QUESTION_CAPABILITIES.get(method) not in capabilities:
        raise RpcError.of(protocol.METHOD_NOT_FOUND, f"The client does not support {method}")


async def wait_for_answer(answer: asyncio.Future[Json | RpcError]) -> Json | RpcError:
    try:
        return await asyncio.wait_for(answer, QUESTION_SECONDS)
    except TimeoutError:
        message = f"The client did not answer within {QUESTION_SECONDS:g} s"
        raise RpcError.of(protocol.INTERNAL_ERROR, message) from None


def is_wanted(method: str, params: Json | None, log_level: str | None) -> bool:
    """Everything is, but log messages below the client's level."""
    if method != protocol.LOG_MESSAGE:
        return True
    if log_level not in LOG_LEVELS:
        return False
    return (params or {}).get("level") not in LOG_LEVELS[: LOG_LEVELS.index(log_level)]
