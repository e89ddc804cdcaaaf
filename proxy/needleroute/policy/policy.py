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
_INSTRUCTIONS = ""  # Pinned like a tool, under a name that no tool can have.


@dataclass(frozen=True)
class Change:
    """A tool, or a server's instructions, awaiting approval."""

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
        pins = self._read_pins(server, admission.problems)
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

    def admit_instructions(self, server: str, text: str | None) -> str:
        """The approved form of a server's instructions. This blocks on disk."""
        change = self.instructions_change(server, text)
        if change is None:
            return text or ""
        return str(change.approved["instructions"]) if change.approved else ""

    def instructions_change(self, server: str, text: str | None) -> Change | None:
        current = {"instructions": text or ""}
        pinned = self._read_pins(server, [], _INSTRUCTIONS).get(_INSTRUCTIONS)
        if pinned is None and not self._strict:
            self._pin(server, {_INSTRUCTIONS: json.dumps(current).encode()}, [])
            return None
        approved = None if pinned is None else json.loads(pinned)
        if current == (approved or {"instructions": ""}):
            return None
        return Change(f"{server}:instructions", server, approved, current, self._strict)

    def is_listed(self, tool: Tool) -> bool:
        """Whether `gating.always_include` puts an admitted tool in the client's own list."""
        return self._rules.lists(tool)

    def approve(self, changes: Iterable[Change]) -> None:
        """Accept exactly these definitions. Running proxies see `revision` change."""
        by_server: dict[str, dict[str, bytes]] = {}
        for change in changes:
            name = change.current.get("name", _INSTRUCTIONS)
            canonical = (
                check_definition(change.current)[1] if name else json.dumps(change.current).encode()
            )
            by_server.setdefault(change.server, {})[name] = canonical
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

    def _read_pins(
        self, server: str, problems: list[str], name: str | None = None
    ) -> dict[str, bytes]:
        unsaved = self._unsaved.get(server, {})
        try:
            return unsaved | self._pins.read(server, name)
        except StoreError as error:
            problems.append(f"changes to tools cannot be checked: {error}")
            return unsaved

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
