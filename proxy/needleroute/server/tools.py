"""`tools/list` and `tools/call`: the proxy's own tools, and upstream tools that are listed."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from needleroute.config import Config
from needleroute.metrics.recorder import Recorder
from needleroute.policy.risk import CALL_TOOLS
from needleroute.policy.tool import Risk, Tool
from needleroute.routing.results import hit_to_dict
from needleroute.routing.router import Router
from needleroute.server import answers
from needleroute.server.arguments import (
    read_arguments,
    read_flag,
    read_ids,
    read_integer,
    read_text,
)
from needleroute.server.calls import Calls, UnknownToolError
from needleroute.server.definitions import own_tools
from needleroute.server.exchange import Exchange
from needleroute.server.readiness import Readiness
from needleroute.server.toolbox import Toolbox
from needleroute.upstreams.pool import Pool
from needleroute.wire.protocol import INVALID_PARAMS, Json, RpcError, object_at
from needleroute_runtime.errors import NeedleRouteError

MAX_INSTRUCTIONS = 2000
"""Longer instructions are cut in search answers, and whole in `describe_tool`."""
_QUICK_MS = 10
_QUICK_CHARACTERS = 500

Handler = Callable[[Exchange, Json], Awaitable[Json]]


class Tools:
    def __init__(
        self, pool: Pool, toolbox: Toolbox, readiness: Readiness, router: Router, recorder: Recorder
    ) -> None:
        self._pool = pool
        self._toolbox = toolbox
        self._readiness = readiness
        self._router = router
        self._recorder = recorder
        self._calls = Calls(pool, toolbox, readiness, recorder)
        self._wording = answers.Wording()
        self._searches_are_quick = False
        self._own: list[Json] = []
        self._handlers: dict[str, Handler] = {}
        self._config: Config

    def configure(self, config: Config) -> None:
        self._config = config
        self._calls.session_window = config.toolgate.session_window
        self._own, self._handlers = [], {}
        if config.mode == "search":
            services = [server.name for server in config.upstream_servers if not server.disabled]
            self._own += own_tools(services, config.needle.execute)
            self._handlers = {
                "search_tools": self._search,
                "describe_tool": self._describe,
                "route": self._route,
                **{name: partial(self._call_by_id, risk) for risk, name in CALL_TOOLS.items()},
            }
        if config.cascade.endpoints:
            from needleroute.cascade.mcp_tools import DEFINITIONS

            for definition in DEFINITIONS:
                self._own.append(definition)
                self._handlers[definition["name"]] = partial(self._cascade, definition["name"])

    def definitions(self) -> list[Json]:
        listed = self._toolbox.listed.items()
        return self._own + [
            {**tool.definition, "name": name} for name, tool in listed if name not in self._handlers
        ]

    async def list_tools(self, exchange: Exchange) -> Json:
        if self._config.mode == "direct" or self._config.gating.always_include:
            await self._readiness.for_list("tools")
        definitions = self.definitions()
        return {"tools": definitions if exchange.modern else [*map(_for_legacy, definitions)]}

    async def call_tool(self, exchange: Exchange) -> Json:
        name = exchange.params.get("name")
        if not isinstance(name, str):
            raise RpcError.of(INVALID_PARAMS, "tools/call needs the name of a tool")
        try:
            arguments = read_arguments(exchange.params)
            if handler := self._handlers.get(name):
                return await handler(exchange, arguments or {})
            tool = await self._calls.find(name, self._listed)
            # The client approves a listed tool under its own name, so no class is barred.
            return await self._calls.run(exchange, tool, arguments, "destructive")
        except UnknownToolError as error:
            if name in self._handlers:
                return answers.failure(f"{error}; search_tools gives the ids")
            raise RpcError.of(INVALID_PARAMS, str(error)) from None
        except NeedleRouteError as error:
            return answers.failure(str(error))

    def _listed(self, name: str) -> Tool | None:
        if tool := self._toolbox.listed.get(name):
            return tool
        tool = self._by_id(name)
        if tool and self._config.mode == "search":
            raise UnknownToolError(f"{name} is not listed; call it with {CALL_TOOLS[tool.risk]}")
        return tool

    def _by_id(self, tool_id: str) -> Tool | None:
        return self._toolbox.by_id.get(tool_id)

    async def _call_by_id(self, allowed: Risk, exchange: Exchange, arguments: Json) -> Json:
        if stray := arguments.keys() - {"tool", "arguments"}:
            # Dropping them would run the tool with its defaults, which nobody asked for.
            raise NeedleRouteError(
                f"Put the tool's own arguments under `arguments`: {sorted(stray)}"
            )
        tool = await self._calls.find(read_text(arguments, "tool"), self._by_id)
        return await self._calls.run(exchange, tool, read_arguments(arguments), allowed)

    async def _describe(self, exchange: Exchange, arguments: Json) -> Json:
        tool = await self._calls.find(read_text(arguments, "tool"), self._by_id)
        answer = {**tool.definition, "id": tool.id, "server": tool.server, "risk": tool.risk}
        if instructions := self._toolbox.instructions([tool.server]):
            answer["instructions"] = instructions[tool.server]
        return answers.result(answer)

    async def _search(self, exchange: Exchange, arguments: Json) -> Json:
        query, client = read_text(arguments, "query"), exchange.client
        limit = read_integer(arguments, "limit")
        recent = [*read_ids(arguments, "recent"), *client.recent]
        await self._readiness.for_search()
        started = time.perf_counter()
        connecting = self._readiness.listing()
        if self._may_search_here(exchange, query):
            found = self._router.search(query, limit, recent)
        else:
            found = await self._router.asearch(query, limit, recent)
        self._searches_are_quick = found.backend == "onnx" and _ms_since(started) < _QUICK_MS
        max_description = self._config.toolgate.phase1_max_desc
        answer = {
            "tools": [hit_to_dict(hit, max_description) for hit in found.hits],
            "confidence": found.confidence,
            "pending": sorted({*connecting, *found.pending}),
            "backend": found.backend,
            **self._server_notes(hit.tool.server for hit in found.hits),
        }
        text = self._wording.search(answer)
        client.last_search = (query, [hit.tool.id for hit in found.hits])
        self._recorder.record_search(query, found, _ms_since(started), len(text))
        return answers.result(answer, text)

    def _may_search_here(self, exchange: Exchange, query: str) -> bool:
        """The trip to a thread is a large part of a quick search, and wasted if nothing waits."""
        others = (e for e in exchange.client.exchanges.values() if e is not exchange)
        return (
            self._searches_are_quick
            and len(query) <= _QUICK_CHARACTERS
            and self._pool.sole_client is not None
            and all(other.method == "subscriptions/listen" for other in others)
            and not self._router.pending
        )

    async def _route(self, exchange: Exchange, arguments: Json) -> Json:
        request, execute = read_text(arguments, "request"), read_flag(arguments, "execute")
        given, client = read_arguments(arguments), exchange.client
        await self._readiness.for_search()
        started = time.perf_counter()
        pending = self._readiness.listing()
        decision = await self._router.aroute(
            request,
            given,
            need_arguments=execute,
            recent=list(client.recent),
            tenant=client.tenant or "default",
        )
        elapsed_ms, tool = _ms_since(started), decision.tool
        answer: Json = {**decision.to_dict(), "result": None}
        answer |= self._server_notes([tool.server] if tool else [])
        if pending:
            answer["pending"] = pending
        try:
            if execute and tool and decision.may_execute:
                # A retry must not be routed afresh, so the rounds are finished within this call.
                answer["result"] = await self._calls.run(
                    exchange,
                    tool,
                    dict(decision.arguments or {}),
                    self._config.needle.execute,
                    finish_rounds=True,
                )
                answer["result"].pop("resultType", None)
            elif execute and tool:
                answer["reason"] += f"; nothing was run, so call it with {CALL_TOOLS[tool.risk]}"
        except NeedleRouteError as error:
            answer["result"] = answers.failure(str(error))
        finally:
            text = self._wording.route(answer)
            self._recorder.record_route(request, decision, elapsed_ms, len(text))
        return _with_result(answers.result(answer, text), answer["result"])

    async def _cascade(self, name: str, exchange: Exchange, arguments: Json) -> Json:
        from needleroute.cascade import mcp_tools
        from needleroute.cascade.results import CascadeError

        cascade = await asyncio.to_thread(lambda: self._router.cascade)
        assert cascade is not None
        try:
            answer = await mcp_tools.call(cascade, name, arguments, tenant=exchange.client.tenant)
        except CascadeError as error:
            return {**answers.failure(str(error)), "structuredContent": error.to_dict()}
        return answers.result(answer)

    def _server_notes(self, servers: Iterable[str]) -> Json:
        failed = dict(self._config.unusable_servers)
        for name, upstream in self._pool.upstreams.items():
            if upstream.state == "failed":
                failed[name] = str(upstream.listing.error)
        instructions = {
            name: text
            if len(text) <= MAX_INSTRUCTIONS
            else f"{text[:MAX_INSTRUCTIONS]}… (describe_tool gives the rest)"
            for name, text in self._toolbox.instructions(servers).items()
        }
        notes = {"failed": failed, "instructions": instructions}
        return {key: value for key, value in notes.items() if value}


def _with_result(answer: Json, result: Json | None) -> Json:
    """Clients that read only the content must see the tool's blocks too, images as images."""
    if result is not None:
        content = result.get("content")
        if not content or not isinstance(content, list):
            content = answers.result(result)["content"]
        answer["content"] += content
        answer["isError"] = bool(result.get("isError"))
    return answer


def _for_legacy(definition: Json) -> Json:
    """Legacy results are objects, so others are wrapped as `result`; their schema would not fit."""
    if (
        "outputSchema" in definition
        and object_at(definition, "outputSchema").get("type") != "object"
    ):
        return {key: value for key, value in definition.items() if key != "outputSchema"}
    return definition


def _ms_since(started: float) -> float:
    return (time.perf_counter() - started) * 1000
