"""The one checked path to an upstream tool."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from needleroute.metrics.recorder import Recorder
from needleroute.policy.policy import check_call
from needleroute.policy.tool import Risk, Tool
from needleroute.server.exchange import Exchange
from needleroute.server.readiness import Readiness
from needleroute.server.toolbox import Toolbox
from needleroute.upstreams.pool import Pool
from needleroute.wire.protocol import Json
from needleroute_runtime.errors import NeedleRouteError

_MAX_ID_SHOWN = 100


class UnknownToolError(NeedleRouteError):
    pass


class Calls:
    def __init__(
        self, pool: Pool, toolbox: Toolbox, readiness: Readiness, recorder: Recorder
    ) -> None:
        self.session_window = 0
        self._pool = pool
        self._toolbox = toolbox
        self._readiness = readiness
        self._recorder = recorder

    async def find(self, name: str, lookup: Callable[[str], Tool | None]) -> Tool:
        """Look a tool up, waiting for any server that is still to list it."""
        if tool := lookup(name):
            return tool
        upstreams = self._pool.upstreams.values()
        owners = [u for u in upstreams if name.startswith(f"{u.name}__")]
        patience = [owner.config.connect_timeout for owner in owners]
        await self._pool.wait_until(
            lambda: lookup(name) or not any(u.is_listing("tools") for u in owners or upstreams),
            max(patience, default=self._readiness.start_up_left()),
        )
        if tool := lookup(name):
            return tool
        if self._toolbox.is_blocked(name):
            raise NeedleRouteError(f"{name} is new or changed, and awaits `needleroute approve`")
        for owner in owners:
            if owner.state == "failed":
                raise owner.unavailable()
            if owner.state == "connecting":
                raise NeedleRouteError(f"The call was not sent: {owner.name} is still starting")
        raise UnknownToolError(f"Unknown tool {name[:_MAX_ID_SHOWN]!r}")

    async def run(
        self,
        exchange: Exchange,
        tool: Tool,
        arguments: Json | None,
        allowed: Risk,
        *,
        finish_rounds: bool = False,
    ) -> Json:
        params = {**exchange.params, "name": tool.name, "arguments": arguments or {}}
        params.pop("task", None)

        def check() -> Mapping[str, Any]:
            """Connecting lists the tools afresh, and the class that counts is the latest."""
            current = self._toolbox.by_id.get(tool.id)
            if current is None:
                raise NeedleRouteError(f"{tool.id} is no longer available, and was not run")
            check_call(current, allowed)
            return current.input_schema

        check()
        upstream = self._pool.upstreams[tool.server]
        client, started, ok = exchange.client, time.perf_counter(), False
        try:
            result = await upstream.forward(
                "tools/call", params, exchange, check=check, finish_rounds=finish_rounds
            )
            ok = not result.get("isError")
        finally:
            elapsed_ms = (time.perf_counter() - started) * 1000
            self._recorder.record_call(
                tool, elapsed_ms, ok=ok, query=client.search_that_found(tool.id)
            )
        client.remember_call(tool.id, self.session_window)
        return result
