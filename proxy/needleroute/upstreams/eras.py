"""What differs between a legacy and a modern server: the handshake, questions and subscriptions."""

import asyncio
import math
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from needleroute.upstreams.connection import Connection
from needleroute.upstreams.errors import NotSentError, UpstreamError
from needleroute.upstreams.link import Caller
from needleroute.wire import protocol
from needleroute.wire.protocol import Json, RpcError, object_at
from needleroute_runtime.errors import NeedleRouteError

MAX_ROUNDS = 32
_PROBE_SECONDS = 1.0
_APPLY_ROOTS_SECONDS = 0.2  # A server does not say when it has taken them in.
_RELISTEN_SECONDS = 1.0
_STATE_ONLY_PAUSE_SECONDS = 0.1


async def shake_hands(connection: Connection, modern: bool, capabilities: Json) -> None:
    """Try the wanted era first, then the other."""
    if not modern:
        try:
            await _initialize(connection, capabilities)
        except RpcError:
            if not _adopt(connection, await _discover(connection)):
                raise
        return

    probe = asyncio.create_task(_discover(connection))
    try:
        await asyncio.wait([probe], timeout=_PROBE_SECONDS)
        if probe.done() and _adopt(connection, probe.result()):
            return
        # Silence means a slow start or a legacy server that ignores the probe; this tells which.
        try:
            await _initialize(connection, capabilities)
        except RpcError:
            if not _adopt(connection, await probe):
                raise
        else:
            if probe.done():
                _adopt(connection, probe.result())
    finally:
        probe.cancel()


async def _discover(connection: Connection) -> Json:
    with suppress(RpcError, UpstreamError):  # A lost link also fails whatever is tried next.
        return await connection.request("server/discover", {}, modern=True, timeout=math.inf)
    return {}


def _adopt(connection: Connection, discovered: Json) -> bool:
    versions = discovered.get("supportedVersions")
    if isinstance(versions, list) and protocol.MODERN_VERSION in versions:
        connection.modern = True
        _note_offer(connection, discovered)
    return connection.modern


async def _initialize(connection: Connection, capabilities: Json) -> None:
    params = {
        "protocolVersion": protocol.LEGACY_VERSIONS[-1],
        "capabilities": capabilities if connection.config.interactive else {},
        "clientInfo": protocol.implementation(),
    }
    _note_offer(connection, await connection.request("initialize", params, timeout=math.inf))
    connection.notify("notifications/initialized")


def _note_offer(connection: Connection, result: Json) -> None:
    connection.capabilities = object_at(result, "capabilities")
    instructions = result.get("instructions")
    connection.instructions = instructions if isinstance(instructions, str) else ""


async def call_legacy(
    connection: Connection, method: str, params: Json, caller: Caller, shared: bool
) -> Json:
    """Clients that share the server take turns. All who cannot be asked questions go together."""
    if not (shared and connection.config.interactive):
        if connection.awaits_roots and caller.modern and "roots" in caller.capabilities:
            await _supply_roots(connection, caller)
        return await connection.request(method, params, caller)
    can_be_asked = "elicitation" in caller.capabilities or "sampling" in caller.capabilities
    try:
        async with asyncio.timeout(connection.config.timeout):
            await connection.turns.acquire(caller.owner if can_be_asked else None)
    except TimeoutError:
        name = connection.config.name
        raise NeedleRouteError(
            f"The call was not sent: {name} is busy with another client"
        ) from None
    try:
        return await connection.request(method, params, caller)
    finally:
        connection.turns.release()


async def _supply_roots(connection: Connection, caller: Caller) -> None:
    """A modern client can be asked only within a call, and servers ask for roots as they start."""
    with suppress(RpcError):
        connection.roots = await caller.ask("roots/list", {})
        connection.awaits_roots = False
        connection.notify(protocol.ROOTS_CHANGED)
        await asyncio.sleep(_APPLY_ROOTS_SECONDS)


async def call_modern(
    connection: Connection,
    method: str,
    params: Json,
    caller: Caller,
    input_schema: Mapping[str, Any] | None,
    finish_rounds: bool,
) -> Json:
    """A modern client gets `input_required` as it is, unless `finish_rounds`."""
    retry: Json = {}
    for rounds_done in range(MAX_ROUNDS):
        try:
            result = await connection.request(
                method, params | retry, caller, input_schema=input_schema
            )
        except NotSentError as error:
            if rounds_done:  # Part of the call has run, so it must not start over.
                raise UpstreamError(*error.args) from error
            raise
        if result.get("resultType") != "input_required" or (caller.modern and not finish_rounds):
            return result
        retry = await _collect_input(result, caller)
    raise UpstreamError(f"asked for input more than {MAX_ROUNDS} times in one call")


async def _collect_input(result: Json, caller: Caller) -> Json:
    questions = object_at(result, "inputRequests")
    answers = {}
    for key in questions:
        question = object_at(questions, key)
        params = object_at(question, "params")
        if params.get("mode") == "url" and not caller.modern:
            params = {"elicitationId": os.urandom(8).hex(), **params}
        answers[key] = await caller.ask(str(question.get("method")), params)
    if not answers:
        await asyncio.sleep(_STATE_ONLY_PAUSE_SECONDS)
    retry = {"inputResponses": answers, "requestState": result.get("requestState")}
    return {key: value for key, value in retry.items() if value not in (None, {})}


async def watch_lists(connection: Connection) -> None:
    """Keep list changes coming. A legacy server sends them unasked."""
    offered = connection.capabilities
    kinds = [kind for kind in protocol.LIST_CHANGED if object_at(offered, kind).get("listChanged")]
    if connection.modern and kinds:
        notices = [protocol.notification(protocol.LIST_CHANGED[kind]) for kind in kinds]
        await _listen(connection, {f"{kind}ListChanged": True for kind in kinds}, notices)


async def watch_resource(connection: Connection, uri: str) -> None:
    """Keep one resource's updates coming until cancelled."""
    if connection.modern:
        await _listen(connection, {"resourceSubscriptions": [uri]}, [])
        return
    with suppress(RpcError, UpstreamError):
        try:
            await connection.request("resources/subscribe", {"uri": uri})
            await asyncio.Event().wait()
        finally:
            await connection.request("resources/unsubscribe", {"uri": uri})


async def _listen(connection: Connection, wanted: Json, after_gap: list[Json]) -> None:
    """Listen again whenever the stream ends, and assume the notices that it may have lost."""
    with suppress(RpcError):
        while True:
            with suppress(UpstreamError):
                params = {"notifications": wanted}
                await connection.request("subscriptions/listen", params, timeout=math.inf)
            await asyncio.sleep(_RELISTEN_SECONDS)
            for notice in after_gap:
                connection.receive(notice)
