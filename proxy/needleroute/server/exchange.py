"""One request of a client, from its arrival to its answer.

A modern client cannot be sent a request. When a server asks it something in the middle of a call,
the exchange answers `input_required` and is parked, with the call still running, until the client
comes back with the answers and the handle.
"""

import asyncio
import os
from typing import Any

from needleroute.server.client import (
    QUESTION_SECONDS,
    Channel,
    Client,
    is_wanted,
    require_capability,
    wait_for_answer,
)
from needleroute.wire import protocol
from needleroute.wire.protocol import Json, RequestId, RpcError, object_at

HANDLE_PREFIX = "needleroute:"
_MULTI_ROUND_METHODS = ("tools/call", "prompts/get", "resources/read")
_CACHEABLE_SUFFIXES = ("/list", "resources/read", "server/discover")


class Exchange:
    def __init__(
        self,
        client: Client,
        message: Json,
        channel: Channel,
        parked: dict[str, "Exchange"],
    ) -> None:
        self.method: str = message["method"]
        self.params = object_at(message, "params")
        self.owner: object = client
        self.task: asyncio.Task[Any]
        meta = object_at(self.params, "_meta")
        self.modern = protocol.VERSION_KEY in meta
        if self.modern:
            self.capabilities = without_tasks(object_at(meta, protocol.CAPABILITIES_KEY))
            self.log_level: str | None = meta.get(protocol.LOG_LEVEL_KEY)
        else:
            self.capabilities = client.capabilities
            self.log_level = client.log_level
        self._parked = parked
        self._questions: dict[str, tuple[Json, asyncio.Future[Json | RpcError]]] = {}
        self._outcome: Json | RpcError | None = None
        self._expiry: asyncio.TimerHandle | None = None
        self._attach(client, message["id"], meta, channel)

    def notify(self, method: str, params: Json) -> None:
        if self._channel is None or not is_wanted(method, params, self.log_level):
            return
        if method == protocol.PROGRESS:
            if self._progress_token is None:
                return
            params = {**params, "progressToken": self._progress_token}
        self._channel.send(protocol.notification(method, params))

    async def ask(self, method: str, params: Json) -> Json:
        if not self.modern:
            return await self.client.ask(method, params, self._channel)
        require_capability(method, self.capabilities if self.method in _MULTI_ROUND_METHODS else {})
        loop, key = asyncio.get_running_loop(), os.urandom(4).hex()
        answer = loop.create_future()
        self._questions[key] = ({"method": method, "params": params}, answer)
        loop.call_soon(self._respond)
        try:
            outcome = await wait_for_answer(answer)
        finally:
            del self._questions[key]
        assert isinstance(outcome, dict)
        return outcome

    def finish(self, outcome: Json | RpcError) -> None:
        self._outcome = outcome
        self._respond()

    def cancel(self) -> None:
        self.task.cancel()
        if self._channel:
            self._detach().abandon()

    def is_retried_by(self, client: Client, message: Json) -> bool:
        params = object_at(message, "params")
        return (client.tenant, message["method"]) == (self.client.tenant, self.method) and all(
            (params.get(key) or None) == (self.params.get(key) or None)
            for key in ("name", "uri", "arguments")
        )

    def resume(self, client: Client, message: Json, channel: Channel) -> None:
        params = object_at(message, "params")
        del self._parked[params["requestState"]]
        if self._expiry:
            self._expiry.cancel()
        self._attach(client, message["id"], object_at(params, "_meta"), channel)
        responses = object_at(params, "inputResponses")
        for key, (_, answer) in self._questions.items():
            if isinstance(responses.get(key), dict) and not answer.done():
                answer.set_result(responses[key])
        self._respond()

    def _attach(self, client: Client, request_id: RequestId, meta: Json, channel: Channel) -> None:
        self.client = client
        self.id = request_id
        self._progress_token = meta.get("progressToken")
        self._channel: Channel | None = channel
        client.exchanges[request_id] = self

    def _detach(self) -> Channel:
        channel, self._channel = self._channel, None
        assert channel
        del self.client.exchanges[self.id]
        return channel

    def _respond(self) -> None:
        if self._channel is None:
            return
        unanswered = {key: asked for key, (asked, a) in self._questions.items() if not a.done()}
        outcome = self._park(unanswered) if unanswered else self._outcome
        if outcome is not None:
            self._detach().send(protocol.response(self.id, self._in_clients_era(outcome)))

    def _park(self, questions: Json) -> Json:
        handle = HANDLE_PREFIX + os.urandom(24).hex()
        self._parked[handle] = self
        self._expiry = asyncio.get_running_loop().call_later(QUESTION_SECONDS, self._expire, handle)
        return {"resultType": "input_required", "inputRequests": questions, "requestState": handle}

    def _expire(self, handle: str) -> None:
        del self._parked[handle]
        self.cancel()

    def _in_clients_era(self, outcome: Json | RpcError) -> Json | RpcError:
        if isinstance(outcome, RpcError):
            is_not_found = outcome.code == protocol.LEGACY_RESOURCE_NOT_FOUND
            if self.modern and is_not_found and self.method == "resources/read":
                return RpcError({**outcome.error, "code": protocol.INVALID_PARAMS})
        elif not self.modern:
            outcome.pop("resultType", None)
            structured = outcome.get("structuredContent")
            if structured is not None and not isinstance(structured, dict):
                outcome["structuredContent"] = {"result": structured}
        elif outcome.setdefault("resultType", "complete") == "complete" and self.method.endswith(
            _CACHEABLE_SUFFIXES
        ):
            outcome.setdefault("ttlMs", 0)
            outcome.setdefault("cacheScope", "private")
        return outcome


def without_tasks(capabilities: Json) -> Json:
    """Tasks do not cross the proxy, so servers must not be told that the client has them."""
    kept = {key: value for key, value in capabilities.items() if key != "tasks"}
    if extensions := object_at(kept, "extensions"):
        kept["extensions"] = {k: v for k, v in extensions.items() if not k.endswith("/tasks")}
    return kept
