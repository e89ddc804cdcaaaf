"""The tools that the policy has admitted. Every way of reaching a tool looks it up here."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from needleroute.config import Config
from needleroute.metrics.recorder import Recorder
from needleroute.policy.policy import Admission, Policy
from needleroute.policy.tool import Tool
from needleroute.routing.router import Router
from needleroute.upstreams.listing import Listing
from needleroute.upstreams.upstream import Upstream

logger = logging.getLogger(__name__)

_PROBLEMS_LOGGED = 20


@dataclass(frozen=True)
class _Shelf:
    """One server's share."""

    listing: Listing
    policy: Policy
    admission: Admission
    by_id: dict[str, Tool]
    listed: list[Tool]
    instructions: str


class Toolbox:
    def __init__(
        self, config: Config, router: Router, recorder: Recorder, on_change: Callable[[], None]
    ) -> None:
        self.by_id: dict[str, Tool] = {}
        self.listed: dict[str, Tool] = {}
        """The tools in the client's own list, by the name that they have there."""
        self.changed_at = 0.0
        self._config = config
        self._policy = Policy(config)
        self._router = router
        self._recorder = recorder
        self._on_change = on_change
        self._sources: dict[str, Upstream] = {}
        self._shelves: dict[str, _Shelf] = {}
        self._admitting = asyncio.Lock()

    def has(self, server: str) -> bool:
        return server in self._shelves

    def instructions(self, servers: Iterable[str]) -> dict[str, str]:
        shelves = ((name, self._shelves.get(name)) for name in servers)
        return {name: shelf.instructions for name, shelf in shelves if shelf and shelf.instructions}

    def is_blocked(self, tool_id: str) -> bool:
        changes = (c for shelf in self._shelves.values() for c in shelf.admission.changes)
        return any(change.id == tool_id and change.blocked for change in changes)

    def revision(self) -> str:
        return self._policy.revision()

    async def admit(self, upstream: Upstream) -> None:
        name = upstream.name
        self._sources[name] = upstream
        async with self._admitting:
            old = self._shelves.get(name)
            shelf = await asyncio.to_thread(self._review, name, upstream.listing, old)
            if shelf is not old and self._sources.get(name) is upstream:
                self._shelves[name] = shelf
                self._publish(name, shelf.admission.tools)

    def withdraw(self, server: str) -> None:
        self._sources.pop(server, None)
        if self._shelves.pop(server, None):
            self._publish(server, [])

    async def apply(self, config: Config) -> None:
        """Admit everything again, after a config edit or an approval."""
        self._config, self._policy = config, Policy(config)
        for name in list(self._sources):
            if upstream := self._sources.get(name):
                await self.admit(upstream)
        self._on_change()

    def _review(self, server: str, listing: Listing, old: _Shelf | None) -> _Shelf:
        policy = self._policy
        if old and old.policy is policy and _same_offer(old.listing, listing):
            return old
        admission = policy.admit(server, listing.tools)
        for problem in admission.problems[:_PROBLEMS_LOGGED]:
            logger.warning("%s: %s", server, problem)
        if old and old.admission.tools == admission.tools:
            admission.tools = old.admission.tools
        tools, lists_all = admission.tools, self._config.mode == "direct"
        return _Shelf(
            listing,
            policy,
            admission,
            by_id={tool.id: tool for tool in tools},
            listed=[tool for tool in tools if lists_all or policy.is_listed(tool)],
            instructions=policy.admit_instructions(server, listing.instructions),
        )

    def _publish(self, server: str, tools: list[Tool]) -> None:
        self._router.set_tools(server, tools if self._config.mode == "search" else [])
        self._recorder.set_tools(server, tools)
        in_order = (self._shelves.get(entry.name) for entry in self._config.upstream_servers)
        shelves = [shelf for shelf in in_order if shelf]
        self.by_id = {}
        for shelf in shelves:
            self.by_id.update(shelf.by_id)
        listed = [tool for shelf in shelves for tool in shelf.listed]
        if self._config.mode == "direct" and not self._config.prefix:
            # A name that two servers share would mean whichever started first, so neither gets it.
            uses = Counter(tool.name for tool in listed)
            self.listed = {
                t.name if uses[t.name] == 1 and t.name not in self.by_id else t.id: t
                for t in listed
            }
        else:
            self.listed = {tool.id: tool for tool in listed}
        self.changed_at = time.monotonic()
        self._on_change()


def _same_offer(old: Listing, new: Listing) -> bool:
    return old.instructions == new.instructions and old.tools == new.tools
