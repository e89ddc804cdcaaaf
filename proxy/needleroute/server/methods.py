"""The MCP methods that the proxy serves, in each era."""

import asyncio
from collections.abc import Awaitable, Callable

from needleroute.server.audience import Audience
from needleroute.server.client import LOG_LEVELS
from needleroute.server.exchange import Exchange, without_tasks
from needleroute.server.prompts import Prompts
from needleroute.server.resources import Resources
from needleroute.server.tools import Tools
from needleroute.wire import protocol
from needleroute.wire.protocol import Json, RpcError, object_at

CAPABILITIES = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
}
"""The handshake does not wait for the servers, so it offers whatever any of them might."""

Method = Callable[[Exchange], Awaitable[Json]]


class Methods:
    def __init__(
        self,
        tools: Tools,
        prompts: Prompts,
        resources: Resources,
        audience: Audience,
        instructions: Callable[[], Awaitable[str]],
    ) -> None:
        self._prompts = prompts
        self._resources = resources
        self._audience = audience
        self._instructions = instructions
        in_both_eras: dict[str, Method] = {
            "tools/list": tools.list_tools,
            "tools/call": tools.call_tool,
            "prompts/list": lambda _: prompts.merged.result(),
            "prompts/get": prompts.get,
            "resources/list": lambda _: resources.merged.result(),
            "resources/templates/list": lambda _: resources.templates.result(),
            "resources/read": resources.read,
            "completion/complete": self._complete,
        }
        self._legacy = in_both_eras | {
            "initialize": self._initialize,
            "ping": self._ping,
            "logging/setLevel": self._set_level,
            "resources/subscribe": self._subscribe,
            "resources/unsubscribe": self._unsubscribe,
        }
        self._modern = in_both_eras | {
            "server/discover": self._discover,
            "subscriptions/listen": self._listen,
        }

    def run(self, exchange: Exchange) -> Awaitable[Json]:
        method = (self._modern if exchange.modern else self._legacy).get(exchange.method)
        if method is None:
            raise RpcError.of(protocol.METHOD_NOT_FOUND, "Method not found", exchange.method[:100])
        return method(exchange)

    async def _initialize(self, exchange: Exchange) -> Json:
        exchange.client.capabilities = without_tasks(object_at(exchange.params, "capabilities"))
        version, known = exchange.params.get("protocolVersion"), protocol.LEGACY_VERSIONS
        return {
            "protocolVersion": version if version in known else known[-1],
            "serverInfo": protocol.implementation(),
            **await self._offer(),
        }

    async def _discover(self, exchange: Exchange) -> Json:
        return {
            "supportedVersions": [protocol.MODERN_VERSION],
            "_meta": {protocol.SERVER_INFO_KEY: protocol.implementation()},
            **await self._offer(),
        }

    async def _offer(self) -> Json:
        text = await self._instructions()
        return {"capabilities": CAPABILITIES, **({"instructions": text} if text else {})}

    async def _ping(self, exchange: Exchange) -> Json:
        return {}

    async def _set_level(self, exchange: Exchange) -> Json:
        if (level := exchange.params.get("level")) not in LOG_LEVELS:
            raise RpcError.of(protocol.INVALID_PARAMS, f"level must be one of {LOG_LEVELS}")
        exchange.client.log_level = level
        return {}

    async def _subscribe(self, exchange: Exchange) -> Json:
        await self._resources.subscribe(exchange.client.notify, exchange.params.get("uri"))
        return {}

    async def _unsubscribe(self, exchange: Exchange) -> Json:
        self._resources.unsubscribe(exchange.client.notify, exchange.params.get("uri"))
        return {}

    async def _listen(self, exchange: Exchange) -> Json:
        def notify(method: str, params: Json) -> None:
            exchange.notify(method, {**params, "_meta": {protocol.SUBSCRIPTION_KEY: exchange.id}})

        asked = object_at(exchange.params, "notifications")
        flags = (f"{kind}ListChanged" for kind in protocol.LIST_CHANGED)
        wanted: Json = {flag: True for flag in flags if asked.get(flag)}
        if (uris := asked.get("resourceSubscriptions")) and isinstance(uris, list):
            wanted["resourceSubscriptions"] = uris
        notify("notifications/subscriptions/acknowledged", {"notifications": wanted})
        try:
            with self._audience.listening(notify, wanted):
                for uri in wanted.get("resourceSubscriptions", ()):
                    await self._resources.subscribe(notify, uri)
                await asyncio.Event().wait()  # Until the client cancels.
        finally:
            self._resources.unsubscribe_all(notify)
        return {}

    async def _complete(self, exchange: Exchange) -> Json:
        reference = object_at(exchange.params, "ref")
        if reference.get("type") == "ref/prompt":
            entry = await self._prompts.find(reference.get("name"))
            field, sources = "name", [(entry.upstream, entry.own_name)]
        else:
            field, sources = "uri", await self._resources.sources(str(reference.get("uri")))
        for upstream, own_name in sources:
            if "completions" in upstream.listing.capabilities:
                params = {**exchange.params, "ref": {**reference, field: own_name}}
                return await upstream.forward(exchange.method, params, exchange)
        return {"completion": {"values": []}}
