"""JSON-RPC with one running server: ids, time-outs, progress, cancellation and its questions."""

import asyncio
import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol

from needleroute.config.upstreams import UpstreamConfig
from needleroute.upstreams.errors import NotSentError, UpstreamError
from needleroute.upstreams.link import Caller, Link, Listener
from needleroute.upstreams.process import ProcessLink
from needleroute.upstreams.turns import Turns
from needleroute.wire import protocol
from needleroute.wire.protocol import Json, RequestId, RpcError, id_at, object_at
from needleroute.wire.tasks import Tasks

_ENVELOPE_KEYS = (
    protocol.VERSION_KEY,
    protocol.CAPABILITIES_KEY,
    protocol.CLIENT_INFO_KEY,
    protocol.LOG_LEVEL_KEY,
)
_CHANGE_NOTICES = {*protocol.LIST_CHANGED.values(), protocol.RESOURCE_UPDATED}
MAX_OPEN_QUESTIONS = 256


class Supervisor(Protocol):
    @property
    def sole_client(self) -> Listener | None:
        """Who hears what the server says outside any call. Nobody does when clients share it."""

    def changed(self, connection: "Connection", method: str, params: Json) -> None: ...

    def lost(self, connection: "Connection", error: UpstreamError) -> None: ...


@dataclass(slots=True)
class _Call:
    answer: asyncio.Future[Json]
    caller: Caller | None
    timeout: float
    deadline: float
    timer: asyncio.TimerHandle | None = None
    open_questions: int = 0


