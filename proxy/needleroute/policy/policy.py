"""The one gate between what upstream servers list and what a client can reach."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from needleroute.config import Config
from needleroute.policy.changes import has_changed, with_approved_prose
from needleroute.policy.definitions import Definition, DefinitionError, check_definition
from needleroute.policy.ids import ToolIds
from needleroute.policy.pins import PinStore
from needleroute.policy.risk import CallRefusedError, check_call, declared_risk, stricter
from needleroute.policy.rules import Rules
from needleroute.policy.tool import Tool
from needleroute.stores.sqlite import StoreError

__all__ = ["Admission", "CallRefusedError", "Change", "Policy", "check_call"]

_NAMES_SHOWN = 5


@dataclass(frozen=True)
class Change:
    """A tool that awaits approval."""

    id: str
    server: str
    approved: Definition | None
    """None for a tool that strict mode has not seen approved before."""
    current: Definition
    blocked: bool


@dataclass
class Admission:
    tools: list[Tool] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)


class Policy:
    def __init__(self, config: Config) -> None:
        self._ids = ToolIds(server.name for server in config.upstream_servers)
        self._rules = Rules(config)
        self._strict = config.trust.strict
        self._pins = PinStore()
        self._unsaved: dict[str, dict[str, bytes]] = {}

    def admit(self, server: str, definitions: Sequence[object]) -> Admission:
        """Turn a server's listing into the tools that clients may reach. This blocks on disk."""
        admission = Admission()
        try:
            pins = self._unsaved.get(server, {}) | self._pins.read(server)
        except StoreError as error:
            admission.problems.append(f"changes to tools cannot be checked: {error}")
            pins = self._unsaved.get(server, {})

        first_seen: dict[str, bytes] = {}
        for tool_id, current, canonical in self._usable(server, definitions, admission.problems):
            shown, risk = current, declared_risk(current)
            pinned = pins.get(current["name"])
            if pinned is None and not self._strict:
                first_seen[current["name"]] = canonical
            elif pinned != canonical:
                approved = None if pinned is None else json.loads(pinned)
                if approved is None or has_changed(approved, current):
                    admission.changes.append(
                        Change(tool_id, server, approved, current, self._strict)
                    )
                    if approved is None or self._strict:
                        continue
                    shown = with_approved_prose(approved, current)
                    risk = stricter(risk, declared_risk(approved))
            admission.tools.append(self._rules.tool(tool_id, server, shown, risk))

        if first_seen:
            self._pin(server, first_seen, admission.problems)
        if admission.changes:
            admission.problems.append(self._summary(admission.changes))
        return admission

    def is_listed(self, tool: Tool) -> bool:
        """Whether `gating.always_include` puts an admitted tool in the client's own list."""
        return self._rules.lists(tool)

    def approve(self, changes: Iterable[Change]) -> None:
        """Accept exactly these definitions. Running proxies see `revision` change."""
        by_server: dict[str, dict[str, bytes]] = {}
        for change in changes:
            definition, canonical = check_definition(change.current)
            by_server.setdefault(change.server, {})[definition["name"]] = canonical
        for server, definitions in by_server.items():
            self._pins.approve(server, definitions)

    def revision(self) -> str:
        return self._pins.revision()

    def _usable(
        self, server: str, definitions: Sequence[object], problems: list[str]
    ) -> Iterator[tuple[str, Definition, bytes]]:
        taken: set[str] = set()
        for raw in definitions:
            try:
                definition, canonical = check_definition(raw)
            except DefinitionError as error:
                problems.append(f"left out: {error}")
                continue
            name = definition["name"]
            tool_id = self._ids(server, name)
            if tool_id in taken:
                problems.append(f"left out: a second tool called {name!r}")
            elif not self._rules.excludes(tool_id, server, name):
                yield tool_id, definition, canonical
            taken.add(tool_id)

    def _pin(self, server: str, definitions: dict[str, bytes], problems: list[str]) -> None:
        try:
            self._pins.pin_new(server, definitions)
        except StoreError as error:
            self._unsaved.setdefault(server, {}).update(definitions)
            problems.append(f"new tools are pinned only until this process ends: {error}")

    def _summary(self, changes: Sequence[Change]) -> str:
        names = ", ".join(change.id for change in changes[:_NAMES_SHOWN])
        if len(changes) > _NAMES_SHOWN:
            names += f" and {len(changes) - _NAMES_SHOWN} more"
        state = "blocked as new or changed" if self._strict else "changed since approval"
        return f"{state}: {names}; review with `needleroute approve`"