class Connection:
    def __init__(self, config: UpstreamConfig, limit_mb: int, supervisor: Supervisor) -> None:
        self.config = config
        self.modern = False
        self.capabilities: Json = {}
        self.instructions = ""
        self.error: UpstreamError | None = None
        self.missed_changes = False
        """It announced new tools while it was starting, perhaps after they were listed."""
        self.awaits_roots = False
        self.roots: Json | None = None
        """What a modern client last gave, for when the server asks outside a call."""
        self.turns = Turns()
        self.tasks = Tasks()
        self.users = 0
        """How many forwarded requests are under way, counting those between two rounds."""
        self.last_used: float | None = None
        self._supervisor = supervisor
        self._loop = asyncio.get_running_loop()
        self._ids = itertools.count(1)
        self._calls: dict[RequestId | None, _Call] = {}
        self._answering: dict[RequestId | None, asyncio.Task[None]] = {}
        self._limit_mb = limit_mb
        self._link: Link | None = None

    async def open(self) -> None:
        if self.config.url:
            # Importing the SDK on the event loop would stall every client.
            remote = await asyncio.to_thread(import_module, "needleroute.upstreams.remote")
            link: Link = remote.RemoteLink(self.config, self._limit_mb, self)
        else:
            link = ProcessLink(self.config, self._limit_mb, self)
        self._link = link
        await link.open()

    async def close(self) -> None:
        self._end(UpstreamError("was stopped"))
        link, self._link = self._link, None
        if link:
            await link.close()

    async def request(
        self,
        method: str,
        params: Json,
        caller: Caller | None = None,
        *,
        input_schema: Mapping[str, Any] | None = None,
        timeout: float | None = None,
        modern: bool | None = None,
    ) -> Json:
        """Send a request once. Cancelling this, or a time-out, cancels it at the server."""
        if self.error:
            raise NotSentError(*self.error.args) from self.error
        assert self._link
        request_id = next(self._ids)
        timeout = timeout or self.config.timeout
        call = _Call(self._loop.create_future(), caller, timeout, self._loop.time() + timeout)
        if timeout < math.inf:
            call.timer = self._loop.call_later(timeout, self._check_deadline, request_id)
        self._calls[request_id] = call
        stamped = _stamp(params, request_id, caller, self.modern if modern is None else modern)
        try:
            self._link.send(protocol.request(request_id, method, stamped), input_schema)
            return await call.answer
        except asyncio.CancelledError:
            if method not in ("initialize", "server/discover"):
                self.notify(protocol.CANCELLED, {"requestId": request_id})
            raise
        finally:
            del self._calls[request_id]
            if call.timer:
                call.timer.cancel()

    def notify(self, method: str, params: Json | None = None) -> None:
        self._send(protocol.notification(method, params))

    def receive(self, message: Json) -> None:
        method, request_id = message.get("method"), id_at(message, "id")
        if not isinstance(method, str):
            self._settle(request_id, protocol.outcome_of(message))
        elif request_id is None:
            self._notified(method, object_at(message, "params"))
        elif method == "ping":
            self._send(protocol.response(request_id, {}))
        elif len(self._answering) < MAX_OPEN_QUESTIONS and not self.error:
            task = self.tasks.spawn(self._answer(request_id, method, object_at(message, "params")))
            task.add_done_callback(lambda _: self._answering.pop(request_id, None))
            self._answering[request_id] = task
        else:
            refusal = RpcError.of(protocol.INTERNAL_ERROR, "Too many open questions")
            self._send(protocol.response(request_id, refusal))

    def fail(self, request_id: RequestId, error: UpstreamError) -> None:
        self._settle(request_id, error)

    def lose(self, error: UpstreamError) -> None:
        if not self.error:
            self._end(error)
            self._supervisor.lost(self, error)

    def _send(self, message: Json) -> None:
        if self._link and not self.error:
            self._link.send(message)

    def _end(self, error: UpstreamError) -> None:
        self.error = self.error or error
        self.tasks.cancel()
        for request_id in self._calls:
            self._settle(request_id, type(error)(*error.args))

    def _settle(self, request_id: RequestId | None, outcome: Json | Exception) -> None:
        call = self._calls.get(request_id)
        if call is None or call.answer.done():
            return
        if isinstance(outcome, Exception):
            call.answer.set_exception(outcome)
        else:
            call.answer.set_result(outcome)

    def _check_deadline(self, request_id: int) -> None:
        call = self._calls[request_id]
        left = call.timeout if call.open_questions else call.deadline - self._loop.time()
        if left > 0.001:
            call.timer = self._loop.call_later(left, self._check_deadline, request_id)
        else:
            self.notify(protocol.CANCELLED, {"requestId": request_id, "reason": "Timed out"})
            self._settle(request_id, UpstreamError(f"timed out after {call.timeout:g} s"))

    def _notified(self, method: str, params: Json) -> None:
        if method == protocol.PROGRESS:
            call = self._calls.get(id_at(params, "progressToken"))
            if call and call.caller:
                call.deadline = self._loop.time() + call.timeout
                call.caller.notify(method, params)
        elif method == protocol.CANCELLED:
            if answering := self._answering.get(id_at(params, "requestId")):
                answering.cancel()
        elif method in _CHANGE_NOTICES:
            self._supervisor.changed(self, method, params)
        elif not method.startswith("notifications/subscriptions/"):
            calls = self._calls_of_one_client()
            if listener := calls[-1].caller if calls else self._supervisor.sole_client:
                listener.notify(method, params)

    def _calls_of_one_client(self) -> list[_Call]:
        """The calls under way, unless they are several clients' and so leave the addressee open."""
        calls = [call for call in self._calls.values() if call.caller]
        owners = {id(call.caller.owner) for call in calls if call.caller}
        return calls if len(owners) == 1 else []

    async def _answer(self, request_id: RequestId, method: str, params: Json) -> None:
        calls = self._calls_of_one_client()
        unasked = [call for call in calls if not call.open_questions] or calls
        listener = unasked[0].caller if unasked else self._supervisor.sole_client
        asked = unasked[:1]
        for call in asked:
            call.open_questions += 1
        try:
            if method == "roots/list" and self.roots is not None and not calls:
                answer = self.roots
            elif listener is None or not self.config.interactive:
                raise RpcError.of(protocol.METHOD_NOT_FOUND, f"No client can answer {method} now")
            else:
                answer = await listener.ask(method, params)
            self._send(protocol.response(request_id, answer))
        except RpcError as error:
            self.awaits_roots |= method == "roots/list" and not calls and self.config.interactive
            self._send(protocol.response(request_id, error))
        finally:
            for call in asked:
                call.open_questions -= 1
                call.deadline = self._loop.time() + call.timeout


def _stamp(params: Json, request_id: int, caller: Caller | None, modern: bool) -> Json:
    """Rewrite `_meta` for the server's era, with a progress token that no other client has."""
    if not modern and "_meta" not in params:
        return params
    meta = dict(object_at(params, "_meta"))
    if "progressToken" in meta:
        meta["progressToken"] = request_id
    if modern:
        meta[protocol.VERSION_KEY] = protocol.MODERN_VERSION
        meta[protocol.CAPABILITIES_KEY] = caller.capabilities if caller else {}
        meta.setdefault(protocol.CLIENT_INFO_KEY, protocol.implementation())
        if caller and caller.log_level:
            meta[protocol.LOG_LEVEL_KEY] = caller.log_level
    else:
        for key in _ENVELOPE_KEYS:
            meta.pop(key, None)
    stamped = {**params, "_meta": meta}
    if not meta:
        del stamped["_meta"]
    return stamped
